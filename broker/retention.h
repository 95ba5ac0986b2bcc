// Forgets finished jobs, the kernels that no job uses, and old models. Like the matchmaker, it
// turns tuple changes and a clock into transactions.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "broker/retention_limits.h"
#include "tuplespace/space.h"

namespace encke::broker {

class Retention {
 public:
  Retention(const tuplespace::Space& space, const RetentionLimits& limits)
      : space_(space), limits_(limits) {}

  void Observe(const tuplespace::Change& change, absl::Time now);
  // Removes one job, kernel or model. The caller applies it, lets it be observed, and steps again.
  std::optional<v1::Transaction> Step(absl::Time now) const;
  absl::Time NextStep() const;

 private:
  struct Finished {
    std::string key;
    absl::Time when;
    uint32_t decisions = 0;
    uint64_t record_bytes = 0;
    uint64_t buffer_bytes = 0;
  };
  struct Shelf {
    // By the id of the result, so oldest first.
    absl::btree_map<uint64_t, Finished> jobs;
    uint64_t record_bytes = 0;
  };
  struct KernelUse {
    // 0 while there is no such tuple.
    uint64_t bytes = 0;
    size_t jobs = 0;
    absl::Time idle_since;
  };

  void Shelve(const v1::Tuple& result);
  void Unshelve(uint64_t id);
  void ObserveKernelUse(const std::string& hash, const tuplespace::Change& change, absl::Time now);
  uint64_t RecordLimit() const;
  bool OverRecordLimit() const;
  absl::Time NextKernelExpiry() const;
  void ReleaseKept(const std::string& key, v1::Transaction& transaction) const;
  const Finished* Victim(absl::Time now) const;

  const tuplespace::Space& space_;
  RetentionLimits limits_;
  // Results that were delivered when they came, and those that are kept for `encke wait`. The
  // larger gives way, so that a flood of one sort does not flush out the other.
  std::array<Shelf, 2> shelves_;
  Shelf& kept_ = shelves_[1];
  absl::btree_set<uint64_t> with_buffers_;
  uint64_t buffer_bytes_ = 0;
  absl::flat_hash_map<std::string, KernelUse> kernels_;
  absl::btree_set<std::pair<absl::Time, std::string>> idle_kernels_;
  uint64_t kernel_bytes_ = 0;
  // Their keys, by the id of the latest tuple.
  absl::btree_map<uint64_t, std::string> models_;
  uint64_t model_bytes_ = 0;
};

}  // namespace encke::broker
