// Host memory between guard pages, so that a kernel that overruns it on the host's CPU crashes at
// once and corrupts nothing else.
#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "absl/status/statusor.h"
#include "base/fd.h"

namespace encke::executor {

uint64_t WholePages(uint64_t bytes);

class GuardedPages {
 public:
  // Maps the start of `file`, or zeros if there is no file. `size_bytes` is not 0.
  static absl::StatusOr<GuardedPages> Map(uint64_t size_bytes, const Fd& file = Fd(),
                                          bool writable = true);
  GuardedPages(GuardedPages&& other) noexcept : pages_(std::exchange(other.pages_, {})) {}
  ~GuardedPages();

  std::span<char> pages() const { return pages_; }
  // That many bytes, which end as close to the guard as any type's alignment allows.
  std::span<char> Last(uint64_t size_bytes) const;

 private:
  explicit GuardedPages(std::span<char> pages) : pages_(pages) {}

  std::span<char> pages_;
};

}  // namespace encke::executor
