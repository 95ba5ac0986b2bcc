#include "fabric/runner/script_process.h"

#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

#include "base/clock.h"
#include "base/process.h"
#include "base/status.h"

namespace encke::fabric {
namespace {

constexpr uint64_t kNoteBytes = 16 * kKiB;
constexpr uint64_t kLogBytes = 64 * kKiB;
// A driver may hold a killed process for as long as packets are stuck. The run then goes on.
constexpr absl::Duration kDeadNodeTimeout = absl::Seconds(10);

}  // namespace

void SubjectSide::Tell(const Outcome& part) {
  Message message;
  *message.mutable_outcome() = part;
  channel_.Send(message, After(kMessageTimeout)).IgnoreError();
}

void SubjectSide::End(const Outcome& outcome) {
  Tell(outcome);
  Message end;
  end.set_ended(true);
  channel_.Send(end, After(kMessageTimeout)).IgnoreError();
}

void SubjectSide::Note(const Failure* call) {
  uint32_t length = 0;
  const std::span<char> room = note_.subspan(sizeof length);
  if (call != nullptr) {
    Failure cut;
    if (call->ByteSizeLong() > room.size()) {
      cut = *call;
      cut.mutable_arguments()->resize(room.size() / 2);
      call = &cut;
    }
    if (call->SerializeToArray(room.data(), static_cast<int>(room.size()))) {
      length = call->GetCachedSize();
    }
  }
  std::memcpy(note_.data(), &length, sizeof length);
}

absl::StatusOr<Message> SubjectSide::Receive(absl::Time deadline) {
  Message message;
  ENCKE_TRY(channel_.Receive(message, deadline));
  if (!message.label().empty()) early_.push_back(message);
  peer_ended_ |= message.ended();
  return message;
}

absl::StatusOr<std::string> SubjectSide::AddDevice(const std::string& label,
                                                   const std::string& value) {
  Message own;
  own.set_label(label);
  own.set_value(value);
  ENCKE_TRY(channel_.Send(own, After(kMessageTimeout)));
  // The supervisor's deadline for the case comes first.
  const absl::Time deadline = After(timeout_ + kMessageTimeout);
  while (early_.empty() && !peer_ended_) ENCKE_TRY(Receive(deadline).status());
  if (early_.empty()) return absl::AbortedError("the peer has ended without coming here");
  const Message other = std::move(early_.front());
  early_.pop_front();
  if (other.label() == label) return other.value();
  return absl::AbortedError("the peer is at " + other.label());
}

std::string SubjectSide::NextLine() {
  while (true) {
    const absl::StatusOr<Message> message = Receive(absl::InfiniteFuture());
    if (!message.ok()) _exit(0);
    if (!message->line().empty()) return message->line();
  }
}

absl::StatusOr<std::unique_ptr<Subject>> Subject::Start(
    const std::function<void(SubjectSide&)>& body, absl::Duration timeout, bool keep_log) {
  ENCKE_ASSIGN(auto ends, Channel::Pair());
  ENCKE_ASSIGN(const Fd note_file, CreateMemoryFile("encke-note", kNoteBytes));
  ENCKE_ASSIGN(Mapping note, Mapping::Create(note_file.get(), kNoteBytes));
  // Its size is sealed, so a provider that floods it only loses the rest.
  ENCKE_ASSIGN(Fd log, CreateMemoryFile("encke-log", kLogBytes));
  std::unique_ptr<Subject> subject(
      new Subject(std::move(ends.first), std::move(note), std::move(log)));
  std::fflush(nullptr);
  subject->pid_ = fork();
  if (subject->pid_ < 0) return SystemError("cannot start a process for the script");
  if (subject->pid_ == 0) {
    DieWithParent();
    // A terminal sends these to both, and the supervisor decides.
    for (const int number : {SIGINT, SIGTERM}) std::signal(number, SIG_IGN);
    close(subject->channel_.fd());
    // A provider's thread may call exit, and must not destroy what the script's thread still uses.
    // For the same reason, tables that are made later than this are never destroyed.
    on_exit([](int status, void*) { _exit(status); }, nullptr);
    if (keep_log) {
      for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(subject->log_.get(), stream);
    }
    std::setvbuf(stdout, nullptr, _IONBF, 0);
    SubjectSide side(Channel(std::move(ends.second)), subject->note_.bytes(), timeout);
    body(side);
    while (true) side.NextLine();
  }
  subject->handle_ = Fd(static_cast<int>(syscall(SYS_pidfd_open, subject->pid_, 0)));
  if (!subject->handle_) return SystemError("cannot watch a child process (needs Linux 5.3)");
  return subject;
}

Subject::~Subject() { Kill(); }

std::optional<siginfo_t> Subject::Kill() {
  if (pid_ <= 0) return std::nullopt;
  const pid_t pid = std::exchange(pid_, 0);
  kill(pid, SIGKILL);
  siginfo_t info{};
  if (!AwaitFd(handle_.get(), POLLIN, After(kDeadNodeTimeout)).ok() ||
      waitid(P_PID, pid, &info, WEXITED) != 0) {
    return std::nullopt;
  }
  return info;
}

Failure Subject::LastCall(const std::string& actual) const {
  uint32_t length = 0;
  std::memcpy(&length, note_.bytes().data(), sizeof length);
  Failure failure;
  if (length > kNoteBytes - sizeof length ||
      !failure.ParseFromArray(note_.bytes().data() + sizeof length, static_cast<int>(length))) {
    failure.Clear();
  }
  failure.set_expected(failure.call().empty() ? "the end of the script" : "a return");
  failure.set_actual(actual);
  return failure;
}

// The cause of death is fixed before descriptors close, so the kill does not change it.
Failure Subject::Obituary() {
  const std::optional<siginfo_t> end = Kill();
  if (!end) return LastCall("the death of its process");
  if (end->si_code == CLD_EXITED) return LastCall(absl::StrCat("exit ", end->si_status));
  const char* name = sigabbrev_np(end->si_status);
  Failure failure = LastCall(name != nullptr ? absl::StrCat("SIG", name) : "a signal");
  failure.set_detail("its process " + Exit{.signal = end->si_status}.Describe());
  return failure;
}

Failure Subject::Stop(const std::string& what) {
  Kill();
  return LastCall(what);
}

std::string Subject::Log() const {
  std::string text(std::max<off_t>(lseek(log_.get(), 0, SEEK_CUR), 0), '\0');
  return ReadAt(log_.get(), 0, text).ok() ? text : "";
}

}  // namespace encke::fabric
