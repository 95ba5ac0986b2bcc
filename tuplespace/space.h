// The tuple space in memory: one thread's, deterministic, with no clock, and no I/O but to an
// optional spill file.
#pragma once

#include <deque>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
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

namespace encke::tuplespace {

inline constexpr uint64_t kMaxSpaceBytes = 2 * kGiB;

struct Change {
  v1::Change::Kind kind;
  // A REMOVED or EXPIRED tuple is as it last was, with its taken_by.
  TuplePtr tuple;
  // For REMOVED: an out with the same key did it, and its WRITTEN comes next.
  bool replaced = false;
  // For REMOVED: its holder settled it.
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

// Which tuples' bodies wait on disk.
struct SpillPolicy {
  // If null, none do.
  std::shared_ptr<SpillFile> file;
  std::function<bool(const v1::Tuple&)> applies_to;
  // Whether they still count toward the capacity, as they must if the store's room is what sets it.
  bool take_capacity = true;
  // The newest stay in memory up to this size, since most tuples go soon.
  uint64_t window_bytes = 16 * kMiB;
};

// FAILED_PRECONDITION, for a lease that is not there.
absl::Status NoSuchLease(uint64_t lease);

class Space {
 public:
  // Begins a new term in `store`, and loads it. Stored leases start afresh from `now`.
  static absl::StatusOr<std::unique_ptr<Space>> Open(Store& store, absl::Time now,
                                                     SpillPolicy spill = {});
  // An empty replica. It may be read, and changes only by Follow until it leads.
  explicit Space(SpillPolicy spill = {}) : spill_(std::move(spill)) {}
  // Applies what another space has stored, in the order of the keys. No observer hears of it.
  absl::Status Follow(const std::vector<Write>& writes);
  // Takes over the store, in the term that has begun there. Leases start afresh from `now`.
  absl::Status Lead(const Position& position, absl::Time now);

  uint64_t term() const;
  // Whether it was loaded from the store, and has not been written again since.
  bool Inherited(const v1::Tuple& tuple) const { return tuple.id() >> kCounterBits < term(); }

  // Every tuple so far has this id or a lower one, and every later tuple has a higher one.
  uint64_t last_id() const { return term() << kCounterBits | id_counter_; }

  // Never blocks: NOT_FOUND if a rd or in has no match. ALREADY_EXISTS if a key is in use.
  // FAILED_PRECONDITION if a lease has ended or no longer holds the tuple to settle.
  // Gives the tuples that each operation wrote, read or took.
  using Results = std::vector<std::vector<TuplePtr>>;
  absl::StatusOr<Results> Apply(v1::Transaction transaction);

  struct Outcome {
    Results results;
    // The operations that the budget cut short.
    std::vector<int> truncated;
  };
  // As Apply. Success moves the tuples out of `transaction`; failure leaves it fit for another try.
  absl::StatusOr<Outcome> Attempt(v1::Transaction& transaction, const ReplyBudget& budget);
  // The same, at a bounded cost: it takes the fields that it examines or undoes from `fields_left`,
  // and is RESOURCE_EXHAUSTED if a search finds that negative.
  absl::StatusOr<Outcome> Attempt(v1::Transaction& transaction, const ReplyBudget& budget,
                                  int64_t& fields_left);

  // The oldest matches, taken or not.
  std::vector<TuplePtr> Read(const v1::Template& pattern, size_t limit) const;
  // The same, for a caller that may not need them all in memory at once.
  std::vector<TupleRef> ReadRefs(const v1::Template& pattern, size_t limit) const;
  // The same at a bounded cost. It gives nothing if it leaves `fields_left` negative.
  std::vector<TupleRef> ReadRefs(const v1::Template& pattern, size_t limit,
                                 int64_t& fields_left) const;
  // The pool's untaken tuples of a type whose ids are below `before_id`, newest first.
  std::vector<TupleRef> Newest(const std::string& type, uint64_t before_id, size_t limit) const;
  // Null if there is none.
  TuplePtr Find(const std::string& type, const std::string& key,
                const std::string& owner = {}) const;
  // The same for one of the pool's own, with the same caveat as ReadRefs.
  std::optional<TupleRef> FindRef(const std::string& type, const std::string& key) const;
  // Every tuple of any owner, oldest first, that `wanted` accepts. That may not see their bodies.
  std::vector<TupleRef> Snapshot(absl::FunctionRef<bool(const v1::Tuple&)> wanted) const;

  absl::StatusOr<uint64_t> GrantLease(absl::Duration ttl, absl::Time now,
                                      const std::string& owner = {});
  bool OwnsLease(const std::string& owner, uint64_t lease) const;
  size_t LeaseCount(const std::string& owner) const;
  // FAILED_PRECONDITION if it has ended.
  absl::Status RenewLease(uint64_t lease, absl::Time now);
  // Makes it end by `deadline` unless renewed.
  void ShortenLease(uint64_t lease, absl::Time deadline);
  void RevokeLease(uint64_t lease);
  void ExpireLeases(absl::Time now);
  // InfiniteFuture if there is no lease.
  absl::Time NextExpiry() const;
  // FAILED_PRECONDITION if it has ended.
  absl::Status CheckLease(uint64_t lease) const;
  // The tuples taken under a lease, oldest first.
  std::vector<TuplePtr> HeldBy(uint64_t lease) const;

  // The changes since the last call, in order.
  std::vector<Change> TakeChanges();
  const std::vector<Change>& pending_changes() const { return changes_; }
  // Tells of every stored tuple of any owner as WRITTEN, oldest first, from which an observer
  // rebuilds its state. It must not change the space.
  void Replay(absl::FunctionRef<void(const Change&)> observer) const;

  // Whether the store lacks anything, and if so the batch that brings it up to date.
  bool dirty() const;
  Batch TakeBatch();

  // What the tuples take of the capacity, with an allowance for their indexes.
  uint64_t bytes() const { return bytes_ - (spill_.take_capacity ? 0 : spilled_bytes_); }
  // What this one would add to that, once it had been there a while.
  uint64_t LastingBytes(const v1::Tuple& tuple) const;
  bool spilled_take_capacity() const { return spill_.take_capacity; }
  // How many such bytes its store has room for. Those who bring new work stop there.
  uint64_t capacity_bytes() const { return capacity_bytes_; }
  void set_capacity_bytes(uint64_t bytes) { capacity_bytes_ = bytes; }
  // How many of the newest tuples stay parsed.
  void set_parsed_tuples(size_t count) { parsed_tuples_ = count; }
  // About the size of the next batch.
  uint64_t dirty_bytes() const { return dirty_bytes_; }
  // Counts since the space was opened.
  uint64_t change_count() const { return change_count_; }
  uint64_t ended_lease_count() const { return ended_lease_count_; }
  // Tuples that were tested against a template, which is what a search costs.
  uint64_t examined_count() const { return examined_count_; }

 private:
  class Applier;

  struct Entry {
    TuplePtr tuple;
    uint64_t bytes = 0;
  };
  struct Lease {
    absl::Duration ttl;
    absl::Time deadline;
    std::string owner;
    absl::btree_set<uint64_t> owned;
    absl::btree_set<uint64_t> held;
  };
  // A tuple or lease that differs from the store's.
  struct Dirt {
    bool in_store = false;
    uint64_t bytes = 0;
  };
  using DirtById = absl::btree_map<uint64_t, Dirt>;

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
  // These two keep the indexes and leases in step with the tuples, and tell nobody.
  void Insert(const Entry& entry);
  Entry Extract(uint64_t id);
  // Puts a copy with another taken_by in the place of a tuple, and gives the original.
  Entry Reassign(uint64_t id, uint64_t taken_by);
  // Tells the observers and the store.
  void Publish(Change change, uint64_t bytes);
  void SetDeadline(uint64_t id, Lease& lease, absl::Time deadline);

  absl::Status Load(const std::string& key, const std::string& value);
  void MarkWritten(DirtById& dirt, uint64_t id, bool is_new, uint64_t bytes);
  void MarkRemoved(DirtById& dirt, uint64_t id);

  Position position_;
  uint64_t id_counter_ = 0;
  absl::node_hash_map<uint64_t, Record> tuples_;
  // The ids of those that are not packed yet, and of some that have gone, oldest first.
  std::deque<uint64_t> parsed_;
  size_t parsed_tuples_ = 16384;
  const SpillPolicy spill_;
  // The ids and sizes of those that are yet to be spilled, and of some that have gone.
  std::deque<std::pair<uint64_t, uint64_t>> to_spill_;
  uint64_t to_spill_bytes_ = 0;
  uint64_t spilled_bytes_ = 0;
  // Apart, so that `in` never meets a taken tuple.
  Index untaken_;
  Index taken_;
  absl::flat_hash_map<uint64_t, Lease> leases_;
  absl::flat_hash_map<std::string, size_t> lease_counts_;
  absl::btree_set<std::pair<absl::Time, uint64_t>> deadlines_;
  std::vector<Change> changes_;
  DirtById dirty_tuples_;
  DirtById dirty_leases_;
  uint64_t bytes_ = 0;
  uint64_t capacity_bytes_ = kMaxSpaceBytes;
  uint64_t dirty_bytes_ = 0;
  uint64_t change_count_ = 0;
  uint64_t ended_lease_count_ = 0;
  mutable uint64_t examined_count_ = 0;
};

}  // namespace encke::tuplespace
