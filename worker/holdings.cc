#include "worker/holdings.h"

#include <algorithm>

#include "proto/schema.h"

namespace encke::worker {

std::shared_ptr<Task> Holdings::Receive(const v1::Tuple& assignment) {
  auto task = std::make_shared<Task>();
  task->id = assignment.id();
  task->lease = assignment.taken_by();
  task->key = assignment.key();
  task->assignment = schema::Body<v1::Assignment>(assignment);
  const std::lock_guard lock(mutex_);
  const auto [held, added] = held_.try_emplace(task->id, Held{.task = task});
  held->second.confirmed = true;
  return added ? task : nullptr;
}

void Holdings::Recall(uint64_t id) {
  const std::lock_guard lock(mutex_);
  if (const auto held = held_.extract(id)) held.mapped().task->Recall();
}

void Holdings::RecallAll() {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, held] : held_) held.task->Recall();
  held_.clear();
}

void Holdings::Report(const Task& task, const v1::Report& report, bool more_follow) {
  v1::Transaction transaction;
  v1::Settle& settle = *transaction.add_operations()->mutable_settle();
  settle.set_id(task.id);
  settle.set_lease(task.lease);
  schema::AddPut(transaction, schema::kReport, task.key, report);

  const std::lock_guard lock(mutex_);
  if (task.recalled()) return;
  if (suspended_) {
    held_.at(task.id).report = std::move(transaction);
    return;
  }
  held_.erase(task.id);
  if (more_follow) return session_.WriteSoon(std::move(transaction));
  session_.Write(std::move(transaction));
}

void Holdings::Suspend() {
  const std::lock_guard lock(mutex_);
  suspended_ = true;
  for (auto& [id, held] : held_) held.confirmed = false;
}

void Holdings::Resume() {
  const std::lock_guard lock(mutex_);
  suspended_ = false;
  for (auto next = held_.begin(); next != held_.end();) {
    const auto entry = next++;
    Held& held = entry->second;
    if (held.confirmed && !held.report) continue;
    if (held.confirmed) {
      session_.Write(*std::move(held.report));
    } else {
      held.task->Recall();
    }
    held_.erase(entry);
  }
}

size_t Holdings::running() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::count_if(held_, [](const auto& entry) { return !entry.second.report; });
}

size_t Holdings::unreported() const {
  const std::lock_guard lock(mutex_);
  return held_.size();
}

}  // namespace encke::worker
