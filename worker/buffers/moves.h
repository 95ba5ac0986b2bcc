// Carries out a buffer move: to this worker from another or from a client, or out to the broker.
#pragma once

#include "worker/buffers/task_context.h"

namespace encke::worker {

v1::Report RunMove(const TaskContext& context, Task& task);

// Sends a buffer from the buffer cache to the broker's store.
std::optional<v1::Failure> Export(const TaskContext& context, Task& task, const std::string& name);

}  // namespace encke::worker
