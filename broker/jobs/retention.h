// Forgets finished jobs and contexts, the kernels that none uses, and old models. Like the
// scheduler, it turns tuple changes and a clock into transactions.
//
// A result is pinned while it waits to be fetched, or its job keeps a buffer. No lack of room
// removes a pinned result: new work is refused instead.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "broker/jobs/results.h"
#include "broker/jobs/retention_limits.h"

namespace encke::broker {

class Retention {
 public:
  Retention(const tuplespace::Space& space, const RetentionLimits& limits)
      : space_(space), limits_(limits) {}

  void Observe(const tuplespace::Change& change, absl::Time now);
  // Forgets fetched results early, until their outputs have freed this many bytes.
  void FreeDisk(uint64_t bytes) { wanted_disk_bytes_ = bytes; }
  // Removes one job, context, kernel or model. The caller applies it, lets it be observed, and
  // steps again.
  std::optional<v1::Transaction> Step(absl::Time now) const;
  absl::Time NextStep() const;

 private:
  struct Finished {
    // The id of the `result` tuple.
    uint64_t id = 0;
    // When the job ended or, if that is later, was fetched.
    absl::Time since;
    uint64_t record_bytes = 0;
    OutputBytes outputs;
    bool stays_until_fetched = false;
    bool fetched = false;
    bool keeps_buffers = false;
    // Someone may ask for the result after the job's client has gone.
    bool outlives_client = false;
  };
  using Entry = std::pair<const std::string, Finished>;
  struct Queue {
    const Entry& oldest() const { return *jobs.begin()->second; }

    absl::btree_map<std::pair<absl::Time, uint64_t>, const Entry*> jobs;
    uint64_t bytes = 0;
  };
  struct KernelUse {
    // 0 while there is no such tuple.
    uint64_t bytes = 0;
    size_t jobs = 0;
    absl::Time idle_since;
  };

  void AddResult(const v1::Tuple& result, const v1::Job& job);
  void RemoveResult(const std::string& key);
  void ObserveBuffer(const tuplespace::Change& change);
  void ObserveContext(const tuplespace::Change& change, absl::Time now);
  absl::Time NextContextExpiry() const;
  // Applies `change` to a result, if there is one, and moves it to the queues that it then fits.
  template <typename Change>
  void Update(const std::string& key, Change change);
  // Adds a result to its queues, or takes it out of them.
  void SetQueued(const Entry& entry, bool queued);
  void ObserveKernelUse(const std::string& hash, const tuplespace::Change& change, absl::Time now);
  uint64_t UnpinnedBytes() const { return records_[0].bytes + records_[1].bytes; }
  uint64_t RecordLimit() const;
  absl::Time NextKernelExpiry() const;
  // When the next result expires, and which it is. Null if there is none.
  std::pair<absl::Time, const Entry*> NextExpiry() const;
  const Entry* Victim(absl::Time now) const;

  const tuplespace::Space& space_;
  RetentionLimits limits_;
  absl::node_hash_map<std::string, Finished> finished_;
  // By job: how many buffers it keeps.
  absl::flat_hash_map<std::string, int> kept_buffers_;
  Queue pinned_;
  // The unpinned results, by outlives_client. Eviction takes from the larger queue, so that a flood
  // of one sort does not flush out the other.
  std::array<Queue, 2> records_;
  // The unpinned results that have large outputs, and those whose outputs have been fetched.
  Queue with_buffers_;
  Queue fetched_;
  uint64_t wanted_disk_bytes_ = 0;
  absl::flat_hash_map<std::string, KernelUse> kernels_;
  absl::btree_set<std::pair<absl::Time, std::string>> idle_kernels_;
  uint64_t kernel_bytes_ = 0;
  // The contexts that have ended: when, and their keys.
  absl::btree_set<std::pair<absl::Time, std::string>> ended_contexts_;
  // The models' keys, by the id of their tuples, so the least recently written comes first.
  absl::btree_map<uint64_t, std::pair<const char*, std::string>> models_;
  uint64_t model_bytes_ = 0;
};

}  // namespace encke::broker
