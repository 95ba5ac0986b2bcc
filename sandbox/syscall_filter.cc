// The filter is a denylist, since the calls that proprietary drivers need cannot be known. Calls
// that are newer than the list, and those of other architectures, are refused too.
#include "sandbox/syscall_filter.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/sockios.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/unique_handle.h"

namespace encke::sandbox {
namespace {

constexpr const char* kRefusedCalls[] = {
    // The network, and io_uring, which makes calls that no filter sees.
    "accept", "accept4", "io_uring_setup", "io_uring_enter", "io_uring_register",
    // Other processes. A child stays in the group with which it is killed.
    "ptrace", "process_vm_readv", "process_vm_writev", "process_madvise", "process_mrelease",
    "pidfd_getfd", "pidfd_send_signal", "kcmp", "tkill", "migrate_pages", "setsid", "setpgid",
    "ioprio_set",
    // What all of a Unix user's processes share.
    "add_key", "request_key", "keyctl", "shmget", "shmat", "shmctl", "msgget", "msgsnd", "msgrcv",
    "msgctl", "semget", "semop", "semtimedop", "semctl", "mq_open", "mq_unlink",
    // What Landlock leaves open on any file.
    "chmod", "fchmod", "fchmodat", "chown", "lchown", "fchown", "fchownat", "setxattr", "lsetxattr",
    "fsetxattr", "removexattr", "lremovexattr", "fremovexattr", "truncate", "inotify_add_watch",
    "fanotify_init", "open_by_handle_at",
    // What would hold a file out of the supervisor's sight: a message, a ruleset, secret memory.
    "sendmsg", "sendmmsg", "landlock_add_rule", "memfd_secret",
    // The kernel's larger surfaces.
    "unshare", "setns", "mount", "umount2", "pivot_root", "chroot", "fsopen", "open_tree", "bpf",
    "perf_event_open", "userfaultfd", "syslog", "personality"};

// From fchmodat2 on, every architecture gives its calls the same numbers.
constexpr int kFirstUnknownCall = 452;
constexpr int kLastUnknownCall = 511;
constexpr scmp_datum_t kInt = 0xffffffff;
constexpr scmp_datum_t kSocketType = 0xf;
// The ioctls that reserve disk as fallocate does: XFS_IOC_ALLOCSP and its 64-bit form,
// FS_IOC_RESVSP and its 64-bit form, FS_IOC_ZERO_RANGE, and FS_IOC_FSSETXATTR for large extents.
constexpr unsigned kAllocatingRequests[] = {10, 36, 40, 42, 57, 32};
constexpr scmp_datum_t kRequestTypeAndNumber = 0xffff;

class Filter {
 public:
  void Refuse(int call, std::initializer_list<scmp_arg_cmp> conditions = {}, int error = EPERM) {
    if (failure_ != 0) return;
    failure_ = seccomp_rule_add_array(context_.get(), SCMP_ACT_ERRNO(error), call,
                                      conditions.size(), conditions.begin());
  }
  // Refuses the call if an argument of type int has this value in the bits of `mask`.
  void RefuseIf(int call, unsigned argument, scmp_datum_t value, scmp_datum_t mask = kInt) {
    Refuse(call, {{argument, SCMP_CMP_MASKED_EQ, mask, value}});
  }
  void RefuseUnless(int call, unsigned argument, scmp_datum_t value) {
    Refuse(call, {{argument, SCMP_CMP_NE, value, 0}});
  }

  absl::Status Load() {
    if (failure_ == 0) failure_ = seccomp_load(context_.get());
    return absl::ErrnoToStatus(-failure_, "cannot set up seccomp");
  }

 private:
  const UniqueHandle<void, seccomp_release> context_{seccomp_init(SCMP_ACT_ALLOW)};
  int failure_ = 0;
};

// Unix sockets are allowed because CUDA's driver listens on one. Without connect, accept and
// datagrams, such a socket can reach nobody.
void RefuseNetwork(Filter& filter) {
  // CUDA's driver looks for an MPS daemon, and this is how it learns that there is none.
  filter.Refuse(SCMP_SYS(connect), {}, ENOENT);
  for (const int call : {SCMP_SYS(socket), SCMP_SYS(socketpair)}) {
    filter.RefuseUnless(call, 0, AF_UNIX);
    filter.RefuseIf(call, 1, SOCK_DGRAM, kSocketType);
    filter.RefuseIf(call, 1, SOCK_RAW, kSocketType);
  }
}

void RefuseOtherProcesses(Filter& filter) {
  for (const int call :
       {SCMP_SYS(kill), SCMP_SYS(tgkill), SCMP_SYS(rt_sigqueueinfo), SCMP_SYS(rt_tgsigqueueinfo)}) {
    filter.RefuseUnless(call, 0, getpid());
  }
  filter.RefuseUnless(SCMP_SYS(prlimit64), 0, 0);
  filter.RefuseUnless(SCMP_SYS(setpriority), 0, PRIO_PROCESS);
  filter.RefuseUnless(SCMP_SYS(setpriority), 1, 0);
  // These can also send signals, or keep the process alive after its worker has died.
  filter.RefuseIf(SCMP_SYS(fcntl), 1, F_SETOWN);
  filter.RefuseIf(SCMP_SYS(fcntl), 1, F_SETOWN_EX);
  filter.RefuseIf(SCMP_SYS(prctl), 0, PR_SET_PDEATHSIG);
  for (const int request : {FIOSETOWN, SIOCSPGRP, TIOCSTI}) {
    filter.RefuseIf(SCMP_SYS(ioctl), 1, request);
  }
  // Only a user namespace needs no privilege. A filter cannot read clone3's flags, and the C
  // library falls back to clone on ENOSYS.
  filter.RefuseIf(SCMP_SYS(clone), 0, CLONE_NEWUSER, CLONE_NEWUSER);
  filter.Refuse(SCMP_SYS(clone3), {}, ENOSYS);
}

// Refuses what would hide a process or a file from the supervisor.
void RefuseHiding(Filter& filter) {
  filter.RefuseIf(SCMP_SYS(prctl), 0, PR_SET_DUMPABLE);
  // The worker would be the parent of such a child, and would never wait for it.
  filter.RefuseIf(SCMP_SYS(clone), 0, CLONE_PARENT, CLONE_PARENT);
  // These give a thread descriptors of its own.
  filter.RefuseIf(SCMP_SYS(clone), 0, CLONE_THREAD, CLONE_THREAD | CLONE_FILES);
  filter.RefuseIf(SCMP_SYS(close_range), 2, CLOSE_RANGE_UNSHARE, CLOSE_RANGE_UNSHARE);
  for (const unsigned number : kAllocatingRequests) {
    filter.RefuseIf(SCMP_SYS(ioctl), 1, _IO('X', number), kRequestTypeAndNumber);
  }
}

}  // namespace

absl::Status RestrictSystemCalls() {
  if (prctl(PR_GET_SECCOMP) < 0) return absl::OkStatus();
  Filter filter;
  for (const char* name : kRefusedCalls) filter.Refuse(seccomp_syscall_resolve_name(name));
  for (int call = kFirstUnknownCall; call <= kLastUnknownCall; ++call)
    filter.Refuse(call, {}, ENOSYS);
  RefuseNetwork(filter);
  RefuseOtherProcesses(filter);
  RefuseHiding(filter);
  return filter.Load();
}

}  // namespace encke::sandbox
