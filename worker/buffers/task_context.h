// What all of a worker's tasks use to reach the broker and to move buffers.
#pragma once

#include <functional>
#include <string>

#include "storage/buffer_cache.h"
#include "transport/transfer_client.h"
#include "worker/control/assignment_table.h"
#include "worker/control/copy_publisher.h"

namespace encke::worker {

struct TaskContext {
  // These two block, and keep trying through a restart of the broker unless the task is recalled.
  absl::StatusOr<v1::Kernel> FetchKernel(const std::shared_ptr<Task>& task,
                                         const std::string& kernel) const;
  // Runs `use` on a connection to the broker's store. A retry runs it again on a new connection.
  absl::StatusOr<v1::Traffic> WithBrokerStore(
      Task& task, const std::function<absl::Status(transport::Peer&)>& use) const;

  // Writes the `transfer` tuple for the job or move with this key, without waiting.
  void WriteTransfer(const std::string& key, const v1::Transfer& transfer) const;
  // `peer_options`, with the settings that come from the broker.
  transport::PeerOptions CurrentPeerOptions() const;

  BrokerSession& session;
  AssignmentTable& assignments;
  Notifier& notifier;
  CopyPublisher& copies;
  storage::MemoryStore& memory;
  storage::BufferCache& cache;
  transport::PeerCache& peers;
  std::string worker;
  // This worker's own. It contains a secret, so pass it on only through trust::WithGrants.
  v1::Endpoint endpoint;
  transport::PeerOptions peer_options;
};

}  // namespace encke::worker
