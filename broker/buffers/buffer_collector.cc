#include "broker/buffers/buffer_collector.h"

#include "broker/changes.h"
#include "broker/requests.h"
#include "proto/assignment.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

// The most copies in one discard. The worker removes their tuples in one transaction.
constexpr int kMaxDiscarded = 1000;

// Returns whether the count has come to 0.
bool UpdateCount(absl::flat_hash_map<std::string, size_t>& counts, const std::string& key,
                 const tuplespace::Change& change) {
  counts[key] += Written(change) ? 1 : -1;
  return counts[key] == 0 && counts.erase(key) > 0;
}

}  // namespace

void BufferCollector::Observe(const tuplespace::Change& change) {
  const v1::Tuple& tuple = *change.tuple;
  if (!Written(change) && !Left(change)) return;
  if (tuple.type() == schema::kBuffer) {
    ObserveBuffer(change);
  } else if (tuple.type() == schema::kRecipe) {
    ObserveRecipe(change);
  } else if (tuple.type() == schema::kCopy) {
    ObserveCopy(change);
  } else if (tuple.type() == schema::kWorker) {
    workers_to_check_.insert(tuple.key());
  } else if (tuple.type() == schema::kHolder && Gone(change)) {
    const auto held = buffers_by_holder_.find(tuple.key());
    if (held == buffers_by_holder_.end()) return;
    buffers_to_check_.insert(held->second.begin(), held->second.end());
    if (schema::HasField(tuple, schema::kClosedField)) return;
    for (const std::string& key : held->second) catalog_.NoteAbandoned(key);
  }
}

void BufferCollector::ObserveBuffer(const tuplespace::Change& change) {
  const std::string& key = change.tuple->key();
  const auto buffer = schema::Body<v1::Buffer>(*change.tuple);
  const std::string job = schema::JobKey(buffer.user(), buffer.job());
  if (UpdateCount(buffers_by_job_, job, change)) recipes_to_check_.insert(job);
  std::set<std::string>& held = buffers_by_holder_[buffer.holder()];
  if (Written(change) && !buffer.holder().empty()) held.insert(key);
  if (Left(change)) held.erase(key);
  if (held.empty()) buffers_by_holder_.erase(buffer.holder());
  if (!Left(change)) return;
  // In a cluster, the store removes its own `mirror` tuples.
  if (!catalog_.mirrored() && catalog_.IsInStore(buffer))
    mirrors_to_check_.insert(buffer.array().buffer());
  for (const std::string& worker : catalog_.WorkersWith(buffer)) {
    copies_to_check_[worker].try_emplace(buffer.array().buffer());
  }
}

void BufferCollector::ObserveRecipe(const tuplespace::Change& change) {
  for (const std::string& input : InputsOf(schema::Body<v1::Request>(*change.tuple))) {
    if (UpdateCount(recipes_by_input_, input, change)) buffers_to_check_.insert(input);
  }
  if (Written(change)) recipes_to_check_.insert(change.tuple->key());
}

void BufferCollector::ObserveCopy(const tuplespace::Change& change) {
  const auto copy = schema::Body<v1::Copy>(*change.tuple);
  if (Written(change)) {
    if (!copy.foreign()) copies_to_check_[copy.worker()][copy.name()] = copy.made_for();
  } else if (const auto found = copies_to_check_.find(copy.worker());
             found != copies_to_check_.end()) {
    found->second.erase(copy.name());
  }
}

std::vector<v1::Transaction> BufferCollector::Step() {
  std::vector<v1::Transaction> transactions;
  buffers_to_check_.merge(catalog_.TakeMaybeUnneeded());
  for (const std::string& key : std::exchange(buffers_to_check_, {}))
    CollectBuffer(key, transactions);
  for (const std::string& key : std::exchange(recipes_to_check_, {})) {
    if (buffers_by_job_.contains(key) || !space_.Find(schema::kRecipe, key)) continue;
    schema::AddRemove(transactions.emplace_back(), schema::kRecipe, key);
  }
  for (const std::string& worker : std::exchange(workers_to_check_, {})) {
    const std::string key = schema::DiscardKey(worker);
    if (catalog_.workers().contains(worker) || !space_.Find(schema::kAssignment, key)) continue;
    schema::AddRemove(transactions.emplace_back(), schema::kAssignment, key);
  }
  for (const std::string& name : std::exchange(mirrors_to_check_, {})) {
    if (catalog_.FindByName(name) == nullptr)
      schema::AddRemove(transactions.emplace_back(), schema::kMirror, name);
  }
  if (transactions.empty()) DiscardCopies(transactions);
  return transactions;
}

void BufferCollector::CollectBuffer(const std::string& key,
                                    std::vector<v1::Transaction>& transactions) const {
  const v1::Buffer* found = catalog_.Find(key);
  if (found == nullptr) return;
  v1::Buffer buffer = *found;
  if (buffer.held() && !buffer.holder().empty() && !space_.Find(schema::kHolder, buffer.holder())) {
    buffer.set_held(false);
  } else {
    if (catalog_.IsNeeded(buffer) || !buffer.maker().empty()) return;
    if (!recipes_by_input_.contains(key)) {
      return schema::AddRemove(transactions.emplace_back(), schema::kBuffer, key);
    }
    if (!buffer.array().has_buffer()) return;
    // Free the bytes. The tuple stays for the recipes, with its checksum to verify a recomputation.
    buffer.mutable_array()->clear_buffer();
  }
  schema::AddPut(transactions.emplace_back(), schema::kBuffer, key, buffer);
}

// A worker has one discard at a time, so a busy one gets its names in batches.
void BufferCollector::DiscardCopies(std::vector<v1::Transaction>& transactions) {
  for (auto& [worker, copies] : copies_to_check_) {
    const std::string key = schema::DiscardKey(worker);
    if (copies.empty() || space_.Find(schema::kAssignment, key)) continue;
    std::erase_if(copies,
                  [&](const auto& copy) { return catalog_.FindByName(copy.first) != nullptr; });
    v1::DiscardAssignment assignment;
    for (const auto& [name, made_for] : copies) {
      if (space_.Find(schema::kRequest, made_for) || space_.Find(schema::kMove, made_for)) continue;
      assignment.add_names(name);
      if (assignment.names_size() == kMaxDiscarded) break;
    }
    if (assignment.names().empty()) continue;
    schema::AddAssignment(transactions.emplace_back(), key, assignment, worker);
  }
  std::erase_if(copies_to_check_, [](const auto& entry) { return entry.second.empty(); });
}

}  // namespace encke::broker
