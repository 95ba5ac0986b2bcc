// What an executor needs from a vendor's runtime. Errors are made with failure.h.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "encke/internal/executor.pb.h"
#include "worker/executor/reporter.h"

namespace encke::executor {

// A buffer argument in this process's memory.
struct HostBuffer {
  std::span<char> bytes;
  // Writing to `bytes` would fault.
  bool read_only = false;
  // A device with memory of its own can fill it instead of copying.
  bool zeros = false;
  // `bytes` must hold what the kernel left in the buffer.
  bool copy_back = false;
};

// Seconds, as internal::Done defines them.
struct RunTimes {
  double build = 0;
  double run = 0;
  double transfer = 0;
};

// One entry point, built for one device.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // What Backend::Load takes to make this kernel again.
  virtual absl::StatusOr<std::string> Export() const = 0;

  // `buffers` has an element for each binding, empty unless that is a buffer. Nothing uses them
  // after the return. Calls reporter.Started() when no more compiling can come.
  virtual absl::StatusOr<RunTimes> Run(const v1::Call& call, std::span<const HostBuffer> buffers,
                                       Reporter& reporter) = 0;
};

// One open device. It outlives its kernels.
class Backend {
 public:
  virtual ~Backend() = default;

  // Differs wherever the same program might compile to other code.
  virtual std::string Identity() const = 0;

  // A compiler that reads only files gets a folder of its own under `scratch`.
  virtual absl::StatusOr<std::unique_ptr<Kernel>> Compile(const v1::Program& program,
                                                          const std::filesystem::path& scratch) = 0;
  virtual absl::StatusOr<std::unique_ptr<Kernel>> Load(const v1::Program& program,
                                                       const std::string& exported) = 0;

  // No job has come for a while: gives back the memory that was kept for the next one.
  virtual void Rest() {}
};

}  // namespace encke::executor
