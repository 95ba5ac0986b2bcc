#include "worker/contexts/context_executor.h"

#include <atomic>
#include <numeric>

#include "proto/failure.h"
#include "proto/names.h"
#include "proto/runtimes.h"
#include "worker/contexts/slicer.h"

namespace encke::worker {
namespace {

// Giving way costs a replay, and on an FPGA a reconfiguration, so it must not happen often.
constexpr absl::Duration kLeastHold = absl::Seconds(20);

v1::Failure ReservationEnded() {
  return schema::MakeFailure(v1::Failure::RECALLED, "the reservation has ended");
}

}  // namespace

ContextExecutor::ContextExecutor(const DeviceServices& services, DeviceQueue& queue,
                                 const FoundDevice& found, std::shared_ptr<Task> task,
                                 UsageMeter& meter)
    : services_(services),
      queue_(queue),
      found_(found),
      task_(std::move(task)),
      reservation_(std::get<v1::ReservationAssignment>(task_->assignment)),
      meter_(meter) {}

std::optional<v1::Failure> ContextExecutor::Start() {
  if (schema::RuntimeFor(found_.device, reservation_.api()) == nullptr) {
    return schema::MakeFailure(v1::Failure::DEVICE,
                               "the device no longer has " + schema::Name(reservation_.api()));
  }
  {
    const std::lock_guard lock(mutex_);
    const auto started = [this]() -> absl::StatusOr<ExecutorProcess*> {
      ENCKE_ASSIGN(wanted_file_, CreateMemoryFile("encke-turn", 1));
      ENCKE_ASSIGN(Mapping flag, Mapping::Create(wanted_file_.get(), 1));
      wanted_.emplace(std::move(flag));
      if (schema::ServesOneProcess(found_.device)) {
        held_turn_ = AwaitTurn();
        if (!held_turn_) return absl::CancelledError("");
        held_since_ = Now();
        queue_.StopExecutors();
      }
      return executors_.Acquire({reservation_.api(), reservation_.user()});
    }();
    if (task_->recalled()) return ReservationEnded();
    if (!started.ok()) {
      return schema::MakeFailure(v1::Failure::DEVICE, std::string(started.status().message()));
    }
    executor_ = *started;
  }
  internal::Execute nothing;
  nothing.mutable_commands();
  Execution execution = Execute(nothing, {});
  return execution.done.has_failure() ? std::optional(Diagnose(execution)) : std::nullopt;
}

DeviceTurns::Turn ContextExecutor::AwaitTurn() {
  const std::atomic_ref wanted(wanted_->bytes()[0]);
  wanted = 0;
  return queue_.shared().turns.Acquire(reservation_.user(), task_->recall().get_token(),
                                       [wanted] { wanted = 1; });
}

bool ContextExecutor::MustGiveWay() const {
  return holds_device() && Now() > held_since_ + kLeastHold &&
         std::atomic_ref(wanted_->bytes()[0]).load() != 0;
}

Execution ContextExecutor::Execute(internal::Execute& message, std::span<const int> files) {
  const auto fetch_program = [&](const std::string& kernel, std::optional<int>& file) {
    return programs_.Fetch(task_, kernel, *schema::RuntimeFor(found_.device, reservation_.api()),
                           file);
  };
  const std::lock_guard lock(mutex_);
  Execution execution;
  if (executor_->is_broken()) {
    execution.was_dead = true;
    *execution.done.mutable_failure() =
        schema::MakeFailure(v1::Failure::CRASH, "its executor had to be stopped");
    return execution;
  }
  // Opening the device and building are limited by the operator, not by the client.
  const bool runs = !message.commands().commands().empty();
  execution = executor_->Execute(
      *task_, {.message = message,
               .memory_files = files,
               .timeout = runs ? absl::Seconds(reservation_.timeout_seconds()) : absl::Minutes(10),
               .program = fetch_program});
  resident_.set_bytes(execution.done.resident_bytes());
  return execution;
}

// Compiling is the host's work, so it is done before the turn on the device.
std::optional<v1::Failure> ContextExecutor::Build(const std::string& kernel) {
  const absl::StatusOr<v1::Kernel> found = services_.context.FetchKernel(task_, kernel);
  if (!found.ok()) {
    return schema::MakeFailure(
        v1::Failure::TRANSFER,
        absl::StrCat("the worker could not fetch the kernel: ", found.status().message()));
  }
  internal::Execute build;
  build.add_kernels(kernel);
  build.mutable_commands();
  Execution execution = Execute(build, {});
  if (execution.done.has_failure()) return Diagnose(execution);
  meter_.AddKernel(kernel, found->reading());
  return std::nullopt;
}

v1::Completion ContextExecutor::Run(internal::Execute& slice, std::span<const int> files,
                                    uint64_t needed_bytes) {
  const int count = slice.commands().commands_size();
  v1::Completion completion;
  for (const std::string& kernel : slice.kernels()) {
    std::optional<v1::Failure> failure = meter_.Knows(kernel) ? std::nullopt : Build(kernel);
    if (!failure) continue;
    *completion.mutable_failure() = *std::move(failure);
    completion.set_suspects(count);
    return completion;
  }
  completion = RunTurn(slice, {files.begin(), files.end()}, needed_bytes);
  while (!completion.has_failure() && std::cmp_less(completion.commands(), count)) {
    internal::Execute rest = slice;
    auto& commands = *rest.mutable_commands()->mutable_commands();
    const int ended = static_cast<int>(completion.commands());
    const size_t used_files = std::transform_reduce(commands.begin(), commands.begin() + ended,
                                                    size_t{0}, std::plus(), FilesOf);
    commands.DeleteSubrange(0, ended);
    v1::Completion more = RunTurn(
        rest, {files.begin() + static_cast<ptrdiff_t>(used_files), files.end()}, needed_bytes);
    more.set_commands(ended + more.commands());
    more.set_printed(completion.printed() + more.printed());
    completion.MergeFrom(more);
  }
  return completion;
}

v1::Completion ContextExecutor::RunTurn(internal::Execute& slice, std::vector<int> files,
                                        uint64_t needed_bytes) {
  const int count = slice.commands().commands_size();
  v1::Completion completion;
  const bool may_yield = slice.launches_ahead() > 0;
  if (may_yield) files.insert(files.begin(), wanted_file_.get());
  const absl::Time asked = Now();
  const DeviceTurns::Turn turn = holds_device() ? nullptr : AwaitTurn();
  if (!turn && !holds_device()) {
    *completion.mutable_failure() = ReservationEnded();
    return completion;
  }
  const absl::Time began = Now();
  resident_.MakeRoom(needed_bytes, found_.device.memory_bytes());
  Execution execution = Execute(slice, files);
  meter_.NoteTurn(asked, began);
  const bool counted = execution.done.has_completion();
  completion = std::move(*execution.done.mutable_completion());
  completion.clear_failure();
  completion.set_printed(std::move(execution.printed));
  const bool fits = std::cmp_less_equal(completion.commands(), count) &&
                    std::cmp_greater_equal(completion.commands(), may_yield ? 1 : count);
  if (!execution.done.has_failure() && !fits) {
    *execution.done.mutable_failure() =
        schema::MakeFailure(v1::Failure::CRASH, "its executor broke the protocol");
  }
  if (!execution.done.has_failure()) return completion;
  completion.set_commands(std::min<uint32_t>(completion.commands(), count));
  if (!execution.was_dead) completion.set_suspects(counted ? 1 : count);
  *completion.mutable_failure() = Diagnose(execution);
  return completion;
}

v1::Failure ContextExecutor::Diagnose(Execution& execution) {
  v1::Failure failure = std::move(*execution.done.mutable_failure());
  const std::lock_guard lock(mutex_);
  const bool died = executor_->is_broken();
  executors_.StopAll();
  executor_ = nullptr;
  resident_.set_bytes(0);
  // A killed kernel may have left the device in a bad state.
  if (died) queue_.MarkSuspect(reservation_.api());
  if (task_->recalled()) return ReservationEnded();
  if (execution.was_dead) {
    return schema::MakeFailure(v1::Failure::DEVICE, "its executor died while it was idle");
  }
  if (failure.kind() != v1::Failure::CRASH) return failure;
  if (const absl::Status probed = executors_.RunProbe(reservation_.api(), *task_); !probed.ok()) {
    failure.set_kind(v1::Failure::DEVICE);
    failure.set_message(absl::StrCat("the device is faulty: ", probed.message()));
  }
  return failure;
}

void ContextExecutor::Spill() {
  // If the mutex is held, the executor is compiling, and that may take minutes.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock && executor_ != nullptr && executor_->Spill()) resident_.set_bytes(0);
}

}  // namespace encke::worker
