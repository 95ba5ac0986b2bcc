// A broker on etcd: a Node with its folder, its sockets and its loop.
#pragma once

#include "base/fd.h"
#include "broker/broker.h"

namespace encke::broker {

// `lock` holds the state folder.
absl::StatusOr<std::unique_ptr<Broker>> StartClusterBroker(const Options& options, Fd lock);

}  // namespace encke::broker
