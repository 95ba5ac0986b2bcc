// Wrappers for poll(2) and eventfd(2).
#pragma once

#include <poll.h>

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/fd.h"

namespace encke::transport {

class Poller {
 public:
  // The next Wait sets `ready` if one of `events`, or an error, occurs on `fd`. The flag's owner
  // clears it, and can skip system calls while it is false.
  void Watch(int fd, int16_t events, bool& ready);
  // Waits for an event or the deadline, and then clears the set of watched descriptors.
  void Wait(absl::Time deadline);

 private:
  std::vector<pollfd> watched_;
  std::vector<bool*> flags_;
};

// Wakes a poller from another thread.
class EventFd {
 public:
  static absl::StatusOr<EventFd> Create();

  void Signal() const;
  void Watch(Poller& poller) { poller.Watch(fd_.get(), POLLIN, signaled_); }
  // Returns whether the poller has seen a signal since the last call, and resets the eventfd.
  bool Consume();

 private:
  explicit EventFd(Fd fd) : fd_(std::move(fd)) {}

  Fd fd_;
  bool signaled_ = false;
};

absl::Status MakeNonBlocking(int fd);

}  // namespace encke::transport
