// An owning file descriptor, and helpers that wait on, read and write descriptors.
#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace encke {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// Waits for poll(2) `events` on `fd`. DEADLINE_EXCEEDED if none came.
absl::Status AwaitFd(int fd, int16_t events, absl::Time deadline);

// These read or write all of `bytes`. Reading past the end of the file is DATA_LOSS.
absl::Status ReadAt(int fd, uint64_t offset, std::span<char> bytes);
absl::Status WriteAt(int fd, uint64_t offset, std::span<const char> bytes);

}  // namespace encke
