// What a lane needs of the broker in the course of a job. Each call blocks, and outlasts a restart
// of the broker unless the task is recalled.
#pragma once

#include <functional>
#include <string>

#include "transport/peer.h"
#include "worker/session.h"
#include "worker/task.h"

namespace encke::worker {

absl::StatusOr<v1::Program> FetchProgram(Session& session, const std::shared_ptr<Task>& task);

// Runs `use` on a connection to the broker's store, and again on a new one if it is UNAVAILABLE.
absl::Status WithBrokerStore(const Session& session, Task& task, bool tcp_only,
                             const std::function<absl::Status(transport::Peer&)>& use);

}  // namespace encke::worker
