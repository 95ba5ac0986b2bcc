// The tuple space in memory: one thread's, deterministic, with no clock or I/O of its own.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "encke/v1/tuples.pb.h"
#include "tuplespace/store.h"

namespace encke::tuplespace {

// Tuples never change. Taking one replaces it with a copy that has the same id.
using TuplePtr = std::shared_ptr<const v1::Tuple>;

struct Change {
  v1::Change::Kind kind;
  // A REMOVED or EXPIRED tuple is as it last was, with its taken_by.
  TuplePtr tuple;
  // For REMOVED: an out with the same key did it, and its WRITTEN comes next.
  bool replaced = false;
};

class Space {
 public:
  // Begins a new term in `store`, and loads it. Stored leases start afresh from `now`.
  static absl::StatusOr<std::unique_ptr<Space>> Open(Store& store, absl::Time now);
  uint64_t term() const;

  // Never blocks: NOT_FOUND if a rd or in has no match. ALREADY_EXISTS if a key is in use.
  // FAILED_PRECONDITION if a lease has ended or no longer holds the tuple to settle.
  // Gives the tuples that each operation wrote, read or took.
  using Results = std::vector<std::vector<TuplePtr>>;
  absl::StatusOr<Results> Apply(v1::Transaction transaction);

  // The oldest matches, taken or not.
  std::vector<TuplePtr> Read(const v1::Template& pattern, size_t limit) const;
  // Null if there is none.
  TuplePtr Find(const std::string& type, const std::string& key) const;

  absl::StatusOr<uint64_t> GrantLease(absl::Duration ttl, absl::Time now);
  // FAILED_PRECONDITION if it has ended.
  absl::Status RenewLease(uint64_t lease, absl::Time now);
  // Makes it end by `deadline` unless renewed.
  void ShortenLease(uint64_t lease, absl::Time deadline);
  void RevokeLease(uint64_t lease);
  void ExpireLeases(absl::Time now);
  // InfiniteFuture if there is no lease.
  absl::Time NextExpiry() const;

  // The changes since the last call, in order.
  std::vector<Change> TakeChanges();
  // Every stored tuple as WRITTEN, oldest first, from which an observer rebuilds its state.
  std::vector<Change> Snapshot() const;

  // Whether the store lacks anything, and if so the batch that brings it up to date.
  bool dirty() const;
  Batch TakeBatch();
};

}  // namespace encke::tuplespace
