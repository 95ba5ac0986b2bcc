// How a space lies in a store: a v1::StoredLease under "l/ID" and a v1::Tuple under "t/ID", with
// the id as 16 hex digits. So leases load before the tuples that name them, and new keys ascend.
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "tuplespace/space.h"
#include "tuplespace/validation.h"

namespace encke::tuplespace {
namespace {

constexpr absl::string_view kLeasePrefix = "l/";
constexpr absl::string_view kTuplePrefix = "t/";
constexpr uint64_t kDeletionBytes = 64;

std::string StoreKey(absl::string_view prefix, uint64_t id) {
  return absl::StrCat(prefix, absl::Hex(id, absl::kZeroPad16));
}

std::optional<uint64_t> IdInKey(absl::string_view prefix, absl::string_view key) {
  absl::string_view digits = key;
  uint64_t id = 0;
  if (!absl::ConsumePrefix(&digits, prefix) || !absl::SimpleHexAtoi(digits, &id) || id == 0 ||
      StoreKey(prefix, id) != key) {
    return std::nullopt;
  }
  return id;
}

absl::Status IfDamaged(const std::string& key, const absl::Status& status) {
  if (status.ok()) return status;
  return absl::DataLossError(
      absl::StrCat("the stored entry '", Printable(key), "' is damaged (", status.message(),
                   "); restore the state from a backup, or move it away to start empty"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Space>> Space::Open(Store& store, absl::Time now,
                                                   SpillPolicy spill) {
  auto space = std::make_unique<Space>(std::move(spill));
  const auto load = [&](const std::string& key, const std::string& value) {
    return IfDamaged(key, space->Load(key, value));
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
    if (write.value) ENCKE_TRY(IfDamaged(write.key, Load(write.key, *write.value)));
  }
  for (const Write& write : writes) {
    if (write.value) continue;
    const auto lease = leases_.find(IdInKey(kLeasePrefix, write.key).value_or(0));
    if (lease == leases_.end()) continue;
    if (!lease->second.owned.empty() || !lease->second.held.empty()) {
      return IfDamaged(write.key, Invalid("it ended before its tuples"));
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
  auto tuple = std::make_shared<v1::Tuple>();
  if (!tuple->ParseFromString(value) || IdInKey(kTuplePrefix, key) != tuple->id()) {
    return Invalid("not a tuple with that id");
  }
  for (const uint64_t lease : {tuple->lease(), tuple->taken_by()}) {
    if (lease != 0 && !leases_.contains(lease)) return Invalid("lease ", lease, " is missing");
  }
  if (Find(tuple->type(), tuple->key(), tuple->owner()))
    return Invalid("another tuple has its key");
  // The check omits the body, since the id and taken_by may have taken a tuple past the size limit.
  std::unique_ptr<google::protobuf::Any> body(tuple->release_body());
  ENCKE_TRY(CheckTuple(*tuple));
  tuple->set_allocated_body(body.release());
  Insert({tuple, Footprint(*tuple)});
  return absl::OkStatus();
}

void Space::MarkWritten(DirtById& dirt, uint64_t id, bool is_new, uint64_t bytes) {
  Dirt& entry = dirt.try_emplace(id, Dirt{.in_store = !is_new}).first->second;
  dirty_bytes_ += bytes - entry.bytes;
  entry.bytes = bytes;
}

void Space::MarkRemoved(DirtById& dirt, uint64_t id) {
  const auto found = dirt.find(id);
  if (found == dirt.end() || found->second.in_store) {
    MarkWritten(dirt, id, /*is_new=*/false, kDeletionBytes);
    return;
  }
  dirty_bytes_ -= found->second.bytes;
  dirt.erase(found);
}

bool Space::dirty() const { return !dirty_tuples_.empty() || !dirty_leases_.empty(); }

Batch Space::TakeBatch() {
  Batch batch{.term = position_.term, .number = ++position_.last_batch};
  batch.writes.reserve(dirty_leases_.size() + dirty_tuples_.size());
  for (const auto& [id, dirt] : dirty_leases_) {
    Write& write = batch.writes.emplace_back(Write{StoreKey(kLeasePrefix, id)});
    if (const auto lease = leases_.find(id); lease != leases_.end()) {
      v1::StoredLease stored;
      stored.set_ttl_seconds(absl::ToDoubleSeconds(lease->second.ttl));
      stored.set_owner(lease->second.owner);
      write.value = stored.SerializeAsString();
    }
  }
  for (const auto& [id, dirt] : dirty_tuples_) {
    Write& write = batch.writes.emplace_back(Write{StoreKey(kTuplePrefix, id)});
    if (const auto entry = tuples_.find(id); entry != tuples_.end()) {
      write.value = entry->second.Encode();
    }
  }
  dirty_leases_.clear();
  dirty_tuples_.clear();
  dirty_bytes_ = 0;
  return batch;
}

}  // namespace encke::tuplespace
