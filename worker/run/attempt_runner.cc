#include "worker/run/attempt_runner.h"

#include "base/disk.h"
#include "base/saturating.h"
#include "base/status.h"
#include "proto/failure.h"
#include "proto/names.h"
#include "proto/runtimes.h"
#include "proto/tuning.h"
#include "worker/run/attempt_batch.h"

namespace encke::worker {
namespace {

v1::Report WithFailure(v1::Report report, v1::Failure::Kind kind, absl::string_view message) {
  report.clear_outputs();
  report.clear_products();
  *report.mutable_failure() = schema::MakeFailure(kind, std::string(message));
  return report;
}

// Rewrites the request as that of the chosen variant, whose launch becomes the call's only step.
void ApplyImplementation(v1::JobAssignment& assignment) {
  v1::Request& request = *assignment.mutable_request();
  const v1::Implementation& chosen = assignment.implementation();
  if (chosen.variant() > 0 && std::cmp_less_equal(chosen.variant(), request.variants_size())) {
    v1::Alternative& variant = *request.mutable_variants(static_cast<int>(chosen.variant()) - 1);
    request.set_kernel(variant.kernel());
    request.set_kernel_name(absl::StrCat(request.kernel_name(), "/", variant.name()));
    request.set_api(variant.api());
    *request.mutable_call()->mutable_workload() = variant.call().workload();
    request.mutable_call()->add_steps()->Swap(variant.mutable_call());
  }
  if (chosen.has_tuned()) {
    const v1::Configuration& configuration = chosen.tuned().configuration();
    request.set_kernel(configuration.kernel());
    request.set_kernel_name(absl::StrCat(request.kernel_name(), "/", configuration.name()));
    schema::ApplyConfiguration(configuration, *request.mutable_call());
  }
  if (chosen.ported_to() != v1::API_UNSPECIFIED) request.set_api(chosen.ported_to());
}

// No user's name has a space.
ExecutorPool::Key ExecutorFor(const v1::Request& request, bool untrusted) {
  return {request.api(), untrusted ? request.user() + " trials" : request.user()};
}

Execution DeviceFault(const absl::Status& why) {
  Execution execution;
  *execution.done.mutable_failure() =
      MentionsFullDisk(why.message())
          ? schema::MakeDiskFailure(std::string(why.message()))
          : schema::MakeFailure(v1::Failure::DEVICE, std::string(why.message()));
  return execution;
}

}  // namespace

void AttemptRunner::Calibrate(Task& task) {
  // A user's folder is named by a digest, so it never has this name.
  calibration_ = services_.calibrator.Calibrate(found_, services_.caches / "calibration", task);
  if (!task.recalled()) services_.publisher.SetCalibration(found_.device, calibration_);
}

std::optional<v1::Report> AttemptRunner::Prepare(Attempt& attempt) {
  Task& task = *attempt.task;
  const v1::Request& request = task.job().request();
  const auto give_back = [&](const std::string& why) {
    return WithFailure(attempt.report, v1::Failure::RECALLED, why);
  };
  if (!attempt.buffers) {
    ApplyImplementation(task.job());
    *attempt.report.mutable_attempt() = task.job().attempt();
  }
  if (health_.quarantined()) return give_back("the device was quarantined");
  if (schema::RuntimeFor(found_.device, request.api()) == nullptr) {
    return give_back("the device no longer has " + schema::Name(request.api()));
  }
  if (attempt.buffers) return std::nullopt;
  if (!products_.Resolve(task.job(), attempt.report)) {
    return give_back("the job ahead of it did not make its input");
  }
  *attempt.message.mutable_kernels() = request.kernels();
  if (request.kernels().empty()) attempt.message.add_kernels(request.kernel());
  attempt.buffers =
      std::make_unique<JobBuffers>(services_.context, task, attempt.message, attempt.report);
  return std::nullopt;
}

std::optional<v1::Report> AttemptRunner::Gather(Attempt& attempt,
                                                InputGatherer::Preload preload) const {
  const Task& task = *attempt.task;
  JobBuffers& buffers = *attempt.buffers;
  std::optional<v1::Failure> failure;
  if (!buffers.empty()) {
    services_.prefetcher.NoteAttemptStarted(task.job_key);
    failure = buffers.Gather(std::move(preload));
    services_.prefetcher.End(task.job_key, attempt.report);
  }
  attempt.gathered_at = Now();
  v1::Times& times = *attempt.report.mutable_times();
  times.set_wait(absl::ToDoubleSeconds(buffers.reserved_at() - task.received));
  times.set_transfer(absl::ToDoubleSeconds(attempt.gathered_at - buffers.reserved_at()));
  if (!failure) return std::nullopt;
  return WithFailure(attempt.report, failure->kind(), failure->message());
}

std::optional<v1::Report> AttemptRunner::GatherToDevice(Attempt& attempt) {
  if (found_.device.kind() != v1::Device::GPU) return Gather(attempt);
  return Gather(attempt, std::bind_front(&AttemptRunner::Preload, this, std::ref(attempt)));
}

absl::StatusOr<v1::Arrival::DeviceCopy> AttemptRunner::Preload(Attempt& attempt, const Input& input,
                                                               const storage::Region& region,
                                                               const InputGatherer::Get& get) {
  const v1::Request& request = attempt.task->job().request();
  const bool is_large = region.bytes().size() >= InputPreloader::kMinBytes;
  // A device that others want is not kept idle for the length of a transfer.
  if (is_large && !attempt.turn) attempt.turn = shared_.turns.TryAcquire(request.user());
  if (!is_large || !attempt.turn) {
    ENCKE_TRY(get({}));
    return v1::Arrival::DEVICE_COPY_UNSPECIFIED;
  }
  const uint64_t wanted_bytes = SaturatingAdd(resident_.bytes(), region.bytes().size());
  resident_.MakeRoom(wanted_bytes, found_.device.memory_bytes());
  resident_.set_bytes(wanted_bytes);
  keeps_buffers_ = true;
  const InputPreloader::Job job{*attempt.task,
                                {request.api(), request.user()},
                                input.array(),
                                region,
                                attempt.buffers->NeedsHostCopy(input)};
  ENCKE_ASSIGN(const v1::Arrival::DeviceCopy copy, preloader_.Fetch(job, get));
  attempt.buffers->NoteOnDevice(input, /*only_there=*/copy == v1::Arrival::DIRECT);
  if (copy == v1::Arrival::OVERLAPPED) {
    attempt.report.set_uploaded_bytes(attempt.report.uploaded_bytes() + region.bytes().size());
  }
  return copy;
}

v1::Report AttemptRunner::Run(Attempt& attempt) {
  Task& task = *attempt.task;
  const v1::Request& request = task.job().request();
  v1::Report& report = attempt.report;
  v1::Times& times = *report.mutable_times();
  DeviceTurns::Turn turn = std::move(attempt.turn);
  if (!turn) turn = shared_.turns.Acquire(request.user(), task.recall().get_token());
  if (!turn) return report;
  times.set_wait(times.wait() + SecondsSince(attempt.gathered_at));
  if (task.job().has_trial()) {
    if (std::optional<v1::Report> ended = RunTrial(attempt)) return *std::move(ended);
  }
  const absl::Time start = Now();
  const std::vector<int> files = attempt.buffers->memory_files();
  Execution execution =
      ExecuteInTurn(attempt, {attempt.message, files, absl::Seconds(request.timeout_seconds())});
  internal::Done& done = execution.done;
  // The probe after a failure needs such a device to itself.
  if (!health_.suspect() || !schema::ServesOneProcess(found_.device)) turn.reset();
  report.set_printed(std::move(execution.printed));
  RecordRun(attempt, execution, SecondsSince(start));
  report.set_uploaded_bytes(report.uploaded_bytes() + done.uploaded_bytes());
  if (!done.tuned_local_size().empty()) report.set_tuned_local_size(done.tuned_local_size());
  if (task.recalled()) return report;

  if (done.has_failure()) {
    v1::Failure& failure = *report.mutable_failure() = done.failure();
    // A timeout would end the job, which its first configuration may yet finish.
    if (task.job().implementation().has_tuned() && failure.kind() == v1::Failure::TIMEOUT) {
      failure.set_kind(v1::Failure::CRASH);
    }
    // The executor could not free memory and try again, so the next attempt decides.
    if (attempt.buffers->any_only_on_device() &&
        (failure.kind() == v1::Failure::LAUNCH || failure.kind() == v1::Failure::TRANSFER)) {
      preloader_.SuspendDirect(failure.message());
      failure.set_kind(v1::Failure::TRANSFER);
    }
    if (task.job().implementation().ported_to() != v1::API_UNSPECIFIED) {
      failure.set_message(
          absl::StrCat("as a port to ", schema::Name(request.api()), ", ", failure.message()));
    }
    if (!health_.suspect() || schema::IsForLackOfDisk(failure)) return report;
    if (const absl::Status status = health_.Probe(task); !status.ok()) {
      failure.set_kind(v1::Failure::DEVICE);
      failure.set_message(absl::StrCat("the device is faulty: ", status.message()));
    }
    return report;
  }
  return Deliver(attempt, done);
}

std::optional<v1::Report> AttemptRunner::RunTrial(Attempt& attempt) {
  const v1::JobAssignment& job = attempt.task->job();
  TrialRunner runner(job, attempt.message, attempt.buffers->regions_by_position(),
                     services_.context.memory,
                     std::bind_front(&AttemptRunner::ExecuteInTurn, this, std::ref(attempt)));
  const v1::Trial::Outcome outcome = runner.Try();
  const ExecutorPool::Key untrusted = ExecutorFor(job.request(), /*untrusted=*/true);
  if (!outcome.dropped().empty()) executors_.Stop(untrusted);
  v1::Report& report = attempt.report;
  if (attempt.task->recalled()) return report;
  *report.mutable_trial() = outcome;
  if (!outcome.tuned_difference().empty())
    return WithFailure(report, v1::Failure::LAUNCH, outcome.tuned_difference());
  if (!job.request().tuning().trial_only()) return std::nullopt;
  if (const std::optional<Execution>& first = runner.reference()) {
    if (first->done.has_failure()) *report.mutable_failure() = first->done.failure();
    RecordRun(attempt, *first, first->done.build_seconds() + first->done.run_seconds());
  }
  if (report.has_failure() || outcome.inconclusive().empty()) return report;
  return WithFailure(report, v1::Failure::LAUNCH, outcome.inconclusive());
}

v1::Report AttemptRunner::Deliver(Attempt& attempt, internal::Done& done) {
  v1::Report& report = attempt.report;
  const absl::Time delivering = Now();
  const absl::Status status = attempt.buffers->Deliver(done);
  v1::Times& times = *report.mutable_times();
  times.set_transfer(times.transfer() + done.transfer_seconds() + SecondsSince(delivering));
  if (!status.ok()) return WithFailure(report, v1::Failure::TRANSFER, status.message());
  products_.Note(attempt.task->job().request(), report);
  return std::move(report);
}

bool AttemptRunner::MayBatch(const v1::JobAssignment& job) const {
  return job.request().kernel() == quiet_kernel_ && found_.device.kind() != v1::Device::FPGA &&
         IsBatchable(job);
}

bool AttemptRunner::RunTogether(std::span<const std::shared_ptr<Attempt>> attempts) {
  Attempt& first = *attempts.front();
  DeviceTurns::Turn turn =
      shared_.turns.Acquire(first.task->job().request().user(), first.task->recall().get_token());
  if (!turn) return false;
  const absl::Time start = Now();
  std::vector<internal::Execute*> messages;
  for (const auto& attempt : attempts) messages.push_back(&attempt->message);
  std::vector<Execution> each;
  {
    AttemptBatch batch(std::move(messages));
    each = batch.Split(ExecuteInTurn(first, {batch.message(), {}, kBatchTimeout}));
  }
  turn.reset();
  for (size_t i = 0; i < each.size(); ++i) {
    Attempt& attempt = *attempts[i];
    v1::Times& times = *attempt.report.mutable_times();
    times.set_wait(times.wait() + absl::ToDoubleSeconds(start - attempt.gathered_at));
    RecordRun(attempt, each[i], SecondsSince(start));
    attempt.report.set_uploaded_bytes(each[i].done.uploaded_bytes());
    attempt.report = Deliver(attempt, each[i].done);
  }
  return !each.empty();
}

Execution AttemptRunner::ExecuteInTurn(Attempt& attempt, const TrialRunner::Run& run) {
  const v1::Request& request = attempt.task->job().request();
  resident_.MakeRoom(SaturatingAdd(resident_.bytes(), run.message.call().workload().bytes()),
                     found_.device.memory_bytes());
  const auto fetch_program = [&](const std::string& kernel, std::optional<int>& file) {
    // An executor is asking, so the device has that runtime.
    const v1::Runtime& runtime = *schema::RuntimeFor(found_.device, request.api());
    return programs_.Fetch(attempt.task, kernel, runtime, file);
  };
  Execution execution = Execute(*attempt.task, ExecutorFor(request, run.untrusted),
                                {run.message, run.memory_files, run.timeout, fetch_program});
  resident_.set_bytes(execution.done.resident_bytes());
  const bool quiet = !execution.done.has_failure() && execution.printed.empty();
  quiet_kernel_ = quiet ? request.kernel() : "";
  return execution;
}

Execution AttemptRunner::Execute(Task& task, const ExecutorPool::Key& key,
                                 const ExecutorProcess::Job& job) {
  for (bool may_retry = true;; may_retry = false) {
    const absl::StatusOr<ExecutorProcess*> executor = executors_.Acquire(key);
    if (!executor.ok()) {
      health_.MarkSuspect(key.first);
      return DeviceFault(executor.status());
    }
    Execution execution = (*executor)->Execute(task, job);
    keeps_buffers_ = (*executor)->keeps_buffers();
    if (!(*executor)->needs_replacing()) return execution;
    // Stop the executor at once, since it may still be writing to the job's memory.
    executors_.Stop(key);
    health_.MarkSuspect(key.first);
    if (!execution.was_dead || task.recalled() || !may_retry) return execution;
    if (const absl::Status status = health_.Probe(task); !status.ok()) return DeviceFault(status);
  }
}

void AttemptRunner::RecordRun(Attempt& attempt, const Execution& execution, double wall_seconds) {
  const v1::JobAssignment& job = attempt.task->job();
  const std::optional<RunSample> sample =
      execution.done.has_failure()
          ? RunSample::OfFailure(execution, attempt.task->recalled(), job.estimate())
          : RunSample::OfSuccess(execution, NoteConfiguration(job.request()), wall_seconds);
  v1::Times& times = *attempt.report.mutable_times();
  times.set_build(execution.done.build_seconds());
  times.set_run(execution.done.run_seconds());
  if (!sample) return;
  if (sample->preparation) times.set_build(sample->preparation->seconds);
  services_.model_store.Record({.device = found_.device,
                                .calibration = calibration_,
                                .kernel = job.request().kernel(),
                                .kernel_name = job.request().kernel_name(),
                                .estimate = job.estimate(),
                                .workload = attempt.message.call().workload(),
                                .seconds = sample->seconds,
                                .unfinished = !sample->preparation,
                                .preparation = sample->preparation});
}

Reconfiguration AttemptRunner::NoteConfiguration(const v1::Request& request) {
  if (found_.device.kind() != v1::Device::FPGA) return Reconfiguration::kNone;
  const Reconfiguration change = fpga_.NoteRun(
      request,
      programs_.BinaryOf(request.kernels().empty() ? request.kernel() : request.kernels(0)));
  if (change != Reconfiguration::kNone) {
    services_.publisher.SetLoaded(found_.device.id(), fpga_.loaded(), fpga_.name());
  }
  return change;
}

}  // namespace encke::worker
