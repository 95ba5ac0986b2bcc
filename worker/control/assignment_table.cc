#include "worker/control/assignment_table.h"

#include <algorithm>

#include "proto/schema.h"
#include "rpc/status.h"

namespace encke::worker {

std::shared_ptr<Task> AssignmentTable::Receive(const v1::Tuple& tuple,
                                               schema::Assignment assignment) {
  auto task = std::make_shared<Task>();
  task->id = tuple.id();
  task->lease = tuple.taken_by();
  task->key = tuple.key();
  task->job_key = schema::JobKeyOf(task->key);
  task->assignment = std::move(assignment);
  const auto* job = std::get_if<v1::JobAssignment>(&task->assignment);
  task->is_prefetch = job != nullptr && job->prefetch();
  const std::lock_guard lock(mutex_);
  const auto [held, added] = held_.try_emplace(task->id, Held{.task = task});
  held->second.confirmed = true;
  return added ? task : nullptr;
}

void AssignmentTable::Recall(uint64_t id) {
  const std::lock_guard lock(mutex_);
  if (const auto held = held_.extract(id)) held.mapped().task->Recall();
}

void AssignmentTable::RecallAll() {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, held] : held_) held.task->Recall();
  held_.clear();
}

void AssignmentTable::Report(const Task& task, const v1::Report& report, bool more_follow) {
  v1::Transaction transaction;
  schema::AddSettle(transaction, task.id, task.lease);
  schema::AddPut(transaction, schema::kReport, task.key, report);

  const std::lock_guard lock(mutex_);
  if (task.recalled()) return;
  Held& held = held_.at(task.id);
  // Rerunning a shorter attempt after a change of broker costs less than storing its report.
  constexpr double kMinAckedSeconds = 0.025;
  const v1::Times& times = report.times();
  held.needs_ack = times.transfer() + times.build() + times.run() >= kMinAckedSeconds;
  if (suspended_ || held.needs_ack) {
    held.report = std::move(transaction);
    if (!suspended_) SendWithAck(task.id, *held.report);
    return;
  }
  held_.erase(task.id);
  if (more_follow) return session_.WriteSoon(std::move(transaction));
  session_.Write(std::move(transaction));
}

void AssignmentTable::SetAwaitsInputs(const Task& task, bool awaits) {
  const std::lock_guard lock(mutex_);
  const auto held = held_.find(task.id);
  if (held == held_.end() || held->second.awaits_inputs.value_or(false) == awaits) return;
  held->second.awaits_inputs = awaits;
  if (!suspended_) SendInputWait(task, awaits);
}

void AssignmentTable::SendInputWait(const Task& task, bool awaits) {
  v1::Transaction transaction = task.WhileAssigned();
  if (awaits) {
    schema::AddPut(transaction, schema::kInputWait, task.key, task.job().attempt())
        .set_lease(task.lease);
  } else {
    schema::AddRemove(transaction, schema::kInputWait, task.key);
  }
  session_.Write(std::move(transaction));
}

void AssignmentTable::SendWithAck(uint64_t id, const v1::Transaction& report) {
  session_.Transact(report, [this, id](const v1::SessionEvent& event) {
    if (absl::IsUnavailable(rpc::FromRefusal(event.refusal()))) return;
    const std::lock_guard lock(mutex_);
    const auto held = held_.extract(id);
    if (held.empty() || !event.has_refusal()) return;
    // Resend it with no callback, so that Membership handles the refusal like any other write's.
    if (auto& refused = held.mapped().report) session_.Write(*std::move(refused));
  });
}

void AssignmentTable::Suspend() {
  const std::lock_guard lock(mutex_);
  suspended_ = true;
  for (auto& [id, held] : held_) held.confirmed = false;
}

void AssignmentTable::Resume() {
  const std::lock_guard lock(mutex_);
  suspended_ = false;
  for (auto entry = held_.begin(); entry != held_.end();) {
    auto& [task, report, confirmed, needs_ack, awaits_inputs] = entry->second;
    const bool stays = confirmed && (!report || needs_ack);
    if (!confirmed) {
      task->Recall();
    } else if (report && needs_ack) {
      SendWithAck(entry->first, *report);
    } else if (report) {
      session_.Write(*std::move(report));
    } else if (awaits_inputs) {
      SendInputWait(*task, *awaits_inputs);
    }
    entry = stays ? std::next(entry) : held_.erase(entry);
  }
}

std::shared_ptr<const Task> AssignmentTable::Find(const std::string& key) const {
  std::shared_ptr<const Task> prefetch;
  const std::lock_guard lock(mutex_);
  for (const auto& [id, held] : held_) {
    if (held.report || held.task->job_key != key) continue;
    if (!held.task->is_prefetch) return held.task;
    prefetch = held.task;
  }
  return prefetch;
}

size_t AssignmentTable::running() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::count_if(held_, [](const auto& entry) {
    return !entry.second.report && !entry.second.task->is_prefetch;
  });
}

size_t AssignmentTable::unreported() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::count_if(held_,
                               [](const auto& entry) { return !entry.second.task->is_prefetch; });
}

}  // namespace encke::worker
