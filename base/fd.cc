#include "base/fd.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/status.h"

namespace encke {

Fd::~Fd() {
  if (fd_ >= 0) close(fd_);
}

absl::Status AwaitFd(int fd, int16_t events, absl::Time deadline) {
  while (true) {
    pollfd watched{.fd = fd, .events = events};
    const timespec left = absl::ToTimespec(std::max(deadline - Now(), absl::ZeroDuration()));
    const int ready = ppoll(&watched, 1, &left, nullptr);
    if (ready > 0) return absl::OkStatus();
    if (ready == 0) return absl::DeadlineExceededError("timed out");
    if (errno != EINTR) return SystemError("poll");
  }
}

absl::Status ReadAt(int fd, uint64_t offset, std::span<char> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pread(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count == 0) return absl::DataLossError("the file is shorter than it was");
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return SystemError("cannot read");
    bytes = bytes.subspan(count);
    offset += count;
  }
  return absl::OkStatus();
}

absl::Status WriteAt(int fd, uint64_t offset, std::span<const char> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return SystemError("cannot write");
    bytes = bytes.subspan(count);
    offset += count;
  }
  return absl::OkStatus();
}

}  // namespace encke
