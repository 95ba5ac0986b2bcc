#include "executor/guarded_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/status.h"
#include "base/units.h"
#include "executor/failure.h"
#include "executor/geometry.h"

namespace encke::executor {
namespace {

// Wider than a page, to catch an overrun by whole rows. It costs only address space.
constexpr uint64_t kGuardBytes = kMiB;
// The alignment of OpenCL's widest type, double16.
constexpr uint64_t kAlignmentBytes = 128;

absl::Status CannotMap(uint64_t size_bytes) {
  return LaunchRefused(SystemError("cannot map ", FormatBytes(size_bytes)).message());
}

}  // namespace

uint64_t WholePages(uint64_t bytes) { return RoundUp(bytes, getpagesize()); }

absl::StatusOr<GuardedPages> GuardedPages::Map(uint64_t size_bytes, const Fd& file, bool writable) {
  size_bytes = WholePages(size_bytes);
  void* reservation =
      mmap(nullptr, size_bytes + 2 * kGuardBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (reservation == MAP_FAILED) return CannotMap(size_bytes);
  GuardedPages guarded({static_cast<char*>(reservation) + kGuardBytes, size_bytes});
  // Filling in the page table at once is several times quicker than a fault for each page. It is
  // not done for the largest files, of which a kernel may touch little.
  const int populate = size_bytes <= kGiB ? MAP_POPULATE : 0;
  if (mmap(guarded.pages_.data(), size_bytes, writable ? PROT_READ | PROT_WRITE : PROT_READ,
           MAP_FIXED | (file ? MAP_SHARED | populate : MAP_PRIVATE | MAP_ANONYMOUS), file.get(),
           0) == MAP_FAILED) {
    return CannotMap(size_bytes);
  }
  return guarded;
}

GuardedPages::~GuardedPages() {
  if (!pages_.empty()) munmap(pages_.data() - kGuardBytes, pages_.size() + 2 * kGuardBytes);
}

std::span<char> GuardedPages::Last(uint64_t size_bytes) const {
  return pages_.last(RoundUp(size_bytes, kAlignmentBytes)).first(size_bytes);
}

}  // namespace encke::executor
