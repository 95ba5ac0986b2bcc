#include "tuplespace/space.h"

#include <algorithm>
#include <iterator>

#include "base/status.h"
#include "tuplespace/matching.h"
#include "tuplespace/transaction_applier.h"
#include "tuplespace/validation.h"

namespace encke::tuplespace {

absl::StatusOr<std::unique_ptr<Space>> Space::Open(Store& store, absl::Time now,
                                                   SpillPolicy spill) {
  auto space = std::make_unique<Space>(std::move(spill));
  const auto load = [&](const std::string& key, const std::string& value) {
    return AsDamage(key, space->Load(key, value));
  };
  ENCKE_ASSIGN(const Position position, store.BeginTerm(load));
  ENCKE_TRY(space->Lead(position, now));
  return space;
}

absl::Status Space::Follow(const std::vector<Write>& writes) {
  // Old tuples go first, as new ones may reuse their keys. Leases go last, as tuples name them.
  for (const Write& write : writes) {
    const std::optional<uint64_t> id = IdInKey(kTuplePrefix, write.key);
    if (id && tuples_.contains(*id)) Extract(*id);
  }
  for (const Write& write : writes) {
    if (write.value) ENCKE_TRY(AsDamage(write.key, Load(write.key, write.value->Encode())));
  }
  for (const Write& write : writes) {
    if (write.value) continue;
    const auto lease = leases_.find(IdInKey(kLeasePrefix, write.key).value_or(0));
    if (lease == leases_.end()) continue;
    if (!lease->second.owned.empty() || !lease->second.held.empty()) {
      return AsDamage(write.key, Invalid("it ended before its tuples"));
    }
    --lease_counts_[lease->second.owner];
    leases_.erase(lease);
  }
  return absl::OkStatus();
}

absl::Status Space::Lead(const Position& position, absl::Time now) {
  position_ = position;
  for (auto& [id, lease] : leases_) SetDeadline(id, lease, now + lease.ttl);
  if (term() >> (64 - kCounterBits) == 0) return absl::OkStatus();
  return absl::ResourceExhaustedError("the store has used all its terms; start a new one");
}

absl::Status Space::Load(const std::string& key, const std::string& value) {
  if (const std::optional<uint64_t> id = IdInKey(kLeasePrefix, key)) {
    v1::StoredLease stored;
    if (!stored.ParseFromString(value)) return Invalid("not a lease");
    const auto [lease, added] = leases_.try_emplace(*id);
    if (added) ++lease_counts_[lease->second.owner = stored.owner()];
    return CheckTtl(lease->second.ttl = absl::Seconds(stored.ttl_seconds()));
  }
  ENCKE_ASSIGN(const TuplePtr tuple, DecodeTuple(key, value));
  for (const uint64_t lease : {tuple->lease(), tuple->taken_by()}) {
    if (lease != 0 && !leases_.contains(lease)) return Invalid("lease ", lease, " is missing");
  }
  if (Find(tuple->type(), tuple->key(), tuple->owner()))
    return Invalid("another tuple has its key");
  Insert({tuple, Footprint(*tuple)});
  return absl::OkStatus();
}

Batch Space::TakeBatch() {
  const auto encode_lease = [this](uint64_t id) -> std::optional<StoredValue> {
    const auto found = leases_.find(id);
    if (found == leases_.end()) return std::nullopt;
    return EncodeLease(found->second.ttl, found->second.owner);
  };
  const auto encode_tuple = [this](uint64_t id) {
    const auto found = tuples_.find(id);
    return found == tuples_.end() ? std::nullopt : std::optional(found->second.stored_value());
  };
  Batch batch{.term = position_.term, .number = ++position_.last_batch};
  batch.writes.reserve(dirty_leases_.size() + dirty_tuples_.size());
  dirty_leases_.TakeWrites(encode_lease, batch.writes);
  dirty_tuples_.TakeWrites(encode_tuple, batch.writes);
  return batch;
}

absl::StatusOr<Space::Outcome> Space::Attempt(v1::Transaction& transaction,
                                              const ReplyBudget& budget) {
  int64_t unlimited = INT64_MAX;
  return Attempt(transaction, budget, unlimited);
}

absl::StatusOr<Space::Outcome> Space::Attempt(v1::Transaction& transaction,
                                              const ReplyBudget& budget, int64_t& fields_left) {
  ENCKE_TRY(CheckTransaction(transaction));
  TransactionApplier applier(*this, budget, fields_left);
  for (v1::Operation& operation : *transaction.mutable_operations()) {
    if (absl::Status status = applier.Run(operation); !status.ok()) {
      applier.Undo();
      return status;
    }
  }
  return applier.Commit();
}

absl::StatusOr<Space::Results> Space::Apply(v1::Transaction transaction) {
  ENCKE_ASSIGN(Outcome outcome, Attempt(transaction, {}));
  return std::move(outcome.results);
}

absl::StatusOr<uint64_t> Space::NextId() {
  if ((id_counter_ + 1) >> kCounterBits != 0) {
    return absl::ResourceExhaustedError("this term has used all its ids; restart the broker");
  }
  return position_.term << kCounterBits | ++id_counter_;
}

std::vector<const Record*> Space::Select(const v1::Template& pattern, size_t limit, bool even_taken,
                                         int64_t& fields_left) const {
  if (limit == 0) return {};
  if (pattern.id() != 0) {
    const auto found = tuples_.find(pattern.id());
    if (found == tuples_.end()) return {};
    ++examined_count_;
    const TuplePtr tuple = found->second.head();
    if ((tuple->taken_by() != 0 && !even_taken) || !Matches(pattern, *tuple)) return {};
    return {&found->second};
  }
  std::vector<uint64_t> ids;
  examined_count_ += untaken_.Select(pattern, limit, ids, fields_left);
  if (even_taken) examined_count_ += taken_.Select(pattern, limit, ids, fields_left);
  if (fields_left < 0) return {};
  std::sort(ids.begin(), ids.end());
  ids.resize(std::min(limit, ids.size()));
  std::vector<const Record*> matches;
  matches.reserve(ids.size());
  for (const uint64_t id : ids) matches.push_back(&tuples_.at(id));
  return matches;
}

std::vector<TuplePtr> Space::Read(const v1::Template& pattern, size_t limit) const {
  std::vector<TuplePtr> tuples;
  int64_t unlimited = INT64_MAX;
  std::ranges::transform(Select(pattern, limit, /*even_taken=*/true, unlimited),
                         std::back_inserter(tuples), &Record::tuple);
  return tuples;
}

std::vector<TupleRef> Space::ReadRefs(const v1::Template& pattern, size_t limit) const {
  int64_t unlimited = INT64_MAX;
  return ReadRefs(pattern, limit, unlimited);
}

std::vector<TupleRef> Space::ReadRefs(const v1::Template& pattern, size_t limit,
                                      int64_t& fields_left) const {
  std::vector<TupleRef> tuples;
  std::ranges::transform(Select(pattern, limit, /*even_taken=*/true, fields_left),
                         std::back_inserter(tuples), &Record::ref);
  return tuples;
}

std::vector<TupleRef> Space::Newest(const std::string& type, uint64_t before_id,
                                    size_t limit) const {
  std::vector<uint64_t> ids;
  untaken_.Newest(type, before_id, limit, ids);
  std::vector<TupleRef> tuples;
  tuples.reserve(ids.size());
  for (const uint64_t id : ids) tuples.push_back(tuples_.at(id).ref());
  return tuples;
}

const Record* Space::FindRecord(const std::string& type, const std::string& key,
                                const std::string& owner) const {
  const Record* record = untaken_.Find(owner, type, key);
  return record != nullptr ? record : taken_.Find(owner, type, key);
}

TuplePtr Space::Find(const std::string& type, const std::string& key,
                     const std::string& owner) const {
  const Record* record = FindRecord(type, key, owner);
  return record == nullptr ? nullptr : record->tuple();
}

std::optional<TupleRef> Space::FindRef(const std::string& type, const std::string& key) const {
  const Record* record = FindRecord(type, key, {});
  return record == nullptr ? std::nullopt : std::optional(record->ref());
}

std::vector<const Record*> Space::OldestFirst() const {
  std::vector<const Record*> records;
  records.reserve(tuples_.size());
  for (const auto& [id, record] : tuples_) records.push_back(&record);
  std::ranges::sort(records, {}, &Record::id);
  return records;
}

std::vector<TupleRef> Space::Snapshot(absl::FunctionRef<bool(const v1::Tuple&)> wanted) const {
  std::vector<TupleRef> tuples;
  for (const Record* record : OldestFirst()) {
    if (wanted(*record->head())) tuples.push_back(record->ref());
  }
  return tuples;
}

bool Space::Spills(const v1::Tuple& tuple) const {
  // A smaller body would leave most of a block of the file empty.
  constexpr size_t kSmallestSpilledBytes = 2 * kKiB;
  return spill_.file != nullptr && tuple.body().value().size() >= kSmallestSpilledBytes &&
         spill_.applies_to(tuple);
}

uint64_t Space::ResidentBytes(const v1::Tuple& tuple) const {
  const bool body_is_free = !spill_.counts_toward_capacity && Spills(tuple);
  return Footprint(tuple) - (body_is_free ? tuple.body().value().size() : 0);
}

void Space::SpillBeyondWindow() {
  for (; to_spill_bytes_ > spill_.window_bytes; to_spill_.pop_front()) {
    const auto [id, bytes] = to_spill_.front();
    to_spill_bytes_ -= bytes;
    const auto found = tuples_.find(id);
    if (found == tuples_.end() || found->second.spilled_bytes() > 0) continue;
    found->second.Spill(*spill_.file);
    spilled_bytes_ += found->second.spilled_bytes();
  }
}

void Space::Insert(const Entry& entry) {
  const v1::Tuple& tuple = *entry.tuple;
  const Record& record = tuples_.try_emplace(tuple.id(), entry.tuple, entry.bytes).first->second;
  (tuple.taken_by() == 0 ? untaken_ : taken_).Insert(record, tuple);
  if (tuple.lease() != 0) leases_.at(tuple.lease()).owned.insert(tuple.id());
  if (tuple.taken_by() != 0) leases_.at(tuple.taken_by()).held.insert(tuple.id());
  bytes_ += entry.bytes;
  if (Spills(tuple)) {
    to_spill_.emplace_back(tuple.id(), entry.bytes);
    to_spill_bytes_ += entry.bytes;
    SpillBeyondWindow();
  }
  for (parsed_.push_back(tuple.id()); parsed_.size() > parsed_tuples_; parsed_.pop_front()) {
    if (const auto old = tuples_.find(parsed_.front()); old != tuples_.end()) old->second.Pack();
  }
}

Space::Entry Space::Extract(uint64_t id) {
  const auto found = tuples_.find(id);
  Entry entry{found->second.tuple(), found->second.bytes()};
  const v1::Tuple& tuple = *entry.tuple;
  (tuple.taken_by() == 0 ? untaken_ : taken_).Erase(tuple);
  spilled_bytes_ -= found->second.spilled_bytes();
  tuples_.erase(found);
  if (tuple.lease() != 0) leases_.at(tuple.lease()).owned.erase(id);
  if (tuple.taken_by() != 0) leases_.at(tuple.taken_by()).held.erase(id);
  bytes_ -= entry.bytes;
  return entry;
}

Space::Entry Space::Reassign(uint64_t id, uint64_t taken_by) {
  Entry original = Extract(id);
  auto copy = std::make_shared<v1::Tuple>(*original.tuple);
  copy->set_taken_by(taken_by);
  Insert({std::move(copy), original.bytes});
  return original;
}

void Space::Publish(Change change, uint64_t bytes) {
  if (change.kind == v1::Change::REMOVED || change.kind == v1::Change::EXPIRED) {
    dirty_tuples_.MarkRemoved(change.tuple->id());
  } else {
    dirty_tuples_.MarkWritten(change.tuple->id(), change.kind == v1::Change::WRITTEN, bytes);
  }
  change.sequence = change_count_++;
  changes_.push_back(std::move(change));
}

void Space::Replay(absl::FunctionRef<void(const Change&)> observer) const {
  for (const Record* record : OldestFirst()) observer({v1::Change::WRITTEN, record->tuple()});
}

void Space::SetDeadline(uint64_t id, Lease& lease, absl::Time deadline) {
  deadlines_.erase({lease.deadline, id});
  lease.deadline = deadline;
  deadlines_.emplace(deadline, id);
}

absl::StatusOr<uint64_t> Space::GrantLease(absl::Duration ttl, absl::Time now,
                                           const std::string& owner) {
  ENCKE_TRY(CheckTtl(ttl));
  if (leases_.size() >= kMaxLeases) {
    return absl::ResourceExhaustedError(absl::StrCat("the space has its limit of ", kMaxLeases,
                                                     " leases; revoke some or let them end"));
  }
  ENCKE_ASSIGN(const uint64_t id, NextId());
  Lease& lease = leases_[id];
  lease.ttl = ttl;
  ++lease_counts_[lease.owner = owner];
  SetDeadline(id, lease, now + ttl);
  dirty_leases_.MarkWritten(id, /*is_new=*/true, sizeof(Lease));
  return id;
}

absl::Status NoSuchLease(uint64_t lease) {
  return absl::FailedPreconditionError(
      absl::StrCat("lease ", lease, " has ended or was never granted; ask for a new one"));
}

absl::Status Space::CheckLease(uint64_t lease) const {
  return leases_.contains(lease) ? absl::OkStatus() : NoSuchLease(lease);
}

bool Space::OwnsLease(const std::string& owner, uint64_t lease) const {
  const auto found = leases_.find(lease);
  return found != leases_.end() && found->second.owner == owner;
}

size_t Space::LeaseCount(const std::string& owner) const {
  const auto found = lease_counts_.find(owner);
  return found == lease_counts_.end() ? 0 : found->second;
}

absl::Status Space::RenewLease(uint64_t lease, absl::Time now) {
  ENCKE_TRY(CheckLease(lease));
  Lease& renewed = leases_.at(lease);
  SetDeadline(lease, renewed, now + renewed.ttl);
  return absl::OkStatus();
}

void Space::ShortenLease(uint64_t lease, absl::Time deadline) {
  const auto found = leases_.find(lease);
  if (found != leases_.end() && deadline < found->second.deadline) {
    SetDeadline(lease, found->second, deadline);
  }
}

void Space::RevokeLease(uint64_t lease) {
  const auto found = leases_.find(lease);
  if (found == leases_.end()) return;
  const Lease& ended = found->second;
  while (!ended.owned.empty()) {
    const Entry entry = Extract(*ended.owned.begin());
    Publish({v1::Change::EXPIRED, entry.tuple}, entry.bytes);
  }
  while (!ended.held.empty()) {
    const uint64_t id = *ended.held.begin();
    const Entry original = Reassign(id, 0);
    Publish({v1::Change::RETURNED, tuples_.at(id).tuple()}, original.bytes);
  }
  deadlines_.erase({ended.deadline, lease});
  --lease_counts_[ended.owner];
  leases_.erase(found);
  dirty_leases_.MarkRemoved(lease);
  ++ended_lease_count_;
}

void Space::ExpireLeases(absl::Time now) {
  while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
    RevokeLease(deadlines_.begin()->second);
  }
}

absl::Time Space::NextExpiry() const {
  return deadlines_.empty() ? absl::InfiniteFuture() : deadlines_.begin()->first;
}

std::vector<TuplePtr> Space::HeldBy(uint64_t lease) const {
  std::vector<TuplePtr> held;
  if (const auto found = leases_.find(lease); found != leases_.end()) {
    for (const uint64_t id : found->second.held) held.push_back(tuples_.at(id).tuple());
  }
  return held;
}

}  // namespace encke::tuplespace
