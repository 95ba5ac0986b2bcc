// What the commands of verbs and rdma_cm share.
#pragma once

#include <infiniband/verbs.h>

#include <string>

#include "fabric/commands/common.h"

namespace encke::fabric {

const Symbols& AccessSymbols();
const Symbols& MtuSymbols();

// Sets the results port_num, gid_index, gid, lid, mtu and address: where on the device the
// script's own address is, or else its best port. Other commands take their defaults from these.
void SetHome(Call& call, ibv_context* context);
// That address, on the best device.
std::string HomeAddress(Call& call);

// The connection manager makes completion queues for a queue pair that is given none.
ibv_qp_init_attr ReadQueuePairShape(Call& call, bool needs_queues);
void CreatedQueuePair(Call& call, ibv_qp* pair, const ibv_qp_init_attr& shape);

}  // namespace encke::fabric
