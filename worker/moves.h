// Carries out a move: into this worker from another or from a client, or out to the broker.
#pragma once

#include "worker/data_path.h"

namespace encke::worker {

v1::Report MakeMove(const DataPath& path, Task& task);

}  // namespace encke::worker
