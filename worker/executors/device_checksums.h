// Hashes a buffer where it lies in a CUDA device's memory, which the host's processor cannot read.
#pragma once

#include <vector>

#include "storage/region_allocator.h"
#include "worker/executors/executor_process.h"

namespace encke::worker {

// The checksums of the whole blocks of a resident buffer, as in transport/checksum.h. `region` has
// the buffer's size, and is not read.
absl::StatusOr<std::vector<uint64_t>> ChecksumsOnDevice(ExecutorProcess& executor, Task& task,
                                                        const std::string& name,
                                                        const storage::Region& region);

}  // namespace encke::worker
