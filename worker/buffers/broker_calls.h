// What a task needs of the broker. Each call blocks, and outlasts a restart of the broker unless
// the task is recalled.
#pragma once

#include <functional>
#include <string>

#include "worker/buffers/task_context.h"

namespace encke::worker {

absl::StatusOr<v1::Kernel> FetchKernel(const TaskContext& context,
                                       const std::shared_ptr<Task>& task,
                                       const std::string& kernel);

// Runs `use` on a connection to the broker's store, and again on a new one if it is UNAVAILABLE.
absl::StatusOr<v1::Traffic> WithBrokerStore(
    const TaskContext& context, Task& task,
    const std::function<absl::Status(transport::Peer&)>& use);

// Writes the `transfer` tuple for the job or move with this key, without waiting.
void WriteTransfer(const TaskContext& context, const std::string& key,
                   const v1::Transfer& transfer);

}  // namespace encke::worker
