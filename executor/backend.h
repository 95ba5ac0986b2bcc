// The interface between an executor and a vendor's runtime. Errors are made with failure.h.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "encke/internal/executor.pb.h"
#include "executor/reporter.h"
#include "executor/schedule.h"

namespace encke::executor {

// Owns an allocation in device memory. Only the backend that made it knows what it points to.
using DeviceBlock = std::shared_ptr<void>;

// A buffer argument in this process's memory.
struct HostBuffer {
  std::span<char> bytes;
  // Writing to `bytes` would fault.
  bool read_only = false;
  // The buffer is all zeros, so a device with its own memory can fill it instead of copying.
  bool zeros = false;
  // After the job, `bytes` must hold what the kernel left in the buffer.
  bool copy_back = false;
  // After the job, a device with its own memory must leave the buffer in `block`.
  bool retain = false;
  // If set before the job, this already holds the buffer's contents.
  DeviceBlock block;
  // Set once copying back has begun.
  bool overwritten = false;
};

// As internal::Done defines them. Times are in seconds.
struct RunTimes {
  double build = 0;
  double run = 0;
  double transfer = 0;
  uint64_t uploaded_bytes = 0;
};

// One entry point, built for one device.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // Serialises the kernel for Backend::Load.
  virtual absl::StatusOr<std::string> Export() const = 0;
};

using KernelOrError = absl::StatusOr<std::unique_ptr<Kernel>>;

// One open device. It outlives its kernels.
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

  // The schedule's kernels must come from this backend. `buffers` has an element for each of the
  // job's bindings, empty unless that is a buffer. Their bytes are not touched after the return.
  // Calls reporter.Started() as the first launch starts.
  virtual absl::StatusOr<RunTimes> Run(const Schedule& schedule, std::span<HostBuffer> buffers,
                                       Reporter& reporter) = 0;

  virtual uint64_t memory_bytes() const = 0;

  // Frees the memory that was kept for reuse by the next job.
  virtual void ReleaseSpareMemory() {}
};

}  // namespace encke::executor
