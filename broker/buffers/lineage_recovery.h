// Recovers a lost buffer once a job or a move requires it: fetches it from the broker's store, or
// else recomputes it from its recipe, or else waits briefly for its worker to return. It also
// records each job's products and recipe when the job ends.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "broker/buffers/catalog.h"

namespace encke::broker {

// Why a buffer cannot be used now.
struct InputBlocker {
  std::string reason;
  // Set if waiting will not help. It is the original failure, however many jobs back that was.
  std::optional<v1::Failure> cause;
};

class LineageRecovery {
 public:
  LineageRecovery(const tuplespace::Space& space, BufferCatalog& catalog)
      : space_(space), catalog_(catalog) {}

  void Observe(const tuplespace::Change& change);
  // Counts the ended job as a consumer of its inputs, for MayChange.
  void NoteEnded(const v1::Request& request);

  // Unset if the buffer is ready. Otherwise the reason completes a sentence about the buffer. A
  // recomputation that failed before `since_unix_us`, when the consumer asked, is tried again.
  std::optional<InputBlocker> Examine(const std::string& key, int64_t since_unix_us,
                                      absl::Time now) const;
  // Like Examine, but also starts the recovery of a lost buffer.
  std::optional<InputBlocker> Require(const std::string& key, int64_t since_unix_us,
                                      absl::Time now);

  // Marks dirty the buffers whose worker has not returned in time. Call this before Step.
  void MarkOverdueDirty(absl::Time now);
  // The buffers that only the store has and that have been required since the last call.
  std::set<std::string> TakeFetches() { return std::exchange(to_fetch_, {}); }
  // Submits the jobs that recompute lost buffers.
  std::vector<v1::Transaction> Step(absl::Time now);
  absl::Time NextStep() const;

  // For a job that ends, marks its products as made or failed, and keeps its request as a recipe.
  // If there is a `cause`, consumers are told that instead of the report's failure.
  void RecordProducts(const v1::Request& request, const v1::Tuple& tuple, const v1::Report& report,
                      const std::optional<v1::Failure>& cause, absl::Time now,
                      v1::Transaction& transaction) const;

 private:
  tuplespace::TuplePtr RecipeOf(const v1::Buffer& buffer) const;
  // Whether a recomputed buffer may differ from the lost one, as it can if the kernel is not
  // deterministic. It may only if nobody could ever notice the difference.
  bool MayChange(const v1::Buffer& buffer) const;
  void Recompute(const v1::Tuple& recipe, absl::Time now, std::vector<v1::Transaction>& out) const;

  const tuplespace::Space& space_;
  BufferCatalog& catalog_;
  // The keys of recipes to run.
  std::set<std::string> to_recompute_;
  std::set<std::string> to_fetch_;
  // Buffers that only their worker's return can bring back, and until when they are waited for.
  std::map<std::string, absl::Time> missing_;
  // How many ended jobs have consumed each buffer. Absent for buffers from an earlier term.
  absl::flat_hash_map<std::string, size_t> ended_consumers_;
};

}  // namespace encke::broker
