#include "tuplespace/sqlite/disk_reserve.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "base/fd.h"
#include "base/units.h"

namespace encke::tuplespace {
namespace {

constexpr uint64_t kReserveBytes = 8 * kMiB;
// The step is small, since whatever has filled the disk may take what is released.
constexpr uint64_t kReleaseStepBytes = 256 * kKiB;

}  // namespace

DiskReserve::DiskReserve(std::filesystem::path file) : file_(std::move(file)) {
  std::error_code error;
  const uintmax_t bytes = std::filesystem::file_size(file_, error);
  size_bytes_ = error ? 0 : bytes;
}

void DiskReserve::Refill() {
  if (complete_) return;
  std::error_code error;
  const std::filesystem::space_info disk = std::filesystem::space(file_.parent_path(), error);
  // Passing the limit on a file's size would end the process.
  rlimit largest_file{.rlim_cur = RLIM_INFINITY};
  getrlimit(RLIMIT_FSIZE, &largest_file);
  const uint64_t wanted_bytes =
      std::min<uint64_t>({kReserveBytes, disk.capacity / 16, largest_file.rlim_cur});
  if (error || disk.available < 4 * wanted_bytes) return;
  const Fd file(open(file_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!file) return;
  // Under a quota, allocation fails although the disk has room. Do not retry it at every commit.
  complete_ = true;
  if (posix_fallocate(file.get(), 0, static_cast<off_t>(wanted_bytes)) == 0) {
    size_bytes_ = wanted_bytes;
  } else {
    std::filesystem::resize_file(file_, size_bytes_, error);
  }
}

bool DiskReserve::Release() {
  if (size_bytes_ == 0) return false;
  complete_ = false;
  size_bytes_ -= std::min(size_bytes_, kReleaseStepBytes);
  return truncate(file_.c_str(), static_cast<off_t>(size_bytes_)) == 0;
}

}  // namespace encke::tuplespace
