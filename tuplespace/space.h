// The tuple space in memory. It belongs to one thread and is deterministic: it reads no clock, and
// does no I/O except to an optional spill file.
#pragma once

#include <deque>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/units.h"
#include "encke/v1/tuples.pb.h"
#include "tuplespace/index.h"
#include "tuplespace/store.h"
#include "tuplespace/stored_format.h"

namespace encke::tuplespace {

inline constexpr uint64_t kMaxSpaceBytes = 2 * kGiB;

struct Change {
  v1::Change::Kind kind;
  // For REMOVED and EXPIRED, this is the tuple as it last was, with its taken_by.
  TuplePtr tuple;
  // For REMOVED: an out with the same key replaced the tuple. The next change is that WRITTEN.
  bool replaced = false;
  // For REMOVED: the holder of the tuple settled it.
  bool settled = false;
  // How many changes came before this one since the space was opened.
  uint64_t sequence = 0;
};

// Limits what a transaction reads and takes to what its reply can carry.
struct ReplyBudget {
  // Past this total, an operation stops after its first match.
  uint64_t soft_bytes = std::numeric_limits<uint64_t>::max();
  // If even a first match would pass this total, the transaction is RESOURCE_EXHAUSTED.
  uint64_t hard_bytes = std::numeric_limits<uint64_t>::max();
};

// Says which tuples have their bodies moved from memory to disk.
struct SpillPolicy {
  // If null, nothing is spilled.
  std::shared_ptr<SpillFile> file;
  std::function<bool(const v1::Tuple&)> applies_to;
  // Whether spilled bytes count toward the capacity, as they must if the store's size sets it.
  bool counts_toward_capacity = true;
  // The newest tuples stay in memory up to this total size, since most are removed soon.
  uint64_t window_bytes = 16 * kMiB;
};

// The FAILED_PRECONDITION error for a lease that has ended or never existed.
absl::Status NoSuchLease(uint64_t lease);

class Space {
 public:
  // Begins a new term in `store`, and loads it. Each stored lease gets its full time from `now`.
  static absl::StatusOr<std::unique_ptr<Space>> Open(Store& store, absl::Time now,
                                                     SpillPolicy spill = {});
  // Makes an empty replica. It may be read, but until Lead is called only Follow may change it.
  explicit Space(SpillPolicy spill = {}) : spill_(std::move(spill)) {}
  // Applies the writes that the leader has stored, in key order. It reports no Change.
  absl::Status Follow(const std::vector<Write>& writes);
  // Makes a replica the leader, in the term that `position` begins. Leases are renewed at `now`.
  absl::Status Lead(const Position& position, absl::Time now);

  uint64_t term() const { return position_.term; }
  // Whether the tuple was written in an earlier term, and so was loaded from the store.
  bool Inherited(const v1::Tuple& tuple) const { return tuple.id() >> kCounterBits < term(); }

  // Every tuple so far has this id or a lower one, and every later tuple has a higher one.
  uint64_t last_id() const { return term() << kCounterBits | id_counter_; }

  // Applies a transaction atomically, and returns the tuples that each operation wrote, read or
  // took. It never blocks, but gives NOT_FOUND if a rd or in has no match, ALREADY_EXISTS if a key
  // is in use, and FAILED_PRECONDITION if a lease has ended or no longer holds the tuple to settle.
  using Results = std::vector<std::vector<TuplePtr>>;
  absl::StatusOr<Results> Apply(v1::Transaction transaction);

  struct Outcome {
    Results results;
    // The operations that the budget cut short.
    std::vector<int> truncated;
  };
  // Like Apply. Success moves the tuples out of `transaction`; failure leaves it fit for a retry.
  absl::StatusOr<Outcome> Attempt(v1::Transaction& transaction, const ReplyBudget& budget);
  // This overload bounds the cost: it subtracts the fields that it examines or undoes from
  // `fields_left`, and gives RESOURCE_EXHAUSTED if that is negative after a search.
  absl::StatusOr<Outcome> Attempt(v1::Transaction& transaction, const ReplyBudget& budget,
                                  int64_t& fields_left);

  // The oldest matches, taken or not.
  std::vector<TuplePtr> Read(const v1::Template& pattern, size_t limit) const;
  // Like Read, but does not load spilled bodies, so they need not all be in memory at once.
  std::vector<TupleRef> ReadRefs(const v1::Template& pattern, size_t limit) const;
  // This overload bounds the cost, and returns nothing if it leaves `fields_left` negative.
  std::vector<TupleRef> ReadRefs(const v1::Template& pattern, size_t limit,
                                 int64_t& fields_left) const;
  // The untaken tuples of a type that have no owner and an id below `before_id`, newest first.
  std::vector<TupleRef> Newest(const std::string& type, uint64_t before_id, size_t limit) const;
  // Null if there is none.
  TuplePtr Find(const std::string& type, const std::string& key,
                const std::string& owner = {}) const;
  // Like Find for a tuple that has no owner, but does not load a spilled body.
  std::optional<TupleRef> FindRef(const std::string& type, const std::string& key) const;
  // The tuples of any owner that `wanted` accepts, oldest first. `wanted` sees no spilled body.
  std::vector<TupleRef> Snapshot(absl::FunctionRef<bool(const v1::Tuple&)> wanted) const;

  absl::StatusOr<uint64_t> GrantLease(absl::Duration ttl, absl::Time now,
                                      const std::string& owner = {});
  bool OwnsLease(const std::string& owner, uint64_t lease) const;
  size_t LeaseCount(const std::string& owner) const;
  // FAILED_PRECONDITION if the lease has ended.
  absl::Status RenewLease(uint64_t lease, absl::Time now);
  // Makes the lease end by `deadline`, unless it is renewed.
  void ShortenLease(uint64_t lease, absl::Time deadline);
  void RevokeLease(uint64_t lease);
  void ExpireLeases(absl::Time now);
  // InfiniteFuture if there is no lease.
  absl::Time NextExpiry() const;
  // FAILED_PRECONDITION if the lease has ended.
  absl::Status CheckLease(uint64_t lease) const;
  // The tuples taken under a lease, oldest first.
  std::vector<TuplePtr> HeldBy(uint64_t lease) const;

  // The changes since the last call, in order.
  std::vector<Change> TakeChanges() { return std::exchange(changes_, {}); }
  const std::vector<Change>& pending_changes() const { return changes_; }
  // Reports every tuple of any owner as WRITTEN, oldest first, so that an observer can rebuild its
  // state. The observer must not change the space.
  void Replay(absl::FunctionRef<void(const Change&)> observer) const;

  // Whether the store lacks any change, and the batch that brings the store up to date.
  bool dirty() const { return dirty_tuples_.size() + dirty_leases_.size() > 0; }
  Batch TakeBatch();

  // How much of the capacity the tuples take, with an allowance for their indexes.
  uint64_t bytes() const { return bytes_ - (spill_.counts_toward_capacity ? 0 : spilled_bytes_); }
  // What the tuple would add to bytes() in the long run, that is, after any spilling.
  uint64_t ResidentBytes(const v1::Tuple& tuple) const;
  bool spilled_counts_toward_capacity() const { return spill_.counts_toward_capacity; }
  // The bytes() that the store has room for. Callers, not the space, refuse new work beyond it.
  uint64_t capacity_bytes() const { return capacity_bytes_; }
  void set_capacity_bytes(uint64_t bytes) { capacity_bytes_ = bytes; }
  // How many of the newest tuples stay parsed.
  void set_parsed_tuples(size_t count) { parsed_tuples_ = count; }
  // About the size of the next batch.
  uint64_t dirty_bytes() const { return dirty_tuples_.bytes() + dirty_leases_.bytes(); }
  // These three count from when the space was opened.
  uint64_t change_count() const { return change_count_; }
  uint64_t ended_lease_count() const { return ended_lease_count_; }
  // The number of tuples that were tested against a template, which measures the cost of searches.
  uint64_t examined_count() const { return examined_count_; }

 private:
  friend class TransactionApplier;

  struct Entry {
    TuplePtr tuple;
    uint64_t bytes = 0;
  };
  struct Lease {
    absl::Duration ttl;
    absl::Time deadline;
    std::string owner;
    // The tuples that vanish when the lease ends, and those that it has taken, which then return.
    absl::btree_set<uint64_t> owned;
    absl::btree_set<uint64_t> held;
  };

  // An id is a term followed by a counter, so none recurs after a crash that lost changes.
  static constexpr int kCounterBits = 40;

  absl::StatusOr<uint64_t> NextId();
  std::vector<const Record*> Select(const v1::Template& pattern, size_t limit, bool even_taken,
                                    int64_t& fields_left) const;
  const Record* FindRecord(const std::string& type, const std::string& key,
                           const std::string& owner) const;
  std::vector<const Record*> OldestFirst() const;
  bool Spills(const v1::Tuple& tuple) const;
  void SpillBeyondWindow();
  // These two keep the indexes and the leases consistent with the tuples, but publish no change.
  void Insert(const Entry& entry);
  Entry Extract(uint64_t id);
  // Replaces a tuple with a copy that has this `taken_by`, and returns the original.
  Entry Reassign(uint64_t id, uint64_t taken_by);
  // Queues a change for the observers, and marks its tuple dirty for the store.
  void Publish(Change change, uint64_t bytes);
  void SetDeadline(uint64_t id, Lease& lease, absl::Time deadline);
  // Adds one stored entry, and publishes no change.
  absl::Status Load(const std::string& key, const std::string& value);

  Position position_;
  uint64_t id_counter_ = 0;
  absl::node_hash_map<uint64_t, Record> tuples_;
  // The ids of the tuples that are not packed yet, oldest first. Some may have been removed since.
  std::deque<uint64_t> parsed_;
  size_t parsed_tuples_ = 16384;
  const SpillPolicy spill_;
  // The ids and sizes of the tuples that are yet to be spilled. Some may have been removed since.
  std::deque<std::pair<uint64_t, uint64_t>> to_spill_;
  uint64_t to_spill_bytes_ = 0;
  uint64_t spilled_bytes_ = 0;
  // Taken tuples have an index of their own, so that `in` never has to skip over them.
  Index untaken_;
  Index taken_;
  absl::flat_hash_map<uint64_t, Lease> leases_;
  absl::flat_hash_map<std::string, size_t> lease_counts_;
  absl::btree_set<std::pair<absl::Time, uint64_t>> deadlines_;
  std::vector<Change> changes_;
  DirtySet dirty_tuples_{kTuplePrefix};
  DirtySet dirty_leases_{kLeasePrefix};
  uint64_t bytes_ = 0;
  uint64_t capacity_bytes_ = kMaxSpaceBytes;
  uint64_t change_count_ = 0;
  uint64_t ended_lease_count_ = 0;
  mutable uint64_t examined_count_ = 0;
};

}  // namespace encke::tuplespace
