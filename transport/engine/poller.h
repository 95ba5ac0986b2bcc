// Waits for many descriptors. Private to this folder.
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
  // The next Wait sets `ready` if one of `events`, or an error, has come. Its owner clears it, and
  // so need not make a system call to find that nothing has.
  void Watch(int fd, int16_t events, bool& ready);
  // Then forgets what it watched.
  void Wait(absl::Time deadline);

 private:
  std::vector<pollfd> watched_;
  std::vector<bool*> flags_;
};

// Wakes a poller from another thread.
class EventFd {
 public:
  static absl::StatusOr<EventFd> Create();

  void Ring() const;
  void Watch(Poller& poller) { poller.Watch(fd_.get(), POLLIN, rung_); }
  // Whether the poller has heard it since the last call.
  bool Answer();

 private:
  explicit EventFd(Fd fd) : fd_(std::move(fd)) {}

  Fd fd_;
  bool rung_ = false;
};

absl::Status MakeNonBlocking(int fd);

}  // namespace encke::transport
