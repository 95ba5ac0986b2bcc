// Gets a large input into a GPU's memory while it arrives from the network: piece by piece through
// the host's memory, or with GPUDirect straight from the NIC.
#pragma once

#include "worker/buffers/input_gatherer.h"
#include "worker/run/executor_pool.h"

namespace encke::worker {

// Needs the device's turn, and the input stays on the device only while that is held.
class InputPreloader {
 public:
  // A smaller input is copied in less time than the extra messages take.
  static constexpr uint64_t kMinBytes = 16 * kMiB;

  InputPreloader(ExecutorPool& executors, bool gpu_direct)
      : executors_(executors),
        direct_from_(gpu_direct ? absl::InfinitePast() : absl::InfiniteFuture()) {}

  struct Job {
    Task& task;
    ExecutorPool::Key executor;
    // Has the buffer's name and checksum.
    const v1::Array& array;
    const storage::Region& region;
    // Whether anything but the kernel reads the region.
    bool needs_host_copy;
  };
  // Fails only if `get` does. The region holds the buffer, unless the result is DIRECT.
  absl::StatusOr<v1::Arrival::DeviceCopy> Fetch(const Job& job, const InputGatherer::Get& get);
  // Goes through the host for a while, so that the next attempt does not fail in the same way.
  void SuspendDirect(absl::string_view why);

 private:
  ExecutorPool& executors_;
  absl::Time direct_from_;
};

}  // namespace encke::worker
