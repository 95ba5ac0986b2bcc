#include "client/job.h"

#include "base/status.h"
#include "client/internal/job_runner.h"
#include "client/internal/pending_job.h"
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

Job::Job(std::shared_ptr<PendingJob> task, std::map<std::string, Buffer> kept)
    : task_(std::move(task)), kept_(std::move(kept)) {}

Job::Job(Job&&) noexcept = default;

Job& Job::operator=(Job&& other) noexcept {
  const Job replaced(std::exchange(task_, std::exchange(other.task_, nullptr)));
  kept_ = std::exchange(other.kept_, {});
  return *this;
}

Job::~Job() {
  if (task_ == nullptr || done()) return;
  std::unique_lock lock(*task_->engine_mutex);
  // A job that goes on needs its inputs.
  task_->step_ended.wait(lock, [this] {
    return !task_->feeds_others || task_->ending || task_->phase != PendingJob::Phase::kStaging;
  });
  if (task_->engine == nullptr) return;
  const uint64_t steps_to_end = task_->steps_ended + (task_->transfers != nullptr ? 1 : 0);
  task_->engine->Abandon(task_);
  task_->step_ended.wait(lock, [&] { return task_->steps_ended >= steps_to_end; });
}

const std::string& Job::id() const { return task_->id; }

absl::StatusOr<Buffer> Job::Kept(const std::string& name) const {
  const auto found = kept_.find(name);
  if (found != kept_.end()) {
    task_->feeds_others = true;
    return found->second;
  }
  // Perhaps it was never submitted.
  if (done()) ENCKE_TRY(Wait().status());
  return absl::NotFoundError(absl::StrCat("job ", id(), " keeps no buffer named ", name,
                                          "; ask for it with Keep(\"", name, "\")"));
}

bool Job::done() const {
  const std::lock_guard lock(task_->outcome_mutex);
  return task_->outcome.has_value();
}

absl::StatusOr<Result> Job::Wait(absl::Time deadline) const {
  std::unique_lock lock(task_->outcome_mutex);
  if (AwaitUntil(task_->outcome_set, lock, deadline, [&] { return task_->outcome.has_value(); })) {
    absl::StatusOr<Result> result = *task_->outcome;
    if (result.ok() && result->succeeded()) result->kept = kept_;
    return result;
  }
  return absl::DeadlineExceededError(absl::StrCat("job ", id(), " did not end in time"));
}

void Job::Cancel() const {
  const std::lock_guard lock(*task_->engine_mutex);
  if (task_->engine != nullptr) task_->engine->Cancel(task_);
}

}  // namespace encke::client
