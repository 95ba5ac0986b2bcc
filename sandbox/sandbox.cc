#include "sandbox/sandbox.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/status.h"
#include "sandbox/landlock.h"
#include "sandbox/syscall_filter.h"

namespace encke::sandbox {
namespace {

// The bits of the exit status of Examine's child.
constexpr int kFilesBlocked = 1;
constexpr int kNetworkBlocked = 2;
constexpr int kProcessesBlocked = 4;
constexpr unsigned kExamineSeconds = 10;

// Root keeps its user id, but loses all its capabilities, even across exec.
absl::Status DropPrivileges() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || syscall(SYS_capset, &header, &none) != 0) {
    return SystemError("cannot drop privileges");
  }
  return absl::OkStatus();
}

// None of these probes sends or changes anything.
int ProbeConfinement() {
  alarm(kExamineSeconds);
  if (!Confine({}).ok()) return 0;
  return (open("/", O_RDONLY | O_CLOEXEC) < 0 ? kFilesBlocked : 0) |
         (socket(AF_INET, SOCK_STREAM, 0) < 0 ? kNetworkBlocked : 0) |
         (kill(getppid(), 0) < 0 ? kProcessesBlocked : 0);
}

}  // namespace

absl::Status Confine(const Paths& paths) {
  ENCKE_TRY(DropPrivileges());
  ENCKE_TRY(RestrictFiles(paths));
  return RestrictSystemCalls();
}

Findings Examine() {
  const pid_t child = fork();
  if (child == 0) _exit(ProbeConfinement());
  int status = 0;
  const bool ended = child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status);
  const auto found = [blocked = ended ? WEXITSTATUS(status) : 0](int bit, const char* remedy) {
    return (blocked & bit) != 0 ? absl::OkStatus() : absl::FailedPreconditionError(remedy);
  };
  return {
      found(kFilesBlocked,
            "kernels can reach all of the worker's files; this needs Linux 5.19 with landlock "
            "in its lsm= list, and a container that allows its calls"),
      found(kNetworkBlocked, "kernels can use the network; this needs CONFIG_SECCOMP_FILTER"),
      found(kProcessesBlocked, "kernels can signal the worker; this needs CONFIG_SECCOMP_FILTER"),
      LandlockVersion()};
}

}  // namespace encke::sandbox
