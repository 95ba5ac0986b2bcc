// Enqueues one job's copies and launches, without blocking, on an in-order queue, and times them.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "executor/backend.h"
#include "executor/geometry.h"
#include "executor/opencl/devices.h"

namespace encke::opencl {

class Commands {
 public:
  Commands(const Device& device, std::span<executor::HostBuffer> buffers)
      : device_(device), queue_(device.queue.get()), buffers_(buffers), memory_(buffers.size()) {}
  ~Commands();

  // Null for a slot that has no bytes.
  cl_mem memory(std::optional<uint32_t> slot) const {
    return slot ? static_cast<cl_mem>(memory_[*slot].get()) : nullptr;
  }

  absl::Status CopyIn();
  absl::Status Launch(cl_kernel kernel, const executor::Geometry& geometry,
                      cl_event wait_for = nullptr);
  // For a runtime that compiles after the enqueue: reports the moment at which the kernel starts.
  absl::Status LaunchWatched(cl_kernel kernel, const executor::Geometry& geometry,
                             executor::Reporter& reporter);
  // The run time in the result is the sum of the launches' times.
  absl::StatusOr<executor::RunTimes> CopyOutAndWait();
  // From the start of the first launch to the end of the last, once they have been waited for.
  double span_seconds() const;

 private:
  class StartWatch;

  absl::StatusOr<MemoryHandle> Upload(const executor::HostBuffer& buffer);
  absl::Status Await();

  const Device& device_;
  cl_command_queue queue_;
  std::span<executor::HostBuffer> buffers_;
  std::vector<executor::DeviceBlock> memory_;
  // The commands that have not yet been waited for.
  std::vector<EventHandle> copies_;
  std::vector<EventHandle> launches_;
  std::optional<cl_ulong> first_start_ns_;
  cl_ulong last_end_ns_ = 0;
  executor::RunTimes times_;
  std::shared_ptr<StartWatch> watch_;
  bool finished_ = false;
};

}  // namespace encke::opencl
