#include "base/process.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <poll.h>
#include <spawn.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "base/status.h"

namespace encke {
namespace {

std::vector<std::string> EnvironmentOf(const Command& command) {
  const auto& added = command.environment;
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(*entry, std::strcspn(*entry, "="));
    const auto matches = [&](const std::string& pattern) {
      return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
    };
    if (command.inherited && std::ranges::none_of(*command.inherited, matches)) continue;
    if (!added.contains(name)) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : added) entries.push_back(absl::StrCat(name, "=", value));
  return entries;
}

std::vector<char*> NullTerminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

std::string Exit::Describe() const {
  if (code) return absl::StrCat("exited with status ", *code);
  const char* name = sigabbrev_np(*signal);
  if (name == nullptr) return absl::StrCat("was killed by signal ", *signal);
  return absl::StrCat("was killed by SIG", name, " (", sigdescr_np(*signal), ")");
}

Fd WatchExit(pid_t child) {
  if (Fd handle(static_cast<int>(syscall(SYS_pidfd_open, child, 0))); handle) return handle;
  // Some container runtimes lack that call. The thread ends with the child.
  Fd event(eventfd(0, EFD_CLOEXEC));
  Fd copy(fcntl(event.get(), F_DUPFD_CLOEXEC, 0));
  if (!copy) return {};
  std::thread([child, copy = std::move(copy)] {
    siginfo_t info{};
    while (waitid(P_PID, child, &info, WEXITED | WNOWAIT) != 0 && errno == EINTR) {
    }
    eventfd_write(copy.get(), 1);
  }).detach();
  return event;
}

absl::StatusOr<Process> Process::Start(const Command& command) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  const absl::Cleanup destroy = [&] {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  };

  // The sources are copied above every target number, so that no dup2 overwrites a later source.
  const int first_free =
      std::max(3, command.descriptors.empty() ? 0 : command.descriptors.rbegin()->first + 1);
  std::vector<Fd> copies;
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  for (const auto& [target, source] : command.descriptors) {
    const Fd& copy = copies.emplace_back(fcntl(source, F_DUPFD_CLOEXEC, first_free));
    if (!copy) return SystemError("cannot start ", command.program.string());
    posix_spawn_file_actions_adddup2(&actions, copy.get(), target);
  }
  // gRPC leaves some of its sockets open across exec.
  posix_spawn_file_actions_addclosefrom_np(&actions, first_free);

  sigset_t signals;
  sigemptyset(&signals);
  // Ignoring them would not last, since LLVM sets handlers of its own.
  if (command.is_helper) {
    for (const int number : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, number);
  }
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  std::vector<std::string> words = {command.program};
  words.insert(words.end(), command.arguments.begin(), command.arguments.end());
  std::vector<std::string> environment = EnvironmentOf(command);
  pid_t pid = 0;
  errno = posix_spawn(&pid, command.program.c_str(), &actions, &attributes,
                      NullTerminated(words).data(), NullTerminated(environment).data());
  if (errno != 0) return SystemError("cannot start ", command.program.string());

  Fd handle = WatchExit(pid);
  if (handle) return Process(pid, std::move(handle));
  absl::Status error = SystemError("cannot watch a child process");
  kill(pid, SIGKILL);
  waitpid(pid, nullptr, 0);
  return error;
}

Process::~Process() {
  if (!handle_) return;
  kill(-pid_, SIGKILL);
  while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
  // Process 1 of a container inherits the child's own children, and nobody else would reap them.
  if (getpid() != 1) return;
  while (waitpid(-pid_, nullptr, 0) > 0 || errno == EINTR) {
  }
}

// The child is reaped only on destruction, so until then its id cannot pass to another process.
Fd Process::CopyDescriptor(int number) const {
  return Fd(static_cast<int>(syscall(SYS_pidfd_getfd, handle_.get(), number, 0)));
}

void Process::Signal(int number) const { kill(pid_, number); }

absl::StatusOr<Exit> Process::Wait(absl::Time deadline) const {
  ENCKE_TRY(AwaitFd(handle_.get(), POLLIN, deadline));
  siginfo_t info{};
  if (waitid(P_PID, pid_, &info, WEXITED | WNOWAIT) != 0) return SystemError("waitid");
  if (info.si_code == CLD_EXITED) return Exit{.code = info.si_status};
  return Exit{.signal = info.si_status};
}

std::string GetEnv(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? "" : value;
}

std::string HostName() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), HOST_NAME_MAX);
  return name.data();
}

std::filesystem::path InstallPrefix() {
  static const std::filesystem::path prefix =
      std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
  return prefix;
}

std::filesystem::path HelperProgram(const std::string& name) {
  return InstallPrefix() / "libexec" / "encke" / name;
}

void RaiseSoftLimits() {
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_MEMLOCK}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0) continue;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
  }
}

void DieWithParent() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

}  // namespace encke
