// The kernels that are ready to launch.
#pragma once

#include <list>
#include <memory>
#include <string>
#include <utility>

#include "base/fd.h"
#include "executor/backend.h"
#include "executor/build_cache.h"

namespace encke::executor {

// Keeps the most recently used kernels in memory, in front of the cache on disk.
class KernelCache {
 public:
  static constexpr size_t kMaxKernels = 64;

  KernelCache(Backend& backend, BuildCache disk) : backend_(backend), disk_(std::move(disk)) {}

  // Null if it is not in memory. A Build drops the least recently used kernel, if need be.
  Kernel* Find(const std::string& name);

  // `files` ends with the program's binary, if that is not inline. A `transient` build is neither
  // looked for on disk nor kept there.
  absl::StatusOr<Kernel*> Build(const std::string& name, const v1::Program& program,
                                std::span<const Fd> files, bool transient);

 private:
  struct Entry {
    std::string name;
    // The checksum of its binary, if it has one.
    std::string binary;
    std::unique_ptr<Kernel> kernel;
  };

  KernelOrError LoadOrCompile(const v1::Program& program, bool transient);
  KernelOrError Adopt(const v1::Program& program, std::span<const Fd> files);

  Backend& backend_;
  BuildCache disk_;
  // Most recently used first.
  std::list<Entry> entries_;
};

}  // namespace encke::executor
