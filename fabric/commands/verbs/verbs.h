// What the commands of verbs and rdma_cm share.
#pragma once

#include <infiniband/verbs.h>

#include <string>

#include "fabric/commands/common.h"

namespace encke::fabric {

const Symbols& AccessSymbols();
const Symbols& MtuSymbols();

// Sets the result fields that describe the device's local port: port_num, gid_index, gid, lid, mtu
// and address. The port is the one with the script's address, or else the best. Other commands take
// their defaults from these fields.
void SetLocalPort(Call& call, ibv_context* context);
// Returns the IP address of the local port on the best device.
std::string LocalAddress(Call& call);

// `needs_queues` is false for rdma_cm, which creates completion queues if it is given none.
ibv_qp_init_attr ReadQpInitAttr(Call& call, bool needs_queues);
void CreatedQp(Call& call, ibv_qp* qp, const ibv_qp_init_attr& init);

}  // namespace encke::fabric
