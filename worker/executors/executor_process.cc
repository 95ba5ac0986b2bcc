#include "worker/executors/executor_process.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/disk.h"
#include "base/mapping.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/failure.h"
#include "sandbox/resources.h"

namespace encke::worker {
namespace {

// The capture files cannot grow, so a kernel that prints without end costs only this much. They are
// larger than the text that is kept, since a write that does not fit fails as a whole.
constexpr uint64_t kCaptureBytes = 32 * kMiB;
constexpr Limit kErrorBytes("on errors", Limit::Unit::kBytes, 64 * kKiB);
constexpr absl::Duration kTellTimeout = absl::Seconds(10);
constexpr absl::Duration kSpillTimeout = absl::Minutes(2);
// Preparing, started and done. Accepting more would let an executor postpone its timeout for ever.
constexpr int kMaxProgressFrames = 3;

// What the executor has written since the last call. The two processes share the file's offset.
std::string TakeCaptured(const Fd& file, const Limit& limit) {
  const uint64_t capacity = limit.value();
  const off_t size = lseek(file.get(), 0, SEEK_CUR);
  if (size <= 0) return "";
  lseek(file.get(), 0, SEEK_SET);
  std::string text(std::min<uint64_t>(size, capacity), '\0');
  if (!ReadAt(file.get(), 0, text).ok()) return "";
  if (std::cmp_greater(size, capacity)) {
    absl::StrAppend(&text, "\n[cut off at ", limit.Describe(), "]\n");
    fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, size);
  }
  return ValidUtf8(text);
}

}  // namespace

absl::StatusOr<Process> ExecutorLauncher::Start(std::vector<std::string> arguments,
                                                const std::filesystem::path& folder,
                                                std::map<int, int> descriptors) const {
  Command command{HelperProgram(program), std::move(arguments), environment,
                  std::move(descriptors)};
  command.is_helper = true;
  // Hide the worker's token, even with no sandbox.
  command.environment["ENCKE_TOKEN"] = "";
  ENCKE_TRY(confinement->Apply(runtime, folder, command));
  return Process::Start(command);
}

absl::StatusOr<std::unique_ptr<ExecutorProcess>> ExecutorProcess::Start(
    const ExecutorLauncher& launcher, const std::filesystem::path& cache) {
  ENCKE_ASSIGN(auto pair, Channel::Pair());
  ENCKE_ASSIGN(Fd output, CreateMemoryFile("encke-stdout", kCaptureBytes));
  ENCKE_ASSIGN(Fd errors, CreateMemoryFile("encke-stderr", kCaptureBytes));
  ENCKE_ASSIGN(auto supervision, Channel::Pair());
  const Confinement& confinement = *launcher.confinement;
  const Limits& limits = confinement.limits();
  std::map<int, int> descriptors = {{1, output.get()}, {2, errors.get()}, {3, pair.second.get()}};
  ENCKE_ASSIGN(sandbox::Folders folders, MakeWritableFolders(cache));
  std::vector<std::filesystem::path> written = folders.roots;
  if (std::error_code error; !confinement.enabled()) {
    written.push_back(std::filesystem::temp_directory_path(error));
  } else {
    sandbox::TrimFolders(folders, {limits.disk_bytes.value(), limits.disk_files.value()});
    descriptors[sandbox::kSupervisorSocket] = supervision.second.get();
  }
  ENCKE_ASSIGN(Process process, launcher.Start({"serve", launcher.device_key, cache}, cache,
                                               std::move(descriptors)));
  std::unique_ptr<sandbox::Supervisor> supervisor;
  if (confinement.enabled()) {
    const std::array captures = {output.get(), errors.get()};
    ENCKE_ASSIGN(supervisor, sandbox::Supervisor::Start({process.id(), std::move(supervision.first),
                                                         std::move(folders), captures},
                                                        limits));
  }
  return std::make_unique<ExecutorProcess>(std::move(process), std::move(pair.first),
                                           std::move(output), std::move(errors), limits,
                                           std::move(supervisor), std::move(written));
}

Execution ExecutorProcess::Execute(Task& task, const Job& job) {
  Execution execution;
  Stage stage = Stage::kUnsent;
  absl::StatusOr<internal::Progress> last = Exchange(task, job, job.memory_files, stage);
  if (last.ok() && last->need_program()) {
    execution.was_cold = true;
    std::optional<int> binary;
    for (const std::string& kernel : job.message.kernels()) {
      absl::StatusOr<v1::Program> program = job.program(kernel, binary);
      if (!program.ok()) {
        *execution.done.mutable_failure() = schema::MakeFailure(
            v1::Failure::TRANSFER,
            absl::StrCat("the worker could not fetch the kernel: ", program.status().message()));
        return execution;
      }
      *job.message.add_programs() = *std::move(program);
    }
    std::vector<int> files(job.memory_files.begin(), job.memory_files.end());
    if (binary) files.push_back(*binary);
    last = Exchange(task, job, files, stage);
    job.message.clear_programs();
  }
  if (last.ok() && !last->has_done()) last = absl::InternalError("it broke the protocol");
  const auto outcome = supervisor_ ? supervisor_->EndJob() : sandbox::Supervisor::JobOutcome{};
  // If this job was never sent, the breach comes from something that an earlier job left running.
  if (!outcome.breach.ok() && (stage != Stage::kUnsent || !used_)) {
    *execution.done.mutable_failure() =
        schema::MakeFailure(v1::Failure::LAUNCH, std::string(outcome.breach.message()));
  } else if (last.ok()) {
    execution.done = std::move(*last->mutable_done());
  } else {
    if (stage == Stage::kRunning) execution.unfinished_seconds = SecondsSince(stage_began_);
    *execution.done.mutable_failure() = ClassifyFailure(last.status(), stage, job);
    execution.was_dead = used_ && stage == Stage::kUnsent && absl::IsUnavailable(last.status());
  }
  execution.printed = TakeCaptured(output_, limits_.printf_bytes);
  std::string errors = TakeCaptured(errors_, kErrorBytes);
  if (execution.done.has_failure() && execution.done.failure().log().empty()) {
    execution.done.mutable_failure()->set_log(std::move(errors));
  }
  const v1::Failure::Kind kind = execution.done.failure().kind();
  holds_too_much_ = outcome.needs_replacing;
  is_broken_ = !last.ok() || !outcome.breach.ok() || task.recalled() ||
               kind == v1::Failure::CRASH || kind == v1::Failure::DEVICE;
  if (execution.done.has_failure() && !task.recalled())
    BlameFullDisk(stage, *execution.done.mutable_failure());
  used_ = true;
  keeps_buffers_ = execution.done.resident_bytes() > 0;
  holds_memory_ = keeps_buffers_ || execution.done.spare_bytes() > 0;
  return execution;
}

void ExecutorProcess::BlameFullDisk(Stage stage, v1::Failure& failure) const {
  const v1::Failure::Kind kind = failure.kind();
  if (kind != v1::Failure::BUILD && kind != v1::Failure::DEVICE &&
      (kind != v1::Failure::CRASH || stage == Stage::kRunning)) {
    return;
  }
  absl::Status room;
  for (const std::filesystem::path& folder : folders_) room.Update(ProbeDiskRoom(folder));
  // The compiler may have removed the files with which it filled the disk.
  if (room.ok() && (MentionsFullDisk(failure.message()) || MentionsFullDisk(failure.log()))) {
    room = DiskIsFull(folders_.front());
  }
  if (room.ok()) return;
  std::string log = std::move(*failure.mutable_log());
  failure = schema::MakeDiskFailure(std::string(room.message()));
  failure.set_log(std::move(log));
}

void ExecutorProcess::Tell(const internal::Execute& message) {
  is_broken_ = is_broken_ || !channel_.Send(message, After(kTellTimeout)).ok();
}

void ExecutorProcess::Forget(const std::vector<std::string>& names) {
  if (!keeps_buffers_) return;
  internal::Execute message;
  message.mutable_forget()->Add(names.begin(), names.end());
  Tell(message);
}

bool ExecutorProcess::Spill() {
  if (is_broken_) return false;
  internal::Execute message;
  message.set_forget_all(true);
  message.set_spill(true);
  message.mutable_commands();
  Task task;
  return !Execute(task, {.message = message, .timeout = kSpillTimeout}).done.has_failure();
}

absl::StatusOr<internal::Progress> ExecutorProcess::Exchange(Task& task, const Job& job,
                                                             std::span<const int> files,
                                                             Stage& stage) {
  // Interrupt the channel too, since a process that is stuck in a driver may be slow to die.
  const auto on_recall = task.OnRecall([this] {
    process_.Signal(SIGKILL);
    channel_.Interrupt();
  });
  stage = Stage::kUnsent;
  const absl::Duration preparation =
      job.preparation_timeout.value_or(limits_.build_time.duration());
  if (supervisor_) supervisor_->ExemptJobFiles(files);
  ENCKE_TRY(channel_.Send(job.message, After(preparation), files));
  // An executor that has the kernel built starts it without sending any progress message.
  stage = used_ && job.message.programs().empty() ? Stage::kRunning : Stage::kPreparing;
  for (int count = 0; count < kMaxProgressFrames; ++count) {
    stage_began_ = Now();
    internal::Progress progress;
    ENCKE_TRY(
        channel_.Receive(progress, After(stage == Stage::kRunning ? job.timeout : preparation)));
    if (!progress.preparing() && !progress.started()) return progress;
    stage = progress.started() ? Stage::kRunning : Stage::kPreparing;
  }
  return absl::InternalError("it broke the protocol");
}

v1::Failure ExecutorProcess::ClassifyFailure(const absl::Status& status, Stage stage,
                                             const Job& job) const {
  using schema::MakeFailure;
  if (absl::IsDeadlineExceeded(status)) {
    const auto format = [](absl::Duration d) { return FormatSeconds(absl::ToDoubleSeconds(d)); };
    process_.Signal(SIGKILL);
    if (stage != Stage::kRunning) {
      const std::string limit = job.preparation_timeout ? format(*job.preparation_timeout)
                                                        : limits_.build_time.Describe();
      return MakeFailure(v1::Failure::BUILD, "the kernel was not ready to run after " + limit);
    }
    return MakeFailure(v1::Failure::TIMEOUT, "the kernel ran past its --timeout of " +
                                                 format(job.timeout) + " and was stopped");
  }
  const absl::StatusOr<Exit> exit = process_.Wait(After(absl::Seconds(5)));
  if (stage != Stage::kRunning && exit.ok() && exit->code == sandbox::kOutOfMemory) {
    return MakeFailure(v1::Failure::BUILD,
                       "the compiler needs more than " + limits_.build_memory.Describe());
  }
  const std::string how =
      exit.ok() ? exit->Describe() : absl::StrCat("stopped answering (", status.message(), ")");
  if (stage != Stage::kRunning) {
    return MakeFailure(v1::Failure::CRASH,
                       "the runtime crashed before the kernel started: its executor " + how);
  }
  const int signal = exit.ok() ? exit->signal.value_or(0) : 0;
  const char* hint = signal == SIGSEGV || signal == SIGBUS
                         ? "; look for an index outside a buffer"
                         : (signal == SIGKILL ? "; the host may be out of memory" : "");
  return MakeFailure(v1::Failure::CRASH,
                     absl::StrCat("the kernel crashed: its executor ", how, hint));
}

}  // namespace encke::worker
