// A kernel that cannot be at fault, to tell a faulty device from a faulty kernel.
#pragma once

#include "absl/status/status.h"
#include "worker/executors/executor_process.h"

namespace encke::worker {

// An error of one line: the failure's message, and the start of what the runtime wrote about it.
absl::Status FailureWithCause(const v1::Failure& failure);

// A runtime that cannot build is only sent the right answer, and asked to return it.
absl::Status Probe(ExecutorProcess& executor, const v1::Runtime& runtime, Task& task);

}  // namespace encke::worker
