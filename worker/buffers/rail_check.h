// Carries out this worker's part in a check of the rails.
#pragma once

#include "worker/buffers/task_context.h"

namespace encke::worker {

v1::Report RunRailCheck(const TaskContext& context, Task& task);

}  // namespace encke::worker
