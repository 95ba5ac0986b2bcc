// Puts a call's buffers in this process's memory.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "executor/backend.h"
#include "executor/guarded_pages.h"

namespace encke::executor {

// A buffer argument in this process's memory.
struct HostBuffer {
  std::span<char> bytes;
  // Writing to `bytes` would fault.
  bool read_only = false;
  // The buffer is all zeros, so a device with its own memory can fill it instead of copying.
  bool zeros = false;
  // After the call, `bytes` must hold what the kernel left in the buffer.
  bool copy_back = false;
  // After the call, a device with its own memory must leave the buffer in `block`.
  bool retain = false;
  // If set before the call, this already holds the buffer's contents.
  MemoryPtr block;
  // `bytes` never held the contents.
  bool only_on_device = false;
  // Set once copying back has begun.
  bool overwritten = false;
};

// Attached files are mapped, never copied. All results are valid until Recycle.
class Staging {
 public:
  // Returns one element for each binding, which is empty for a context's own memory. The files that
  // it uses are removed from the front of `files`.
  absl::StatusOr<std::vector<HostBuffer>> Stage(const v1::Call& call, std::span<const Fd>& files);
  // Maps the start of the first of `files`, and removes that.
  absl::StatusOr<std::span<char>> MapNextFile(std::span<const Fd>& files, uint64_t size_bytes,
                                              bool writable);

  // The mappings are kept for reuse, up to a limit, since mapping takes longer than many kernels.
  void Recycle();

  // Unmaps the spare regions, which would otherwise pin files that the worker has dropped.
  void Release() { spare_.clear(); }

 private:
  // Regions with equal keys can stand in for each other.
  struct Key {
    // Whole pages.
    uint64_t size_bytes = 0;
    // Unset for private memory.
    std::optional<std::pair<dev_t, ino_t>> file;
    bool writable = true;

    bool operator==(const Key&) const = default;
  };
  struct Region {
    Key key;
    GuardedPages pages;
  };

  absl::StatusOr<HostBuffer> StageInline(const v1::Binding& binding);
  absl::StatusOr<HostBuffer> StageFile(const v1::Binding& binding, std::span<const Fd>& files);
  // These two put a region at the front of `in_use_`.
  bool Reuse(const Key& key);
  absl::Status Map(const Key& key, const Fd& file);

  std::list<Region> in_use_;
  // Most recently used first.
  std::list<Region> spare_;
};

}  // namespace encke::executor
