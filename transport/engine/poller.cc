#include "transport/engine/poller.h"

#include <fcntl.h>
#include <sys/eventfd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/status.h"

namespace encke::transport {

void Poller::Watch(int fd, int16_t events, bool& ready) {
  watched_.push_back({fd, events});
  flags_.push_back(&ready);
}

void Poller::Wait(absl::Time deadline) {
  const timespec left = absl::ToTimespec(std::max(deadline - Now(), absl::ZeroDuration()));
  if (ppoll(watched_.data(), watched_.size(), &left, nullptr) > 0) {
    for (size_t i = 0; i < watched_.size(); ++i) *flags_[i] |= watched_[i].revents != 0;
  }
  watched_.clear();
  flags_.clear();
}

absl::StatusOr<EventFd> EventFd::Create() {
  Fd fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!fd) return SystemError("cannot make an event descriptor");
  return EventFd(std::move(fd));
}

void EventFd::Signal() const { eventfd_write(fd_.get(), 1); }

bool EventFd::Consume() {
  eventfd_t count = 0;
  return std::exchange(signaled_, false) && eventfd_read(fd_.get(), &count) == 0;
}

absl::Status MakeNonBlocking(int fd) {
  if (fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) != 0) return SystemError("fcntl");
  return absl::OkStatus();
}

}  // namespace encke::transport
