#include "worker/control/task.h"

#include "proto/schema.h"

namespace encke::worker {

v1::Transaction Task::WhileAssigned() const {
  v1::Transaction transaction;
  schema::AddRead(transaction, schema::kAssignment, key).mutable_template_()->set_id(id);
  return transaction;
}

void Task::Wake() {
  const std::lock_guard lock(mutex_);
  ++wakes_;
  woken_.notify_all();
}

absl::Status Task::Await(const std::function<bool()>& ready, absl::Time deadline) {
  std::unique_lock lock(mutex_);
  while (!recalled()) {
    const uint64_t seen = wakes_;
    // `ready` may itself cause a Wake.
    lock.unlock();
    if (ready()) return absl::OkStatus();
    lock.lock();
    if (!woken_.wait_for(lock, absl::ToChronoMicroseconds(deadline - Now()),
                         [&] { return recalled() || wakes_ != seen; })) {
      return absl::DeadlineExceededError("timed out");
    }
  }
  return absl::CancelledError("the job was taken back");
}

void Notifier::Notify() {
  const std::lock_guard lock(mutex_);
  for (Task* task : waiting_) task->Wake();
}

absl::Status Notifier::Await(Task& task, const std::function<bool()>& ready, absl::Time deadline) {
  std::unique_lock lock(mutex_);
  const auto entry = waiting_.insert(waiting_.end(), &task);
  lock.unlock();
  absl::Status status = task.Await(ready, deadline);
  lock.lock();
  waiting_.erase(entry);
  return status;
}

}  // namespace encke::worker
