#include "broker/scheduler/scheduler.h"

#include "broker/changes.h"
#include "proto/assignment.h"

namespace encke::broker {

void Scheduler::Observe(const tuplespace::Change& change) {
  const absl::string_view type = change.tuple->type();
  const std::string& key = change.tuple->key();
  if (change.kind == v1::Change::TAKEN || type == schema::kDecision || type == schema::kResult) {
    return;
  }
  contexts_.Observe(change);
  if (type == schema::kRequest || type == schema::kAssignment || type == schema::kReport ||
      type == schema::kTransfer || type == schema::kInputWait) {
    const schema::WorkKind kind = schema::KindOfKey(key);
    if (kind == schema::WorkKind::kAttempt) tracker_.Observe(change);
    if (kind == schema::WorkKind::kPrefetch) prefetches_.Observe(change);
    if (kind == schema::WorkKind::kBufferMove) buffers_.mover.MarkDirty(key);
    return;
  }
  buffers_.Observe(change);
  if (type == schema::kDevice && Gone(change)) tracker_.NoteDeviceGone(key);
  matchmaker_.Observe(change);
}

std::vector<v1::Transaction> Scheduler::Step(absl::Time now) {
  matchmaker_.Refresh(now);
  buffers_.recovery.MarkOverdueDirty(now);
  // Each stage must see the effects of the one before, so a step ends at the first that has any.
  std::vector<v1::Transaction> transactions = ReconcileJobs(now);
  if (transactions.empty()) transactions = contexts_.Step(now);
  if (transactions.empty()) transactions = buffers_.mover.Step(now);
  if (transactions.empty()) transactions = buffers_.evacuator.Step(now);
  if (transactions.empty()) transactions = buffers_.recovery.Step(now);
  if (transactions.empty()) transactions = tracker_.FailOverdue(now);
  if (transactions.empty()) transactions = stragglers_.RecallQueued(now);
  if (transactions.empty()) transactions = PlaceJobs(now);
  if (transactions.empty()) transactions = stragglers_.Speculate(now);
  if (transactions.empty()) transactions = prefetches_.Step(now);
  if (transactions.empty()) transactions = buffers_.collector.Step();
  return transactions;
}

absl::Time Scheduler::NextStep() const {
  return std::min({matchmaker_.next_placement(), matchmaker_.backlog().NextOverdue(),
                   buffers_.mover.NextStep(), buffers_.evacuator.NextStep(),
                   buffers_.recovery.NextStep(), stragglers_.NextStep()});
}

std::vector<v1::Transaction> Scheduler::ReconcileJobs(absl::Time now) {
  // A job that enters or leaves a device's queue marks its consumers dirty with no transaction.
  while (true) {
    for (const std::string& consumer : buffers_.catalog.TakeDirtyConsumers()) {
      if (schema::KindOfKey(consumer) == schema::WorkKind::kBufferMove) {
        buffers_.mover.MarkDirty(consumer);
      } else {
        tracker_.MarkDirty(consumer);
      }
    }
    if (!tracker_.has_dirty()) return {};
    std::vector<v1::Transaction> transactions = tracker_.ReconcileDirty(now);
    if (!transactions.empty()) return transactions;
  }
}

std::vector<v1::Transaction> Scheduler::PlaceJobs(absl::Time now) {
  std::vector<v1::Transaction> transactions;
  if (now < matchmaker_.next_placement()) return transactions;
  prefetches_.MarkDirty();
  for (BacklogPlanner::Placement& placement : matchmaker_.Place(now)) {
    transactions.push_back(tracker_.StartAttempt(std::move(placement)));
  }
  return transactions;
}

}  // namespace encke::broker
