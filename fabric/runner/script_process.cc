#include "fabric/runner/script_process.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

#include "base/clock.h"
#include "base/process.h"
#include "base/status.h"

namespace encke::fabric {
namespace {

constexpr uint64_t kCurrentCallBytes = 16 * kKiB;
constexpr uint64_t kLogBytes = 64 * kKiB;
// A driver may hold a killed process for as long as packets are stuck, so the wait is limited.
constexpr absl::Duration kKillTimeout = absl::Seconds(10);

}  // namespace

void SupervisorClient::Report(const Outcome& part) {
  Message message;
  *message.mutable_outcome() = part;
  channel_.Send(message, After(kMessageTimeout)).IgnoreError();
}

void SupervisorClient::End(const Outcome& outcome) {
  Report(outcome);
  Message end;
  end.set_ended(true);
  channel_.Send(end, After(kMessageTimeout)).IgnoreError();
}

void SupervisorClient::SetCurrentCall(const Failure* call) {
  uint32_t length = 0;
  const std::span<char> space = current_call_.subspan(sizeof length);
  if (call != nullptr) {
    Failure cut;
    if (call->ByteSizeLong() > space.size()) {
      cut = *call;
      cut.mutable_arguments()->resize(space.size() / 2);
      call = &cut;
    }
    if (call->SerializeToArray(space.data(), static_cast<int>(space.size()))) {
      length = call->GetCachedSize();
    }
  }
  std::memcpy(current_call_.data(), &length, sizeof length);
}

absl::StatusOr<Message> SupervisorClient::Receive(absl::Time deadline) {
  Message message;
  ENCKE_TRY(channel_.Receive(message, deadline));
  if (!message.label().empty()) peer_messages_.push_back(message);
  peer_ended_ |= message.ended();
  return message;
}

absl::StatusOr<std::string> SupervisorClient::Rendezvous(const std::string& label,
                                                         const std::string& value) {
  Message own;
  own.set_label(label);
  own.set_value(value);
  ENCKE_TRY(channel_.Send(own, After(kMessageTimeout)));
  // The margin lets the supervisor's deadline for the case expire first.
  const absl::Time deadline = After(timeout_ + kMessageTimeout);
  while (peer_messages_.empty() && !peer_ended_) ENCKE_TRY(Receive(deadline).status());
  if (peer_messages_.empty()) return absl::AbortedError("the peer has ended without coming here");
  const Message other = std::move(peer_messages_.front());
  peer_messages_.pop_front();
  if (other.label() == label) return other.value();
  return absl::AbortedError("the peer is at " + other.label());
}

std::string SupervisorClient::NextLine() {
  while (true) {
    const absl::StatusOr<Message> message = Receive(absl::InfiniteFuture());
    if (!message.ok()) _exit(0);
    if (!message->line().empty()) return message->line();
  }
}

absl::StatusOr<std::unique_ptr<ScriptProcess>> ScriptProcess::Start(
    const std::function<void(SupervisorClient&)>& body, absl::Duration timeout, bool keep_log) {
  ENCKE_ASSIGN(auto ends, Channel::Pair());
  ENCKE_ASSIGN(const Fd call_file, CreateMemoryFile("encke-note", kCurrentCallBytes));
  ENCKE_ASSIGN(Mapping current_call, Mapping::Create(call_file.get(), kCurrentCallBytes));
  // The file's size is sealed, so a provider that floods the log only loses the excess.
  ENCKE_ASSIGN(Fd log, CreateMemoryFile("encke-log", kLogBytes));
  std::unique_ptr<ScriptProcess> process(
      new ScriptProcess(std::move(ends.first), std::move(current_call), std::move(log)));
  std::fflush(nullptr);
  process->pid_ = fork();
  if (process->pid_ < 0) return SystemError("cannot start a process for the script");
  if (process->pid_ == 0) {
    DieWithParent();
    // A terminal sends these signals to both processes, and the supervisor decides what to do.
    for (const int number : {SIGINT, SIGTERM}) std::signal(number, SIG_IGN);
    close(process->channel_.fd());
    // A provider's thread may call exit, which must not destroy statics that the script's thread
    // still uses. Statics created later would be destroyed before this handler runs, so they leak.
    on_exit([](int status, void*) { _exit(status); }, nullptr);
    if (keep_log) {
      for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(process->log_.get(), stream);
    }
    std::setvbuf(stdout, nullptr, _IONBF, 0);
    SupervisorClient host(Channel(std::move(ends.second)), process->current_call_.bytes(), timeout);
    body(host);
    while (true) host.NextLine();
  }
  process->ended_ = WatchExit(process->pid_);
  if (!process->ended_) return SystemError("cannot watch a child process");
  return process;
}

ScriptProcess::~ScriptProcess() { Kill(); }

std::optional<siginfo_t> ScriptProcess::Kill() {
  if (pid_ <= 0) return std::nullopt;
  const pid_t pid = std::exchange(pid_, 0);
  kill(pid, SIGKILL);
  siginfo_t info{};
  if (!AwaitFd(ended_.get(), POLLIN, After(kKillTimeout)).ok() ||
      waitid(P_PID, pid, &info, WEXITED) != 0) {
    return std::nullopt;
  }
  return info;
}

Failure ScriptProcess::LastCall(const std::string& actual) const {
  uint32_t length = 0;
  std::memcpy(&length, current_call_.bytes().data(), sizeof length);
  Failure failure;
  if (length > kCurrentCallBytes - sizeof length ||
      !failure.ParseFromArray(current_call_.bytes().data() + sizeof length,
                              static_cast<int>(length))) {
    failure.Clear();
  }
  failure.set_expected(failure.call().empty() ? "the end of the script" : "a return");
  failure.set_actual(actual);
  return failure;
}

// A process's exit status is fixed before its descriptors close, so the kill does not change it.
Failure ScriptProcess::DescribeExit() {
  const std::optional<siginfo_t> end = Kill();
  if (!end) return LastCall("the death of its process");
  if (end->si_code == CLD_EXITED) return LastCall(absl::StrCat("exit ", end->si_status));
  const char* name = sigabbrev_np(end->si_status);
  Failure failure = LastCall(name != nullptr ? absl::StrCat("SIG", name) : "a signal");
  failure.set_detail("its process " + Exit{.signal = end->si_status}.Describe());
  return failure;
}

Failure ScriptProcess::Stop(const std::string& what) {
  Kill();
  return LastCall(what);
}

std::string ScriptProcess::Log() const {
  std::string text(std::max<off_t>(lseek(log_.get(), 0, SEEK_CUR), 0), '\0');
  return ReadAt(log_.get(), 0, text).ok() ? text : "";
}

}  // namespace encke::fabric
