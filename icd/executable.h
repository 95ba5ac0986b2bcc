// Builds programs. The broker's reader tells whether a source builds and what kernels it has, and
// a device is asked only if the reader cannot tell. Each device compiles a kernel when it first
// launches it.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "client/kernel.h"

namespace encke::icd {

// One compiled source, or a binary for a board.
using Unit = client::Kernel;

// Returns the compiler's warnings. An error's message is its log.
absl::StatusOr<std::string> CheckCompiles(const Unit& unit);

// Thread-safe.
class Executable {
 public:
  // An error's message is the log.
  static absl::StatusOr<std::shared_ptr<Executable>> Link(std::vector<Unit> units);
  Executable(std::vector<Unit> units, v1::ProgramInterface interface)
      : units_(std::move(units)), interface_(std::move(interface)) {}

  const v1::ProgramInterface& interface() const { return interface_; }
  // Has the broker read one of the kernels, at the first call for it.
  absl::StatusOr<client::Kernel> KernelNamed(const std::string& name);

 private:
  const std::vector<Unit> units_;
  const v1::ProgramInterface interface_;
  std::mutex mutex_;
  std::map<std::string, client::Kernel> kernels_;
};

}  // namespace encke::icd
