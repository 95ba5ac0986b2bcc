#include "client/job.h"

#include "base/status.h"
#include "client/internal/job_runner.h"
#include "client/internal/waiting.h"

namespace encke::client {

absl::StatusOr<Array> Result::Find(const std::string& name) const {
  if (const auto found = arrays.find(name); found != arrays.end()) return found->second;
  if (job.has_failure()) {
    return absl::FailedPreconditionError(
        absl::StrCat("job ", job.id(), " did not succeed: ", job.failure().message(),
                     job.failure().log().empty() ? "" : "\n", job.failure().log()));
  }
  return absl::NotFoundError(absl::StrCat("the result of job ", job.id(), " holds no array named ",
                                          name, "; ask for it with Output(\"", name, "\")"));
}

Job::Job(std::shared_ptr<PendingJob> pending, std::map<std::string, Buffer> kept)
    : pending_(std::move(pending)), kept_(std::move(kept)) {}

Job::Job(Job&&) noexcept = default;

Job& Job::operator=(Job&& other) noexcept {
  const Job replaced(std::exchange(pending_, std::exchange(other.pending_, nullptr)));
  kept_ = std::exchange(other.kept_, {});
  return *this;
}

Job::~Job() {
  if (pending_ == nullptr || done()) return;
  PendingJob& job = *pending_;
  std::unique_lock lock(*job.table_mutex);
  // A job that outlives this handle needs its inputs, so their staging must finish first.
  job.transfer_ended.wait(lock, [&] {
    return !job.has_dependents || job.ending || job.phase != PendingJob::Phase::kStaging;
  });
  if (job.runner == nullptr) return;
  const uint64_t target = job.transfers_ended + (job.running_transfer != nullptr ? 1 : 0);
  job.runner->Abandon(pending_);
  job.transfer_ended.wait(lock, [&] { return job.transfers_ended >= target; });
}

const std::string& Job::id() const { return pending_->id; }

absl::StatusOr<Buffer> Job::Kept(const std::string& name) const {
  const auto found = kept_.find(name);
  if (found != kept_.end()) {
    pending_->has_dependents = true;
    return found->second;
  }
  // If the job could not be submitted, that error is the better explanation.
  if (done()) ENCKE_TRY(Wait().status());
  std::string others;
  for (const auto& [other, buffer] : kept_)
    absl::StrAppend(&others, others.empty() ? "" : ", ", other);
  return absl::NotFoundError(absl::StrCat("job ", id(), " keeps no buffer named ", name,
                                          others.empty() ? "" : ", only ", others,
                                          "; give Keep and Kept the parameter's name"));
}

bool Job::done() const {
  const std::lock_guard lock(pending_->outcome_mutex);
  return pending_->outcome.has_value();
}

absl::StatusOr<Result> Job::Wait(absl::Time deadline) const {
  if (!done()) {
    std::unique_lock lock(*pending_->table_mutex);
    if (pending_->runner != nullptr && pending_->phase == PendingJob::Phase::kDirect) {
      pending_->runner->direct().Await(lock, *pending_, deadline);
    }
  }
  std::unique_lock lock(pending_->outcome_mutex);
  if (AwaitUntil(pending_->outcome_set, lock, deadline,
                 [&] { return pending_->outcome.has_value(); })) {
    absl::StatusOr<Result> result = *pending_->outcome;
    if (result.ok() && result->succeeded()) result->kept = kept_;
    return result;
  }
  return absl::DeadlineExceededError(absl::StrCat("job ", id(), " did not end in time"));
}

void Job::Cancel() const {
  const std::lock_guard lock(*pending_->table_mutex);
  if (pending_->runner != nullptr) pending_->runner->Cancel(pending_);
}

void Job::OnDone(std::function<void()> callback) const {
  {
    const std::lock_guard lock(pending_->outcome_mutex);
    if (!pending_->outcome) return pending_->on_done.swap(callback);
  }
  callback();
}

}  // namespace encke::client
