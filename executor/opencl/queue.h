// Enqueues commands, without blocking, on a device's in-order queue, and times them.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "executor/backend.h"
#include "executor/geometry.h"
#include "executor/local_size_tuner.h"
#include "executor/opencl/memory.h"

namespace encke::opencl {

class Launcher;

class Queue final : public executor::Queue {
 public:
  explicit Queue(const Device& device);
  ~Queue() override;

  absl::Status Write(const executor::View& to, std::span<const char> bytes) override;
  absl::Status Read(const executor::View& from, std::span<char> bytes) override;
  absl::Status Copy(const executor::View& from, const executor::View& to) override;
  absl::Status CopyRectangle(const executor::View& from, const executor::View& to,
                             const v1::Command::CopyRectangle& copy) override;
  absl::Status Fill(const executor::View& to, std::span<const char> pattern) override;
  absl::StatusOr<executor::Launcher*> Prepare(const executor::Schedule& schedule,
                                              std::span<const executor::KernelBuffer> buffers,
                                              bool timed) override;
  void WaitForAllBut(size_t launches) override;
  absl::Status Wait() override;
  absl::StatusOr<executor::RunTimes> Finish() override;

  struct Launch {
    cl_kernel kernel;
    const executor::Geometry& geometry;
    // The runtime will compile the kernel for this shape first.
    bool compiles;
    bool timed;
    // If set, it is told how long the launch took.
    executor::LocalSizeTuner* tuner;
  };
  // Whether a build for a new shape of launch would now count as a build, and not toward a timeout.
  bool can_build_now() const { return !first_enqueued_ || !device_.compiles_at_launch; }
  // The kernel's arguments are set. Call MarkBusy for its memory afterwards.
  absl::Status Enqueue(const Launch& launch, executor::Reporter& reporter);
  void MarkBusy(Memory& memory) const { memory.busy_until = waits_ + 1; }
  const Device& device() const { return device_; }

 private:
  class StartWatch;
  struct Queued {
    EventHandle event;
    bool timed;
    executor::LocalSizeTuner* tuner;
    executor::LocalSizeTuner::Choice local;
  };

  // The bytes of the view, if this thread may use them now. Otherwise empty.
  std::span<char> IdleBytes(const executor::View& view) const;
  absl::StatusOr<cl_mem> Use(const executor::View& view, bool written);
  absl::Status NoteCopy(cl_int code, cl_event event, absl::string_view doing);
  absl::Status EnqueueAfter(const Launch& launch, cl_event wait_for);
  // For a runtime that compiles after the enqueue: reports the moment at which the kernel starts.
  absl::Status EnqueueWatched(const Launch& launch, executor::Reporter& reporter);

  const Device& device_;
  cl_command_queue queue_;
  uint64_t waits_ = 0;
  // The commands that have not yet been waited for.
  std::vector<EventHandle> copies_;
  std::vector<Queued> launches_;

  // The rest describe the commands since the last Finish.
  std::vector<std::unique_ptr<Launcher>> launchers_;
  std::optional<absl::Time> first_enqueued_;
  bool compiled_ = false;
  std::optional<cl_ulong> first_start_ns_;
  cl_ulong last_end_ns_ = 0;
  executor::RunTimes times_;
  std::shared_ptr<StartWatch> watch_;
};

}  // namespace encke::opencl
