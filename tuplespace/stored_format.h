// How a space is kept in a store: a v1::StoredLease under "l/ID" and a v1::Tuple under "t/ID", with
// the id as 16 hex digits. So leases load before the tuples that name them, and new keys ascend.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/functional/function_ref.h"
#include "tuplespace/record.h"
#include "tuplespace/store.h"

namespace encke::tuplespace {

inline constexpr absl::string_view kLeasePrefix = "l/";
inline constexpr absl::string_view kTuplePrefix = "t/";

// Unset unless `key` is exactly the key of some id under `prefix`.
std::optional<uint64_t> IdInKey(absl::string_view prefix, absl::string_view key);
std::string EncodeLease(absl::Duration ttl, const std::string& owner);
absl::StatusOr<TuplePtr> DecodeTuple(const std::string& key, const std::string& value);
// Turns an error about a stored entry into DATA_LOSS with the remedy. OK stays OK.
absl::Status AsDamage(const std::string& key, const absl::Status& status);

// The ids under one prefix whose stored entries are out of date.
class DirtySet {
 public:
  explicit DirtySet(absl::string_view prefix) : prefix_(prefix) {}

  void MarkWritten(uint64_t id, bool is_new, uint64_t bytes);
  // An entry that never reached the store needs no deletion, and is forgotten.
  void MarkRemoved(uint64_t id);
  // Appends a write for each id, and empties the set. `encode` returns nothing for a removed id.
  void TakeWrites(absl::FunctionRef<std::optional<StoredValue>(uint64_t id)> encode,
                  std::vector<Write>& writes);

  size_t size() const { return entries_.size(); }
  uint64_t bytes() const { return bytes_; }

 private:
  struct Entry {
    bool in_store = false;
    uint64_t bytes = 0;
  };

  const absl::string_view prefix_;
  absl::btree_map<uint64_t, Entry> entries_;
  uint64_t bytes_ = 0;
};

}  // namespace encke::tuplespace
