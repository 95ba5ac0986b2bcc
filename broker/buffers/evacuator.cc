#include "broker/buffers/evacuator.h"

#include <algorithm>

#include "broker/buffers/mover.h"
#include "broker/changes.h"
#include "encke/v1/broker.pb.h"
#include "proto/schema.h"

namespace encke::broker {

constexpr size_t kMaxEvacuationMoves = 64;
constexpr absl::Duration kEvacuationRetryDelay = absl::Seconds(3);

void Evacuator::Observe(const tuplespace::Change& change) {
  if (!Written(change) && !Left(change)) return;
  const v1::Tuple& tuple = *change.tuple;
  const std::string& type = tuple.type();
  if (type == schema::kWorker || type == schema::kDrain || type == schema::kEvacuation) {
    changed_workers_.insert(tuple.key());
  }
  if (type == schema::kMove) ObserveMove(change);
  // No change is missed: when a worker begins to drain, ReviewWorker checks all its buffers.
  if (draining_.empty()) return;
  if (type == schema::kCopy || type == schema::kMirror) {
    changed_names_.insert(tuple.key().substr(0, tuple.key().find('@')));
  } else if (type == schema::kBuffer) {
    changed_names_.insert(schema::Body<v1::Buffer>(tuple).array().buffer());
  }
}

void Evacuator::ObserveMove(const tuplespace::Change& change) {
  const v1::Tuple& tuple = *change.tuple;
  const std::string from = schema::TextField(tuple, schema::kDrainsField);
  const bool begins = Written(change) && !from.empty() && from != schema::kOutside;
  if (!begins && draining_.empty() && moves_.empty()) return;
  const auto move = schema::Body<v1::Move>(tuple);
  const v1::Buffer* buffer = catalog_.Find(schema::JobKey(move.user(), move.buffer()));
  if (begins && buffer != nullptr) moving_.insert(moves_[tuple.key()] = buffer->array().buffer());
  // A client's identical move may have prevented AddInternalMove from saving this buffer.
  if (Gone(change) && buffer != nullptr) changed_names_.insert(buffer->array().buffer());
  const auto own = moves_.find(tuple.key());
  if (own == moves_.end()) return;
  const std::string& name = own->second;
  if (Written(change) && move.has_failure()) {
    failed_names_.insert(name);
    for (auto& [worker, draining] : draining_) {
      if (move.kind() == v1::Move::EXPORT && draining.error.empty() &&
          draining.unsaved.contains(name)) {
        draining.error = move.failure().message();
      }
    }
  } else if (Gone(change)) {
    moving_.erase(name);
    moves_.erase(own);
  }
}

void Evacuator::ReviewWorker(const std::string& worker) {
  const bool drains = catalog_.workers().contains(worker) && catalog_.IsDraining(space_, worker);
  if (drains == draining_.contains(worker)) return;
  changed_names_.insert(catalog_.NamesOn(worker).begin(), catalog_.NamesOn(worker).end());
  if (drains) {
    draining_[worker];
  } else {
    changed_names_.merge(draining_.extract(worker).mapped().unsaved);
  }
}

bool Evacuator::IsSafe(const v1::Buffer& buffer) const {
  return !catalog_.IsNeeded(buffer) || catalog_.IsInStore(buffer) ||
         std::ranges::any_of(catalog_.WorkersWith(buffer), [&](const std::string& worker) {
           return !draining_.contains(worker) && catalog_.IsSafeOn(buffer, worker);
         });
}

void Evacuator::ReviewName(const std::string& name) {
  const v1::Buffer* buffer = catalog_.FindByName(name);
  const bool safe = buffer == nullptr || IsSafe(*buffer);
  bool unsaved = false;
  for (auto& [worker, draining] : draining_) {
    const bool here = !safe && catalog_.WorkersWith(*buffer).contains(worker);
    unsaved |= here;
    if (here) {
      draining.unsaved.insert(name);
    } else {
      draining.unsaved.erase(name);
    }
    if (draining.unsaved.empty()) draining.error.clear();
  }
  if (!unsaved) failures_.erase(name);
  if (unsaved && !moving_.contains(name) && !awaiting_retry_.contains(name)) {
    due_.insert(name);
  } else {
    due_.erase(name);
  }
}

void Evacuator::Save(const std::string& name, absl::Time now,
                     std::vector<v1::Transaction>& out) const {
  const v1::Buffer& buffer = *catalog_.FindByName(name);
  std::string from;
  // Prefer a worker that has the buffer in memory, since that need only write it to disk.
  std::optional<std::string> to;
  for (const std::string& worker : catalog_.WorkersWith(buffer)) {
    if (draining_.contains(worker)) {
      from = worker;
    } else {
      to = worker;
    }
  }
  if (!to) to = EmptiestWorker(space_, catalog_, buffer.array().size_bytes());
  // After a failure, the store and a worker take turns.
  const auto failures = failures_.find(name);
  if (failures != failures_.end() && failures->second % 2 == 1) to.reset();
  v1::Move move;
  move.set_kind(to ? v1::Move::COPY : v1::Move::EXPORT);
  move.set_worker(to.value_or(""));
  AddInternalMove(space_, buffer, std::move(move), from, now, out);
}

void Evacuator::Publish(const std::string& worker, std::vector<v1::Transaction>& out) const {
  const auto draining = draining_.find(worker);
  const tuplespace::TuplePtr stored = space_.Find(schema::kEvacuation, worker);
  if (draining == draining_.end() || draining->second.unsaved.empty()) {
    if (stored) schema::AddRemove(out.emplace_back(), schema::kEvacuation, worker);
    return;
  }
  v1::Evacuation evacuation;
  evacuation.set_obstacle(draining->second.error);
  if (stored && stored->body().value() == evacuation.SerializeAsString()) return;
  schema::AddPut(out.emplace_back(), schema::kEvacuation, worker, evacuation);
}

std::vector<v1::Transaction> Evacuator::Step(absl::Time now) {
  for (const std::string& name : std::exchange(failed_names_, {})) {
    if (++failures_[name] % 2 == 0 && awaiting_retry_.insert(name).second) {
      retries_.emplace(now + kEvacuationRetryDelay, name);
    }
    changed_names_.insert(name);
  }
  while (!retries_.empty() && retries_.begin()->first <= now) {
    const std::string name = retries_.extract(retries_.begin()).value().second;
    awaiting_retry_.erase(name);
    changed_names_.insert(name);
  }
  std::set<std::string> workers = std::exchange(changed_workers_, {});
  for (const std::string& worker : workers) ReviewWorker(worker);
  if (!changed_names_.empty()) {
    for (const auto& [worker, draining] : draining_) workers.insert(worker);
  }
  for (const std::string& name : std::exchange(changed_names_, {})) ReviewName(name);

  std::vector<v1::Transaction> transactions;
  while (!due_.empty() && moves_.size() + transactions.size() < kMaxEvacuationMoves) {
    Save(due_.extract(due_.begin()).value(), now, transactions);
  }
  for (const std::string& worker : workers) Publish(worker, transactions);
  return transactions;
}

absl::Time Evacuator::NextStep() const {
  return retries_.empty() ? absl::InfiniteFuture() : retries_.begin()->first;
}

}  // namespace encke::broker
