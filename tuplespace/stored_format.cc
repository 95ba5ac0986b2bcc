#include "tuplespace/stored_format.h"

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "tuplespace/validation.h"

namespace encke::tuplespace {
namespace {

constexpr uint64_t kDeletionBytes = 64;

std::string StoreKey(absl::string_view prefix, uint64_t id) {
  return absl::StrCat(prefix, absl::Hex(id, absl::kZeroPad16));
}

}  // namespace

std::optional<uint64_t> IdInKey(absl::string_view prefix, absl::string_view key) {
  absl::string_view digits = key;
  uint64_t id = 0;
  if (!absl::ConsumePrefix(&digits, prefix) || !absl::SimpleHexAtoi(digits, &id) || id == 0 ||
      StoreKey(prefix, id) != key) {
    return std::nullopt;
  }
  return id;
}

std::string EncodeLease(absl::Duration ttl, const std::string& owner) {
  v1::StoredLease stored;
  stored.set_ttl_seconds(absl::ToDoubleSeconds(ttl));
  stored.set_owner(owner);
  return stored.SerializeAsString();
}

absl::StatusOr<TuplePtr> DecodeTuple(const std::string& key, const std::string& value) {
  auto tuple = std::make_shared<v1::Tuple>();
  if (!tuple->ParseFromString(value) || IdInKey(kTuplePrefix, key) != tuple->id()) {
    return Invalid("not a tuple with that id");
  }
  // The check omits the body, since the id and taken_by may have taken a tuple past the size limit.
  std::unique_ptr<google::protobuf::Any> body(tuple->release_body());
  ENCKE_TRY(CheckTuple(*tuple));
  tuple->set_allocated_body(body.release());
  return TuplePtr(std::move(tuple));
}

absl::Status AsDamage(const std::string& key, const absl::Status& status) {
  if (status.ok()) return status;
  return absl::DataLossError(
      absl::StrCat("the stored entry '", Printable(key), "' is damaged (", status.message(),
                   "); restore the state from a backup, or move it away to start empty"));
}

void DirtySet::MarkWritten(uint64_t id, bool is_new, uint64_t bytes) {
  Entry& entry = entries_.try_emplace(id, Entry{.in_store = !is_new}).first->second;
  bytes_ += bytes - entry.bytes;
  entry.bytes = bytes;
}

void DirtySet::MarkRemoved(uint64_t id) {
  const auto found = entries_.find(id);
  if (found == entries_.end() || found->second.in_store) {
    return MarkWritten(id, /*is_new=*/false, kDeletionBytes);
  }
  bytes_ -= found->second.bytes;
  entries_.erase(found);
}

void DirtySet::TakeWrites(absl::FunctionRef<std::optional<StoredValue>(uint64_t id)> encode,
                          std::vector<Write>& writes) {
  for (const auto& [id, entry] : entries_) writes.push_back({StoreKey(prefix_, id), encode(id)});
  entries_.clear();
  bytes_ = 0;
}

}  // namespace encke::tuplespace
