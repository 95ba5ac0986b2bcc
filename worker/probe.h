// A kernel that cannot be at fault, to tell a faulty device from a faulty kernel.
#pragma once

#include "absl/status/status.h"
#include "worker/executor_process.h"

namespace encke::worker {

absl::Status Probe(ExecutorProcess& executor, v1::Api api, Task& task);

}  // namespace encke::worker
