// What the commands of verbs and rdma_cm share.
#pragma once

#include <infiniband/verbs.h>

#include <string>

#include "fabric/commands/common.h"

namespace encke::fabric {

inline const Symbols kAccessFlags =
    ENCKE_FLAGS(IBV_ACCESS_LOCAL_WRITE, IBV_ACCESS_REMOTE_WRITE, IBV_ACCESS_REMOTE_READ,
                IBV_ACCESS_REMOTE_ATOMIC, IBV_ACCESS_MW_BIND, IBV_ACCESS_ZERO_BASED,
                IBV_ACCESS_ON_DEMAND, IBV_ACCESS_HUGETLB, IBV_ACCESS_RELAXED_ORDERING);
inline const Symbols kMtus =
    ENCKE_ENUM(IBV_MTU_256, IBV_MTU_512, IBV_MTU_1024, IBV_MTU_2048, IBV_MTU_4096);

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
