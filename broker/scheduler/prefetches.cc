#include "broker/scheduler/prefetches.h"

#include "broker/changes.h"
#include "proto/assignment.h"

namespace encke::broker {

void Prefetches::Observe(const tuplespace::Change& change) {
  dirty_ = true;
  const v1::Tuple& tuple = *change.tuple;
  if (tuple.type() != schema::kAssignment) return;
  const std::string job = schema::JobKeyOf(tuple.key());
  if (Written(change)) {
    devices_.insert(device_by_job_[job] = schema::Body<v1::JobAssignment>(tuple).device());
  }
  if (Left(change)) devices_.erase(device_by_job_.extract(job).mapped());
}

std::vector<v1::Transaction> Prefetches::Step(absl::Time now) {
  std::vector<v1::Transaction> transactions;
  if (!std::exchange(dirty_, false)) return transactions;
  const DevicePool& pool = matchmaker_.pool();
  // A job keeps its prefetch while it is queued, even if it is no longer next, since bytes that
  // have moved are not worth moving again.
  for (const auto& [key, id] : device_by_job_) {
    const TrackedJob* job = table_.Find(key);
    const auto device = pool.devices().find(id);
    if (job != nullptr && job->state == JobState::kQueued && device != pool.devices().end() &&
        pool.Ready(device->second)) {
      continue;
    }
    schema::AddRemove(transactions.emplace_back(), schema::kAssignment, schema::PrefetchKey(key));
    if (!space_.Find(schema::kAssignment, key) &&
        !space_.Find(schema::kAssignment, schema::SpeculativeKey(key))) {
      schema::AddRemove(transactions.back(), schema::kTransfer, key);
    }
  }
  if (!transactions.empty()) return transactions;
  for (const auto& [key, device] : matchmaker_.PlannerAt(now).Upcoming()) {
    if (device_by_job_.contains(key) || devices_.contains(device->description.id())) continue;
    transactions.push_back(table_.RecordOf(key).Prefetch(device->description.id(), catalog_));
  }
  return transactions;
}

}  // namespace encke::broker
