// seccomp's user notifications: a system call that creates a task or a file blocks until a
// supervisor in another process allows it. Private to this folder.
#pragma once

#include <cstdint>
#include <optional>

#include "base/fd.h"

namespace encke::sandbox {

struct Notification {
  enum class Kind {
    kThread,
    kProcess,
    // The call may create a file, open one for writing, or move one.
    kFile,
    // The call allocates `bytes` of disk at once.
    kAllocation,
    // The call sets a file's size to `bytes`.
    kResize,
  };

  uint64_t id = 0;
  Kind kind = Kind::kFile;
  uint64_t bytes = 0;
};

// Makes such calls block, in this process and its descendants. Returns the descriptor that receives
// the notifications, or none if Linux is older than 5.7 or a container runtime already uses them.
Fd RequestNotifications();

// `listener` must be readable. Returns nullopt if the caller was interrupted or killed meanwhile.
std::optional<Notification> ReceiveNotification(const Fd& listener);

// Lets the call go ahead, subject to the rest of the sandbox.
void ContinueCall(const Fd& listener, const Notification& notification);

}  // namespace encke::sandbox
