// Only a call's registers are examined, since its memory could change before the call proceeds.
#include "sandbox/notifications.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>

#include <cerrno>

#include "base/unique_handle.h"

namespace encke::sandbox {
namespace {

constexpr int kSupervisedCalls[] = {SCMP_SYS(clone),     SCMP_SYS(fork),        SCMP_SYS(vfork),
                                    SCMP_SYS(creat),     SCMP_SYS(openat2),     SCMP_SYS(mkdir),
                                    SCMP_SYS(mkdirat),   SCMP_SYS(mknod),       SCMP_SYS(mknodat),
                                    SCMP_SYS(link),      SCMP_SYS(linkat),      SCMP_SYS(rename),
                                    SCMP_SYS(renameat),  SCMP_SYS(renameat2),   SCMP_SYS(fallocate),
                                    SCMP_SYS(ftruncate), SCMP_SYS(memfd_create)};
// libseccomp's level for Linux 5.7. Before 5.5 a supervisor could not let a call go ahead.
constexpr unsigned kMinApiLevel = 6;

}  // namespace

Fd RequestNotifications() {
  if (seccomp_api_get() < kMinApiLevel) return {};
  const UniqueHandle<void, seccomp_release> filter(seccomp_init(SCMP_ACT_ALLOW));
  bool failed = false;
  for (const int call : kSupervisedCalls) {
    failed |= seccomp_rule_add_array(filter.get(), SCMP_ACT_NOTIFY, call, 0, nullptr) != 0;
  }
  for (const auto& [call, flags] : {std::pair(SCMP_SYS(open), 1U), {SCMP_SYS(openat), 2U}}) {
    for (const scmp_datum_t flag : {O_WRONLY, O_RDWR, O_CREAT}) {
      const scmp_arg_cmp is_set{flags, SCMP_CMP_MASKED_EQ, flag, flag};
      failed |= seccomp_rule_add_array(filter.get(), SCMP_ACT_NOTIFY, call, 1, &is_set) != 0;
    }
  }
  if (failed || seccomp_load(filter.get()) != 0) return {};
  return Fd(seccomp_notify_fd(filter.get()));
}

std::optional<Notification> ReceiveNotification(const Fd& listener) {
  using enum Notification::Kind;
  seccomp_notif received{};
  if (ioctl(listener.get(), SECCOMP_IOCTL_NOTIF_RECV, &received) != 0) return std::nullopt;
  const seccomp_data& call = received.data;
  if (call.nr == SCMP_SYS(clone) && (call.args[0] & CLONE_THREAD) != 0) {
    return Notification{received.id, kThread};
  }
  if (call.nr == SCMP_SYS(clone) || call.nr == SCMP_SYS(fork) || call.nr == SCMP_SYS(vfork)) {
    return Notification{received.id, kProcess};
  }
  if (call.nr == SCMP_SYS(ftruncate)) return Notification{received.id, kResize, call.args[1]};
  if (call.nr == SCMP_SYS(fallocate)) {
    const bool frees = (call.args[1] & FALLOC_FL_PUNCH_HOLE) != 0;
    return Notification{received.id, kAllocation, frees ? 0 : call.args[3]};
  }
  return Notification{received.id, kFile};
}

void ContinueCall(const Fd& listener, const Notification& notification) {
  seccomp_notif_resp answer{.id = notification.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
  while (ioctl(listener.get(), SECCOMP_IOCTL_NOTIF_SEND, &answer) != 0 && errno == EINTR) {
  }
}

}  // namespace encke::sandbox
