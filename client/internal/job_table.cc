#include "client/internal/job_table.h"

#include "absl/strings/match.h"
#include "client/internal/waiting.h"

namespace encke::client {
namespace {

constexpr size_t kMaxTransferThreads = 4;

// The error names the first job that failed, however long the chain of dependents has become.
absl::Status ErrorForDependents(const std::string& id, const absl::Status& error) {
  constexpr absl::string_view kPrefix = "an input was never made: job ";
  if (absl::StartsWith(error.message(), kPrefix)) return error;
  return Annotate(error, kPrefix, id);
}

}  // namespace

void PendingJob::SetPhase(Phase next) {
  phase = next;
  for (const auto& [name, buffer] : request.kept) {
    buffer.state().producer_unsent = phase != Phase::kSent;
  }
}

void PendingJob::FailKeptBuffers(const absl::Status& error) const {
  for (const auto& [name, buffer] : request.kept) {
    buffer.state().Fail(error.ok() ? absl::CancelledError("job " + id + " was cancelled")
                                   : ErrorForDependents(id, error));
  }
}

absl::Status PendingJob::ReclaimOutputs() {
  absl::Status status;
  for (const HostBytesPtr& output : std::exchange(lent_outputs, {})) {
    status.Update(output->ReplaceFile());
  }
  return status;
}

JobTable::JobTable(const Options& options, StoreAccess& store)
    : max_jobs_(options.max_jobs),
      max_submitted_bytes_(options.max_submitted_bytes),
      max_input_bytes_(options.max_input_bytes),
      store_(store),
      transfer_threads_(std::in_place, kMaxTransferThreads) {}

absl::Status JobTable::Add(const PendingJobPtr& job, std::unique_lock<std::mutex>& lock,
                           absl::Time deadline) {
  const auto has_room = [this] {
    return jobs_.empty() || (jobs_.size() < max_jobs_ && submitted_bytes_ < max_submitted_bytes_ &&
                             input_bytes_ < max_input_bytes_);
  };
  if (!AwaitUntil(changed_, lock, deadline, has_room)) {
    return absl::DeadlineExceededError(
        absl::StrCat("there was no room for another job beside this client's ", jobs_.size(),
                     " unfinished ones"));
  }
  job->tag = ++last_tag_;
  jobs_.emplace_hint(jobs_.end(), job->tag, job);
  submitted_bytes_ += job->message_bytes;
  input_bytes_ += job->input_bytes;
  return absl::OkStatus();
}

PendingJobPtr JobTable::AddOwn(PreparedRequest request) {
  auto job = std::make_shared<PendingJob>(std::move(request), mutex_, nullptr);
  Retag(job);
  return job;
}

void JobTable::Retag(const PendingJobPtr& job) {
  jobs_.erase(job->tag);
  job->tag = ++last_tag_;
  jobs_.emplace(job->tag, job);
}

void JobTable::SetTransfer(const PendingJobPtr& job, Transfer transfer) {
  const bool queued = job->next_transfer != nullptr;
  job->next_transfer = std::move(transfer);
  if (job->running_transfer != nullptr) return job->running_transfer->Interrupt();
  if (!queued && job->next_transfer != nullptr) QueueTransfer(job);
}

void JobTable::QueueTransfer(const PendingJobPtr& job) {
  if (!closed_) transfer_threads_->Add([this, job] { RunTransfer(job); });
}

void JobTable::RunTransfer(const PendingJobPtr& job) {
  std::unique_lock lock(*mutex_);
  if (closed_ || job->next_transfer == nullptr || job->running_transfer != nullptr) return;

  transport::TransferClient client = store_.MakeTransferClient();
  job->running_transfer = &client;
  const Transfer transfer = std::exchange(job->next_transfer, nullptr);
  lock.unlock();
  const std::function<void()> continuation = transfer(client);
  lock.lock();
  job->running_transfer = nullptr;
  ++job->transfers_ended;
  job->transfer_ended.notify_all();

  if (job->ending) {
    Publish(*job);
  } else if (job->next_transfer != nullptr) {
    QueueTransfer(job);
  } else if (!client.interrupted()) {
    continuation();
  }
}

std::function<void()> JobTable::IfUnchanged(const PendingJobPtr& job,
                                            std::function<void()> action) {
  return [this, job, phase = job->phase, tag = job->tag, action = std::move(action)] {
    const std::lock_guard lock(*mutex_);
    if (!job->ending && job->phase == phase && job->tag == tag) action();
  };
}

void JobTable::End(const PendingJobPtr& job, absl::StatusOr<Result> outcome) {
  if (job->ending) return;
  if (job->fetched_result) outcome = *std::exchange(job->fetched_result, std::nullopt);
  if (const absl::Status status = job->ReclaimOutputs(); !status.ok()) outcome = status;
  job->FailKeptBuffers(outcome.status());
  job->ending = std::move(outcome);
  if (job->on_end) std::exchange(job->on_end, nullptr)(*job);
  job->transfer_ended.notify_all();
  SetTransfer(job, nullptr);
  if (job->running_transfer == nullptr) Publish(*job);
}

void JobTable::EndAll(const absl::Status& status) {
  for (const auto& entry : std::map(jobs_)) End(entry.second, status);
}

void JobTable::Close(std::unique_lock<std::mutex> lock) {
  closed_ = true;
  lock.unlock();
  transfer_threads_.reset();
}

void JobTable::Publish(PendingJob& job) {
  jobs_.erase(job.tag);
  submitted_bytes_ -= job.message_bytes;
  input_bytes_ -= job.input_bytes;
  job.runner = nullptr;
  std::function<void()> on_done;
  {
    const std::lock_guard lock(job.outcome_mutex);
    job.outcome = std::move(*job.ending);
    on_done.swap(job.on_done);
  }
  if (on_done) on_done();
  job.outcome_set.notify_all();
  changed_.notify_all();
  // Frees the inputs, since the caller may keep the Job for a long time.
  const PreparedRequest spent = std::move(job.request);
}

}  // namespace encke::client
