// The interface between an executor and a vendor's runtime: kernels, memory, and commands on them.
// Jobs and contexts both run through it. Errors are made with failure.h.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "encke/internal/executor.pb.h"
#include "executor/reporter.h"
#include "executor/schedule.h"

namespace encke::executor {

// An allocation that a device can use. Only the backend that made it knows what it is.
class Memory {
 public:
  virtual ~Memory() = default;
};
using MemoryPtr = std::shared_ptr<Memory>;

// Who may write a Memory. A runtime may place it better if it knows.
enum class Writers { kNobody, kKernels, kAnyCommand };

// Part of a Memory. An empty view may have none.
struct View {
  MemoryPtr memory;
  uint64_t offset = 0;
  uint64_t size_bytes = 0;
};

// What a kernel gets for one of a call's buffers.
struct KernelBuffer {
  View view;
  bool written = false;
};

// One entry point, built for one device. For a target other than KERNEL it is only a description.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // Serialises the kernel for Backend::Load. Empty if compiling it again would be as quick.
  virtual absl::StatusOr<std::string> Export() const = 0;
  // Whether it is known to have mutable variables in global memory.
  virtual bool has_variables() const { return false; }
  // Set only for a target other than KERNEL, which cannot be launched.
  virtual const v1::ProgramInterface* description() const { return nullptr; }
};

using KernelOrError = absl::StatusOr<std::unique_ptr<Kernel>>;

// The steps of a schedule, checked and ready to be queued.
class Launcher {
 public:
  virtual ~Launcher() = default;

  // Tells of new memory for one of the call's buffers, before anything is written to it.
  virtual void Introduce(uint32_t /*slot*/, const View& /*view*/) {}
  // Calls reporter.Started() as the first launch since Queue::Finish starts.
  virtual absl::Status Launch(size_t step, const Slots& slots,
                              std::span<const KernelBuffer> buffers, Reporter& reporter) = 0;
};

// As internal::Done defines them.
struct RunTimes {
  struct Interval {
    uint64_t start_ns;
    uint64_t end_ns;
  };

  double build_seconds = 0;
  double run_seconds = 0;
  double transfer_seconds = 0;
  // One for each launch of a timed Launcher.
  std::vector<Interval> launches;
  std::string tuned_local_size;
};

// A device's commands. They take effect in order, but may not have ended when their call returns.
// So the host's bytes must stay in place until Wait, which is also when a Read has filled them. The
// views that they take are never empty.
class Queue {
 public:
  virtual ~Queue() = default;

  virtual absl::Status Write(const View& to, std::span<const char> bytes) = 0;
  // An error from this call itself means that `bytes` are untouched.
  virtual absl::Status Read(const View& from, std::span<char> bytes) = 0;
  // The views do not overlap.
  virtual absl::Status Copy(const View& from, const View& to) = 0;
  // The views are those of the two sides' ranges, and the copy is valid.
  virtual absl::Status CopyRectangle(const View& from, const View& to,
                                     const v1::Command::CopyRectangle& copy) = 0;
  // The pattern is as in v1::Command::Fill.
  virtual absl::Status Fill(const View& to, std::span<const char> pattern) = 0;
  // `buffers` has an element for each of the call's bindings, and needs only their sizes as yet.
  // The schedule's kernels come from this backend. The result is valid until Finish.
  virtual absl::StatusOr<Launcher*> Prepare(const Schedule& schedule,
                                            std::span<const KernelBuffer> buffers, bool timed) = 0;

  // Waits until at most this many timed launches are unfinished. Wait reports their errors.
  virtual void WaitForAllBut(size_t launches) = 0;
  virtual absl::Status Wait() = 0;
  // Waits, and returns the times of all the commands since the last call. Call it after errors too.
  virtual absl::StatusOr<RunTimes> Finish() = 0;
};

// One open device. It outlives its kernels and its memory.
class Backend {
 public:
  virtual ~Backend() = default;

  // Part of the build cache's key: it differs wherever a program might compile to different code.
  virtual std::string Identity() const = 0;

  // A compiler that reads only files gets a folder of its own under `scratch`.
  virtual KernelOrError Compile(const v1::Program& program,
                                const std::filesystem::path& scratch) = 0;
  virtual KernelOrError Load(const v1::Program& program, const std::string& exported) = 0;
  // Loads a program that the user supplied as a binary.
  virtual KernelOrError LoadPrebuilt(const v1::Program& program, absl::string_view binary) = 0;
  // Whether the previous binary must be released before another is loaded, as on an FPGA.
  virtual bool holds_one_binary() const { return false; }

  virtual uint64_t memory_bytes() const = 0;
  // The memory's contents are undefined. Running out of it is a LAUNCH failure.
  virtual absl::StatusOr<MemoryPtr> Allocate(uint64_t size_bytes, Writers writers) = 0;
  // Whether the device can work on the host's memory, and so offers Wrap.
  virtual bool shares_host_memory() const { return false; }
  // Lets the device use these bytes without a copy. What it writes shows in them only after a Read.
  virtual absl::StatusOr<MemoryPtr> Wrap(std::span<char> /*bytes*/, Writers /*writers*/) {
    return absl::UnimplementedError("the device has memory of its own");
  }
  // A dma-buf of these whole pages, which a NIC may register. Invalid if the driver makes none.
  virtual Fd ExportDmaBuf(const View& /*view*/) { return {}; }
  // Frees the memory that was kept for reuse by the next Allocate.
  virtual void ReleaseSpareMemory() {}
  virtual uint64_t spare_bytes() const { return 0; }

  virtual Queue& queue() = 0;
};

}  // namespace encke::executor
