// seccomp's user notifications: a system call that makes a task or a file waits until a supervisor
// in another process has seen it. Private to this folder.
#pragma once

#include <cstdint>
#include <optional>

#include "base/fd.h"

namespace encke::sandbox {

struct Notification {
  enum class Kind {
    kThread,
    kProcess,
    // It may make a file, open one for writing, or move one.
    kFile,
    // It takes `bytes` more of the disk at a stroke.
    kAllocation,
    // It sets a file's size to `bytes`.
    kResize,
  };

  uint64_t id = 0;
  Kind kind = Kind::kFile;
  uint64_t bytes = 0;
};

// Has this process, and all that it starts, wait at such calls. Gives the listener, on which they
// are announced, or none if Linux is older than 5.7 or a container's runtime has its own.
Fd RequestNotifications();

// For a listener that is readable. Empty if the caller has been interrupted or killed meanwhile.
std::optional<Notification> ReceiveNotification(const Fd& listener);

// Lets the call go ahead, subject to the rest of the sandbox.
void ContinueCall(const Fd& listener, const Notification& notification);

}  // namespace encke::sandbox
