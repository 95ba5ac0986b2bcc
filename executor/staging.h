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
#include "base/fd.h"
#include "executor/backend.h"

namespace encke::executor {

// Every buffer lies between guard pages, so a kernel that overruns one on the host's CPU crashes
// its own job and corrupts no later one. Attached files are mapped, never copied.
class Staging {
 public:
  // Returns one element for each binding. The elements are valid until Recycle.
  absl::StatusOr<std::vector<HostBuffer>> Stage(const v1::Call& call, std::span<const Fd> files);

  // Ends a job. Its mappings are kept for the next, up to a limit, since mapping takes longer than
  // many kernels do.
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

  // Owns address space: guard, pages, guard.
  class Region {
   public:
    Region(Key key, char* reservation) : key_(std::move(key)), reservation_(reservation) {}
    Region(const Region&) = delete;
    Region& operator=(const Region&) = delete;
    ~Region();

    const Key& key() const { return key_; }
    std::span<char> pages() const;

   private:
    Key key_;
    char* reservation_;
  };

  absl::StatusOr<HostBuffer> StageInline(const v1::Binding& binding);
  absl::StatusOr<HostBuffer> StageFile(const v1::Binding& binding, const Fd& file);
  // These two put a region at the front of `in_use_`.
  bool Reuse(const Key& key);
  absl::Status Map(const Key& key, const Fd& file);

  std::list<Region> in_use_;
  // Most recently used first.
  std::list<Region> spare_;
};

}  // namespace encke::executor
