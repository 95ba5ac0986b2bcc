#pragma once

#include <string>
#include <vector>

#include "storage/buffer_cache.h"
#include "transport/transfer_client.h"
#include "worker/control/assignment_table.h"
#include "worker/control/broker_session.h"
#include "worker/control/copy_publisher.h"
#include "worker/control/task.h"

namespace encke::worker {

// What all of a worker's tasks use to reach the broker and to move buffers.
struct TaskContext {
  BrokerSession& session;
  AssignmentTable& assignments;
  Notifier& notifier;
  CopyPublisher& copies;
  storage::MemoryStore& memory;
  storage::BufferCache& cache;
  transport::PeerCache& peers;
  std::string worker;
  // With its secret, so others get it only through trust::WithGrants.
  v1::Endpoint endpoint;
  transport::PeerOptions peer_options;
};

}  // namespace encke::worker
