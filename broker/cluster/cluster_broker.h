// A broker on etcd: a ClusterMember with its folder, its sockets and its loop.
#pragma once

#include "base/folder_lock.h"
#include "broker/broker.h"

namespace encke::broker {

// `lock` holds the state folder.
absl::StatusOr<std::unique_ptr<Broker>> StartClusterBroker(const Options& options, FolderLock lock);

}  // namespace encke::broker
