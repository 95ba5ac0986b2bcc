#include "worker/run/device_queue.h"

#include "base/log.h"
#include "base/units.h"
#include "proto/runtimes.h"
#include "worker/run/attempt_batch.h"

namespace encke::worker {
namespace {

// With this many jobs queued, the device stays busy while their reports are being batched.
constexpr size_t kDeepQueue = 8;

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

}  // namespace

DeviceQueue::DeviceQueue(DeviceServices services, FoundDevice found)
    : services_(std::move(services)),
      found_(std::move(found)),
      executors_(found_, services_.caches,
                 [this] { services_.model_store.ForgetBuilds(found_.device.id()); }),
      health_(found_.device.id(), std::bind_front(&ExecutorPool::RunProbe, &executors_),
              [this](const std::string& reason) {
                services_.publisher.SetQuarantine(found_.device.id(), reason);
              }),
      thread_([this] { Serve(); }) {}

DeviceQueue::~DeviceQueue() {
  const std::lock_guard lock(mutex_);
  stopping_.request_stop();
  if (current_) current_->Recall();
  changed_.notify_one();
}

void DeviceQueue::Add(std::shared_ptr<Task> task) {
  {
    const std::lock_guard lock(mutex_);
    // Recalled tasks would otherwise pile up behind a long one.
    std::erase_if(queue_, [](const auto& queued) { return queued->recalled(); });
    // Prefetch only one job ahead, or a job's inputs could evict those of the job before it.
    if (queue_.size() + (current_ ? 1 : 0) == 1) services_.prefetcher.Begin(*task);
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
  // A running job may be about to leave one of these buffers on the device.
  if (!runner_.keeps_buffers() && !current_) return;
  to_forget_.insert(to_forget_.end(), names.begin(), names.end());
  changed_.notify_one();
}

void DeviceQueue::DropRecalled() {
  const std::lock_guard lock(mutex_);
  std::erase_if(gathered_, [](const auto& attempt) { return attempt->task->recalled(); });
}

void DeviceQueue::MarkSuspect(v1::Api api) {
  const std::lock_guard lock(mutex_);
  suspect_ = api;
  changed_.notify_one();
}

void DeviceQueue::WithExecutors(absl::FunctionRef<void()> use) {
  if (const DeviceTurns::Turn turn = shared_.turns.Acquire("", stopping_.get_token())) use();
}

void DeviceQueue::Alone(absl::FunctionRef<void()> open_device) {
  schema::ServesOneProcess(found_.device) ? WithExecutors(open_device) : open_device();
}

std::shared_ptr<Attempt> DeviceQueue::Next() {
  std::unique_lock lock(mutex_);
  current_.reset();
  const auto ready = [this] {
    return stopping_.stop_requested() || suspect_ || !calibrated_ || update_ || health_.suspect() ||
           !queue_.empty() || !gathered_.empty() || !to_forget_.empty();
  };
  while (true) {
    const absl::Time wake = std::min(health_.next_probe().value_or(idle_check_), idle_check_);
    const bool woken = changed_.wait_for(
        lock, absl::ToChronoMicroseconds(std::min(wake - Now(), absl::Hours(1))), ready);
    if (stopping_.stop_requested()) return nullptr;
    if (const auto api = std::exchange(suspect_, std::nullopt)) health_.MarkSuspect(*api);
    const bool probe_is_due = health_.quarantined() && Now() >= *health_.next_probe();
    if (to_forget_.empty() && (woken || probe_is_due)) break;
    const std::vector<std::string> names = std::exchange(to_forget_, {});
    lock.unlock();
    WithExecutors([&] {
      if (!names.empty()) executors_.Forget(names);
      if (!woken) idle_check_ = executors_.StopIdle(idle_time_);
    });
    lock.lock();
  }
  std::shared_ptr<Attempt> attempt;
  if ((queue_.empty() && gathered_.empty()) || !calibrated_ || update_ || health_.suspect()) {
    attempt = std::make_shared<Attempt>(std::make_shared<Task>());
  } else if (gathered_.empty()) {
    attempt = std::make_shared<Attempt>(std::move(queue_.front()));
    queue_.pop_front();
  } else {
    attempt = std::move(gathered_.front());
    gathered_.pop_front();
  }
  current_ = attempt->task;
  if (!queue_.empty()) services_.prefetcher.Begin(*queue_.front());
  std::optional<FoundDevice> update = std::exchange(update_, std::nullopt);
  lock.unlock();
  if (update) {
    found_ = *std::move(update);
    calibrated_ = false;
    health_.ProbeSoon();
    WithExecutors([&] { executors_.StopAll(); });
  }
  return attempt;
}

void DeviceQueue::Serve() {
  while (const std::shared_ptr<Attempt> attempt = Next()) {
    Task& task = *attempt->task;
    if (!calibrated_) {
      Alone([&] { runner_.Calibrate(task); });
      calibrated_ = true;
    } else if (task.id == 0) {
      Alone([&] { health_.Probe(task).IgnoreError(); });
    } else if (!task.recalled()) {
      Advance(attempt);
      idle_check_ = std::min(idle_check_, After(idle_time_));
    }
  }
  executors_.Shutdown();
}

void DeviceQueue::Advance(const std::shared_ptr<Attempt>& attempt) {
  const bool gathered = attempt->buffers != nullptr;
  if (!gathered && runner_.MayBatch(attempt->task->job()) && AdvanceBatch(attempt)) return;
  std::optional<v1::Report> failure = runner_.Prepare(*attempt);
  if (!failure && !gathered) {
    if (!attempt->buffers->TryReserve()) return GatherInBackground(attempt);
    failure = runner_.GatherToDevice(*attempt);
  }
  Finish(*attempt, failure ? *failure : runner_.Run(*attempt));
}

bool DeviceQueue::AdvanceBatch(const std::shared_ptr<Attempt>& first) {
  std::vector<std::shared_ptr<Attempt>> batch = {first};
  std::unique_lock lock(mutex_);
  for (; !queue_.empty() && batch.size() < kMaxAttemptsInBatch; queue_.pop_front()) {
    const v1::JobAssignment& next = queue_.front()->job();
    if (!IsBatchable(next) || !CanShareBatch(first->task->job(), next)) break;
    batch.push_back(std::make_shared<Attempt>(queue_.front()));
  }
  lock.unlock();
  if (batch.size() == 1) return false;
  std::erase_if(batch, [this](const std::shared_ptr<Attempt>& attempt) {
    if (attempt->task->recalled()) return true;
    std::optional<v1::Report> failure = runner_.Prepare(*attempt);
    if (!failure) failure = runner_.Gather(*attempt);
    if (failure) Finish(*attempt, *failure);
    return failure.has_value();
  });
  if (!batch.empty() && runner_.RunTogether(batch)) {
    for (const auto& attempt : batch) Finish(*attempt, attempt->report, attempt != batch.back());
  } else {
    lock.lock();
    gathered_.insert(gathered_.begin(), batch.begin(), batch.end());
  }
  return true;
}

void DeviceQueue::GatherInBackground(const std::shared_ptr<Attempt>& attempt) {
  const auto gather = [this, attempt] {
    if (const auto failure = runner_.Gather(*attempt)) return Finish(*attempt, *failure);
    services_.context.assignments.SetAwaitsInputs(*attempt->task, false);
    const std::lock_guard lock(mutex_);
    if (!attempt->task->recalled()) gathered_.push_back(attempt);
    changed_.notify_one();
  };
  gatherers_.Add(gather, attempt->task->recall());
}

void DeviceQueue::Finish(Attempt& attempt, const v1::Report& report, bool more_follow) {
  // Free the memory before reporting, so that it is free for the broker's next job.
  attempt.buffers.reset();
  attempt.turn.reset();
  LogAttempt(*attempt.task, report);
  std::unique_lock lock(mutex_);
  more_follow |= queue_.size() + gathered_.size() >= kDeepQueue;
  lock.unlock();
  services_.context.assignments.Report(*attempt.task, report, more_follow);
}

}  // namespace encke::worker
