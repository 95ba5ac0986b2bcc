#include "sandbox/supervisor.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/clock.h"
#include "base/log.h"
#include "base/process.h"
#include "base/status.h"
#include "sandbox/notifications.h"

namespace encke::sandbox {
namespace {

constexpr absl::Duration kBusyPollInterval = absl::Milliseconds(50);
constexpr absl::Duration kIdlePollInterval = absl::Milliseconds(250);
constexpr absl::Duration kHandOverTimeout = absl::Seconds(10);
constexpr absl::Duration kExitTimeout = absl::Seconds(2);
// Far more than a job's buffers and a driver need. A worker's own limit may be a million.
constexpr uint64_t kMaxOpenFiles = 4096;

absl::Status LowerLimit(pid_t id, decltype(RLIMIT_FSIZE) resource, uint64_t maximum) {
  rlimit limit{};
  if (prlimit(id, resource, nullptr, &limit) != 0) return SystemError("cannot limit an executor");
  limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_max, maximum);
  if (prlimit(id, resource, &limit, nullptr) != 0) return SystemError("cannot limit an executor");
  return absl::OkStatus();
}

// One byte past the limit, so that a file which reaches RLIMIT_FSIZE is seen to exceed the limit.
// Linux applies it to the exempt files too, so it is at least their size.
uint64_t MaxFileBytes(const Limits& limits, std::span<const int> exempt) {
  uint64_t bytes = std::min<uint64_t>(limits.disk_bytes.value() + 1, INT64_MAX);
  for (const int file : exempt) {
    if (struct stat info{}; fstat(file, &info) == 0) {
      bytes = std::max<uint64_t>(bytes, info.st_size);
    }
  }
  return bytes;
}

absl::Duration ProcessorTime(pid_t id) {
  clockid_t clock = 0;
  timespec time{};
  if (clock_getcpuclockid(id, &clock) == 0) clock_gettime(clock, &time);
  return absl::DurationFromTimespec(time);
}

// Receives the seccomp listener that AcceptSupervision sends.
Fd ReceiveListener(Channel& channel) {
  std::array<char, 1> byte{};
  std::vector<Fd> files;
  if (!channel.ReceiveBytes(byte, After(kHandOverTimeout), &files).ok()) return {};
  if (!files.empty()) return std::move(files.front());
  static std::once_flag once;
  std::call_once(once, [] {
    Log("the sandbox has a gap: a kernel's processes are counted only after they have started; "
        "this needs Linux 5.7, and a container that leaves seccomp's notifications free");
  });
  return {};
}

}  // namespace

void AcceptSupervision() {
  if (struct stat info{}; fstat(kSupervisorSocket, &info) != 0 || !S_ISSOCK(info.st_mode)) return;
  Channel supervisor{Fd(kSupervisorSocket)};
  // The listener must be closed on return, or the process could approve its own system calls.
  const Fd listener = RequestNotifications();
  const std::array<int, 1> files = {listener.get()};
  const std::array<char, 1> byte{};
  supervisor.SendBytes(byte, After(kHandOverTimeout), std::span(files).first(listener ? 1 : 0))
      .IgnoreError();
}

absl::StatusOr<std::unique_ptr<Supervisor>> Supervisor::Start(Subject subject,
                                                              const Limits& limits) {
  ENCKE_TRY(LowerLimit(subject.id, RLIMIT_FSIZE, MaxFileBytes(limits, subject.exempt)));
  ENCKE_TRY(LowerLimit(subject.id, RLIMIT_NOFILE, kMaxOpenFiles));
  ENCKE_ASSIGN(auto kill_switch, KillGroupOnClose(subject.id));
  Fd ended = WatchExit(subject.id);
  Fd stop(eventfd(0, EFD_CLOEXEC));
  if (!ended || !stop) return SystemError("cannot supervise an executor");
  return std::make_unique<Supervisor>(std::move(subject), limits, std::move(ended), std::move(stop),
                                      std::move(kill_switch));
}

Supervisor::Supervisor(Subject subject, const Limits& limits, Fd ended, Fd stop,
                       std::array<Fd, 2> kill_switch)
    : group_(subject.id),
      limits_(limits),
      channel_(std::move(subject.channel)),
      ended_(std::move(ended)),
      stop_(std::move(stop)),
      kill_switch_(std::move(kill_switch)),
      disk_(subject.id, std::move(subject.folders), limits, subject.exempt),
      thread_([this] { Run(); }) {}

Supervisor::~Supervisor() { eventfd_write(stop_.get(), 1); }

void Supervisor::ExemptJobFiles(std::span<const int> files) {
  const std::lock_guard lock(mutex_);
  disk_.ExemptJobFiles(files);
}

Supervisor::JobOutcome Supervisor::EndJob() {
  const std::lock_guard lock(mutex_);
  if (breach_.ok()) EnforceDisk(disk_.EndJob());
  return {breach_, disk_.has_children() || disk_.has_unmeasured() || disk_.needs_trimming()};
}

void Supervisor::Run() {
  Fd listener;
  // The last entry is the channel until the listener has arrived on it, and then the listener.
  std::array<pollfd, 3> fds = {
      {{stop_.get(), POLLIN, 0}, {ended_.get(), POLLIN, 0}, {channel_.fd(), POLLIN, 0}}};
  pollfd& calls = fds[2];
  absl::Time next_poll = After(kBusyPollInterval);
  while (true) {
    const timespec left = absl::ToTimespec(std::max(next_poll - Now(), absl::ZeroDuration()));
    if (ppoll(fds.data(), fds.size(), &left, nullptr) < 0) continue;
    if (fds[0].revents != 0 || fds[1].revents != 0) break;
    if (calls.revents != 0 && !listener) {
      listener = ReceiveListener(channel_);
      calls.fd = listener.get();
      continue;
    }
    const std::lock_guard lock(mutex_);
    if ((calls.revents & POLLIN) != 0) {
      HandleNotification(listener);
      next_poll = std::min(next_poll, After(kBusyPollInterval));
    } else if ((calls.revents & POLLHUP) != 0) {
      break;
    }
    if (breach_.ok() && Now() >= next_poll) {
      next_poll = After(Poll(calls.fd < 0) ? kBusyPollInterval : kIdlePollInterval);
    }
    if (!breach_.ok()) break;
  }
  // A surviving child would keep the executor's socket open, and the job would run to its timeout.
  kill(-group_, SIGKILL);
}

void Supervisor::HandleNotification(const Fd& listener) {
  using enum Notification::Kind;
  const std::optional<Notification> call = ReceiveNotification(listener);
  if (!call || !breach_.ok()) return;
  const bool starts_task = call->kind == kThread || call->kind == kProcess;
  if (starts_task && ++tasks_ > limits_.tasks.value()) EnforceTasks(1);
  if (breach_.ok() && call->kind != kThread) {
    EnforceDisk(call->kind == kResize ? disk_.Resize(call->bytes) : disk_.Reserve(call->bytes));
  }
  if (breach_.ok()) ContinueCall(listener, *call);
}

bool Supervisor::Poll(bool lacks_listener) {
  const absl::Duration time = ProcessorTime(group_);
  const bool runs = std::exchange(processor_time_, time) != time || disk_.has_children();
  if (runs) last_ran_ = Now();
  if (runs && lacks_listener) {
    EnforceTasks(0);
    if (breach_.ok()) EnforceDisk(disk_.Reserve(0));
  }
  if (breach_.ok() && last_ran_ > disk_.measured_at()) EnforceDisk(disk_.Poll());
  return runs;
}

void Supervisor::EnforceTasks(uint64_t starting) {
  tasks_ = CountTasks(group_) + starting;
  if (tasks_ <= limits_.tasks.value()) return;
  kill(-group_, SIGKILL);
  breach_ = absl::ResourceExhaustedError(
      absl::StrCat("the job starts more processes and threads than ", limits_.tasks.Describe(),
                   ", so it was stopped; start fewer, or raise that with the worker's --limit"));
}

void Supervisor::EnforceDisk(const absl::Status& status) {
  if (status.ok()) return;
  kill(-group_, SIGKILL);
  breach_ = status;
  // Wait for the exit, or a call that was already allowed could create its file after the cleanup.
  AwaitFd(ended_.get(), POLLIN, After(kExitTimeout)).IgnoreError();
  EmptyFolders(disk_.folders());
}

}  // namespace encke::sandbox
