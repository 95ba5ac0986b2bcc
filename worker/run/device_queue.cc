#include "worker/run/device_queue.h"

#include <algorithm>

#include "base/disk.h"
#include "base/ids.h"
#include "base/log.h"
#include "base/status.h"
#include "base/units.h"
#include "predictors/record.h"
#include "proto/failure.h"
#include "proto/names.h"
#include "proto/runtimes.h"
#include "worker/executors/probe.h"

namespace encke::worker {
namespace {

constexpr absl::Duration kFirstReprobe = absl::Seconds(1);
constexpr absl::Duration kLastReprobe = absl::Minutes(1);
// With this many jobs in hand, the device does not run dry while a report waits for company.
constexpr size_t kDeepQueue = 8;
// Each holds a runtime, and on a GPU some hundreds of megabytes of its memory.
constexpr size_t kMaxExecutors = 8;

v1::Report WithFailure(v1::Report report, v1::Failure::Kind kind, absl::string_view message) {
  report.clear_outputs();
  report.clear_products();
  *report.mutable_failure() = schema::MakeFailure(kind, std::string(message));
  return report;
}

void LogAttempt(const Task& task, const v1::Report& report) {
  const bool taken_back = task.recalled() || report.failure().kind() == v1::Failure::RECALLED;
  if (!LogsEveryJob() && (taken_back || !report.has_failure())) return;
  const v1::Request& request = task.job().request();
  const std::string& why = report.failure().message();
  std::string outcome = " ran for " + FormatSeconds(report.times().run());
  if (report.has_failure()) outcome = " failed: " + why.substr(0, why.find('\n'));
  if (taken_back) outcome = " was taken back";
  LogLine(
      absl::StrCat("attempt ", report.attempt().number(), " of ", request.kernel_name(), outcome),
      {.job = request.id(), .user = request.user(), .device = task.job().device()});
}

// Makes the request that of the chosen variant, whose launch is the one step of the job's call.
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
  if (chosen.ported_to() != v1::API_UNSPECIFIED) request.set_api(chosen.ported_to());
}

// The position of the device's runtime for that API, or of its first if it has none for it.
int RouteFor(const v1::Device& device, v1::Api api) {
  const v1::Runtime* runtime = schema::RuntimeFor(device, api);
  for (int launcher = 0; launcher < device.runtimes_size(); ++launcher) {
    if (&device.runtimes(launcher) == runtime) return launcher;
  }
  return 0;
}

}  // namespace

DeviceQueue::DeviceQueue(Parts parts, FoundDevice found)
    : parts_(std::move(parts)), found_(std::move(found)), thread_([this] { Serve(); }) {}

DeviceQueue::~DeviceQueue() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  if (current_) current_->Recall();
  changed_.notify_one();
}

void DeviceQueue::Add(std::shared_ptr<Task> task) {
  {
    const std::lock_guard lock(mutex_);
    // Recalled tasks would otherwise pile up behind a long one.
    std::erase_if(queue_, [](const auto& queued) { return queued->recalled(); });
    // No further ahead, or one job's inputs could push out those of the job before it.
    if (queue_.size() + (current_ ? 1 : 0) == 1)
      parts_.prefetcher.Begin(task->job_key, task->job());
    queue_.push_back(std::move(task));
  }
  changed_.notify_one();
}

void DeviceQueue::Update(FoundDevice found) {
  const std::lock_guard lock(mutex_);
  update_ = std::move(found);
  changed_.notify_one();
}

void DeviceQueue::Forget(const std::vector<std::string>& names) {
  const std::lock_guard lock(mutex_);
  // A job that is running may be leaving one of them on the device.
  if (!keeps_buffers_ && !current_) return;
  to_forget_.insert(to_forget_.end(), names.begin(), names.end());
  changed_.notify_one();
}

void DeviceQueue::DropRecalled() {
  const std::lock_guard lock(mutex_);
  std::erase_if(gathered_, [](const auto& attempt) { return attempt->task->recalled(); });
}

std::shared_ptr<DeviceQueue::Attempt> DeviceQueue::Next() {
  std::unique_lock lock(mutex_);
  current_.reset();
  const auto ready = [this] {
    return stopping_ || !calibrated_ || update_ || suspect_ || !queue_.empty() ||
           !gathered_.empty() || !to_forget_.empty();
  };
  while (true) {
    if (quarantine_) {
      changed_.wait_for(lock, absl::ToChronoMicroseconds(quarantine_->next_probe - Now()), ready);
    } else {
      changed_.wait(lock, ready);
    }
    if (stopping_) return nullptr;
    if (to_forget_.empty()) break;
    const std::optional names = std::exchange(to_forget_, {});
    lock.unlock();
    for (const auto& [key, executor] : executors_) {
      if (executor) executor->Forget(names);
    }
    lock.lock();
  }
  std::shared_ptr<Attempt> attempt;
  if ((queue_.empty() && gathered_.empty()) || !calibrated_ || update_ || suspect_) {
    attempt = std::make_shared<Attempt>(std::make_shared<Task>());
  } else if (gathered_.empty()) {
    attempt = std::make_shared<Attempt>(std::move(queue_.front()));
    queue_.pop_front();
  } else {
    attempt = std::move(gathered_.front());
    gathered_.pop_front();
  }
  current_ = attempt->task;
  if (!queue_.empty()) parts_.prefetcher.Begin(queue_.front()->job_key, queue_.front()->job());
  std::optional<FoundDevice> update = std::exchange(update_, std::nullopt);
  lock.unlock();
  if (update) {
    found_ = *std::move(update);
    calibrated_ = false;
    if (quarantine_) quarantine_->next_probe = Now();
    while (!executors_.empty()) Stop(ExecutorKey(executors_.begin()->first));
  }
  return attempt;
}

bool DeviceQueue::HasDeepQueue() {
  const std::lock_guard lock(mutex_);
  return queue_.size() + gathered_.size() >= kDeepQueue;
}

void DeviceQueue::Serve() {
  while (const std::shared_ptr<Attempt> attempt = Next()) {
    const std::shared_ptr<Task>& task = attempt->task;
    if (!calibrated_) {
      Calibrate(*task);
    } else if (task->id == 0) {
      Examine(suspect_ ? *suspect_ : quarantine_->api, *task).IgnoreError();
    } else if (!task->recalled()) {
      Advance(attempt);
    }
  }
  executors_.clear();
}

void DeviceQueue::Calibrate(Task& task) {
  // No user's digest has this name.
  calibration_ = parts_.calibrator.Calibrate(found_, parts_.caches / "calibration", task);
  calibrated_ = true;
  if (!task.recalled()) parts_.publisher.SetCalibration(found_.device, calibration_);
}

void DeviceQueue::Advance(const std::shared_ptr<Attempt>& attempt) {
  Task& task = *attempt->task;
  const v1::Request& request = task.job().request();
  const auto give_back = [&](const std::string& why) {
    Finish(*attempt, WithFailure(attempt->report, v1::Failure::RECALLED, why));
  };
  if (!attempt->buffers) {
    ApplyImplementation(task.job());
    *attempt->report.mutable_attempt() = task.job().attempt();
  }
  if (quarantine_) return give_back("the device was quarantined");
  if (schema::RuntimeFor(found_.device, request.api()) == nullptr) {
    return give_back("the device no longer has " + schema::Name(request.api()));
  }
  if (!attempt->buffers) {
    if (!products_.Resolve(task.job(), attempt->report)) {
      return give_back("the job ahead of it did not make its input");
    }
    *attempt->message.mutable_kernels() = request.kernels();
    if (request.kernels().empty()) attempt->message.add_kernels(request.kernel());
    attempt->buffers =
        std::make_unique<JobBuffers>(parts_.data, task, attempt->message, attempt->report);
    if (!attempt->buffers->TryReserve()) return GatherInBackground(attempt);
    if (!Gather(*attempt)) return;
  }
  const v1::Report report = Run(*attempt);
  products_.Note(request, report);
  Finish(*attempt, report);
}

bool DeviceQueue::Gather(Attempt& attempt) {
  const Task& task = *attempt.task;
  JobBuffers& buffers = *attempt.buffers;
  std::optional<v1::Failure> failure;
  if (!buffers.empty()) {
    parts_.prefetcher.Overtake(task.job_key);
    failure = buffers.Gather();
    parts_.prefetcher.End(task.job_key, attempt.report);
  }
  attempt.gathered_at = Now();
  v1::Times& times = *attempt.report.mutable_times();
  times.set_wait(absl::ToDoubleSeconds(buffers.reserved_at() - task.received));
  times.set_transfer(absl::ToDoubleSeconds(attempt.gathered_at - buffers.reserved_at()));
  if (failure) Finish(attempt, WithFailure(attempt.report, failure->kind(), failure->message()));
  return !failure;
}

void DeviceQueue::GatherInBackground(const std::shared_ptr<Attempt>& attempt) {
  const auto gather = [this, attempt] {
    if (!Gather(*attempt)) return;
    parts_.data.assignments.SetAwaitsInputs(*attempt->task, false);
    const std::lock_guard lock(mutex_);
    if (!attempt->task->recalled()) gathered_.push_back(attempt);
    changed_.notify_one();
  };
  gatherers_.Add(gather, attempt->task->recall());
}

void DeviceQueue::Finish(Attempt& attempt, const v1::Report& report) {
  // Before the report, so that the job which follows from it finds the memory free.
  attempt.buffers.reset();
  LogAttempt(*attempt.task, report);
  parts_.data.assignments.Report(*attempt.task, report, HasDeepQueue());
}

v1::Report DeviceQueue::Run(Attempt& attempt) {
  const std::shared_ptr<Task>& task = attempt.task;
  const v1::Request& request = task->job().request();
  internal::Execute& message = attempt.message;
  JobBuffers& buffers = *attempt.buffers;
  v1::Report& report = attempt.report;
  v1::Times& times = *report.mutable_times();
  times.set_wait(times.wait() + SecondsSince(attempt.gathered_at));

  const ExecutorKey key(request.api(), request.user());
  const std::vector<int> files = buffers.memory_files();
  const absl::Time start = Now();
  Execution execution =
      Execute(key, *task,
              {.message = message,
               .memory_files = files,
               .timeout = absl::Seconds(request.timeout_seconds()),
               .program = [&](const std::string& kernel, std::optional<int>& file) {
                 // An executor is asking, so the device has that runtime.
                 const v1::Runtime& runtime = *schema::RuntimeFor(found_.device, key.first);
                 return programs_.Fetch(task, kernel, runtime, file);
               }});
  internal::Done& done = execution.done;
  report.set_printed(std::move(execution.printed));
  Learn(*task, message.call().workload(), execution, SecondsSince(start), times);
  report.set_uploaded_bytes(done.uploaded_bytes());
  if (task->recalled()) return report;
  if (done.has_failure()) {
    v1::Failure& failure = *report.mutable_failure() = done.failure();
    if (task->job().implementation().ported_to() != v1::API_UNSPECIFIED) {
      failure.set_message(
          absl::StrCat("as a port to ", schema::Name(request.api()), ", ", failure.message()));
    }
    if (!suspect_ || schema::IsForLackOfDisk(failure)) return report;
    if (const absl::Status status = Examine(key.first, *task); !status.ok()) {
      failure.set_kind(v1::Failure::DEVICE);
      failure.set_message(absl::StrCat("the device is faulty: ", status.message()));
    }
    return report;
  }

  const absl::Time delivering = Now();
  const absl::Status status = buffers.Deliver(done);
  times.set_transfer(times.transfer() + done.transfer_seconds() + SecondsSince(delivering));
  if (!status.ok()) return WithFailure(report, v1::Failure::TRANSFER, status.message());
  return std::move(report);
}

Execution DeviceQueue::Execute(const ExecutorKey& key, Task& task,
                               const ExecutorProcess::Job& job) {
  for (auto other = executors_.begin(); other != executors_.end();) {
    const auto& [other_key, executor] = *other++;
    if (!executor || other_key == key) continue;
    // An executor can make room on the device only by dropping what it keeps itself.
    executor->Forget(std::nullopt);
    // A board serves one process at a time.
    if (found_.device.kind() == v1::Device::FPGA) Stop(ExecutorKey(other_key));
  }
  const auto faulty = [](const absl::Status& why) {
    Execution execution;
    *execution.done.mutable_failure() =
        MentionsFullDisk(why.message())
            ? schema::MakeDiskFailure(std::string(why.message()))
            : schema::MakeFailure(v1::Failure::DEVICE, std::string(why.message()));
    return execution;
  };
  for (bool again = true;; again = false) {
    const absl::StatusOr<ExecutorProcess*> executor = ExecutorFor(key);
    if (!executor.ok()) {
      suspect_ = key.first;
      return faulty(executor.status());
    }
    Execution execution = (*executor)->Execute(task, job);
    keeps_buffers_ = (*executor)->keeps_buffers();
    if (!(*executor)->spent()) return execution;
    // At once, since a spent executor may still be writing to the job's memory.
    Stop(key);
    suspect_ = key.first;
    if (!execution.was_dead || task.recalled() || !again) return execution;
    if (const absl::Status status = Examine(key.first, task); !status.ok()) return faulty(status);
  }
}

void DeviceQueue::Learn(const Task& task, const v1::Workload& workload, const Execution& execution,
                        double wall_seconds, v1::Times& times) {
  const internal::Done& done = execution.done;
  const v1::Request& request = task.job().request();
  times.set_build(done.build_seconds());
  times.set_run(done.run_seconds());
  ModelStore::Run run{.device = found_.device,
                      .calibration = calibration_,
                      .assignment = task.job(),
                      .workload = workload};
  if (done.has_failure()) {
    const bool stopped = task.recalled() || done.failure().kind() == v1::Failure::TIMEOUT;
    run.seconds = execution.unfinished_seconds;
    if (stopped && predictors::IsTellingOverrun(run.seconds, task.job().estimate())) {
      parts_.model_store.Record(run);
    }
    return;
  }
  const bool reconfigured = NoteConfiguration(request);
  // Starting an executor, and programming an FPGA, are on no clock but ours.
  if (execution.was_cold || reconfigured) {
    times.set_build(std::max(done.build_seconds(),
                             wall_seconds - done.run_seconds() - done.transfer_seconds()));
  }
  run.seconds = done.run_seconds();
  // A binary is loaded afresh whenever the board has held another, so that is no first build.
  const bool reloaded = reconfigured && loaded_ != request.kernel();
  run.preparation = {execution.was_cold && !reloaded, reconfigured, times.build()};
  parts_.model_store.Record(run);
}

bool DeviceQueue::NoteConfiguration(const v1::Request& request) {
  if (found_.device.kind() != v1::Device::FPGA) return false;
  const ProgramFetcher::Binary* binary =
      programs_.BinaryOf(request.kernels().empty() ? request.kernel() : request.kernels(0));
  const std::string& loaded = binary != nullptr ? binary->checksum : request.kernel();
  if (std::exchange(loaded_, loaded) == loaded) return false;
  parts_.publisher.SetLoaded(found_.device.id(), loaded,
                             binary != nullptr ? binary->name : request.kernel_name());
  return true;
}

void DeviceQueue::Stop(const ExecutorKey& key) {
  executors_.erase(key);
  parts_.model_store.ForgetBuilds(found_.device.id());
}

void DeviceQueue::MakeRoomForExecutor() {
  if (executors_.size() < kMaxExecutors) return;
  const auto idlest = std::ranges::min_element(executors_, {}, [](const auto& entry) {
    return entry.second ? entry.second->last_used() : absl::InfinitePast();
  });
  Stop(ExecutorKey(idlest->first));
}

absl::StatusOr<ExecutorProcess*> DeviceQueue::ExecutorFor(const ExecutorKey& key) {
  if (!executors_.contains(key)) MakeRoomForExecutor();
  std::unique_ptr<ExecutorProcess>& executor = executors_[key];
  if (executor && !executor->spent()) return executor.get();
  executor.reset();
  const int launcher = RouteFor(found_.device, key.first);
  ENCKE_ASSIGN(executor, ExecutorProcess::Start(found_.launchers[launcher],
                                                parts_.caches / Digest(key.second)));
  return executor.get();
}

absl::Status DeviceQueue::RunProbe(v1::Api api, Task& task) const {
  // Neither a user's files nor a user's process may affect the verdict, so the probe has its own
  // executor and folder. No user's digest has this name.
  const int launcher = RouteFor(found_.device, api);
  ENCKE_ASSIGN(const auto executor,
               ExecutorProcess::Start(found_.launchers[launcher], parts_.caches / "probe"));
  return Probe(*executor, found_.device.runtimes(launcher), task);
}

absl::Status DeviceQueue::Examine(v1::Api api, Task& task) {
  const absl::Status status = RunProbe(api, task);
  if (task.recalled()) return absl::OkStatus();
  suspect_.reset();
  const std::string& id = found_.device.id();
  if (status.ok()) {
    if (std::exchange(quarantine_, std::nullopt)) {
      Log(id, " passed a probe, and is back in use");
      parts_.publisher.SetQuarantine(id, "");
    }
    return absl::OkStatus();
  }
  absl::Status verdict = Annotate(status, "a probe kernel failed too");
  if (!quarantine_) {
    Log(id, " is quarantined: ", verdict.message());
    parts_.publisher.SetQuarantine(id, absl::StrCat("a probe kernel failed: ", status.message()));
  }
  const absl::Duration backoff =
      quarantine_ ? std::min(2 * quarantine_->backoff, kLastReprobe) : kFirstReprobe;
  quarantine_ = {api, backoff, After(backoff)};
  return verdict;
}

}  // namespace encke::worker
