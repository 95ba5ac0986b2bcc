// The in-memory cache of built kernels, in front of the BuildCache on disk.
#pragma once

#include <list>
#include <memory>
#include <string>
#include <utility>

#include "base/fd.h"
#include "executor/backend.h"
#include "executor/build_cache.h"

namespace encke::executor {

class KernelCache {
 public:
  static constexpr size_t kMaxKernels = 64;

  KernelCache(Backend& backend, BuildCache disk) : backend_(backend), disk_(std::move(disk)) {}

  // Null if the kernel is not in memory. Build evicts the least recently used kernel when full.
  Kernel* Find(const std::string& name);

  // `files` ends with the program's binary, if that is not inline. A `transient` build is neither
  // looked for on disk nor kept there.
  absl::StatusOr<Kernel*> Build(const std::string& name, const v1::Program& program,
                                std::span<const Fd> files, bool transient);

 private:
  struct Entry {
    std::string name;
    // The checksum of the prebuilt binary, if the kernel came from one.
    std::string binary;
    std::unique_ptr<Kernel> kernel;
  };

  KernelOrError LoadOrCompile(const v1::Program& program, bool transient);
  KernelOrError LoadPrebuilt(const v1::Program& program, std::span<const Fd> files);

  Backend& backend_;
  BuildCache disk_;
  // Most recently used first.
  std::list<Entry> entries_;
};

}  // namespace encke::executor
