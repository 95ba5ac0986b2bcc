// Ties buffers to the jobs that make them: who waits for whom, and what is computed again.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/time/time.h"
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
  // The job has a result, so what it took may have left a trace in what it made.
  void NoteEnded(const v1::Request& request);

  // For someone who has wanted it since that time. A later one tries afresh what failed before.
  std::optional<InputBlocker> Examine(const std::string& key, int64_t since_unix_us,
                                      absl::Time now) const;
  // The same, and sees to it that a lost buffer is fetched, computed again or, in time, given up.
  std::optional<InputBlocker> Require(const std::string& key, int64_t since_unix_us,
                                      absl::Time now);

  // Has the users of buffers that were waited for in vain look again. It comes before a Step.
  void MarkOverdueDirty(absl::Time now);
  // The buffers that have been demanded since the last call, and that only the store has.
  std::set<std::string> TakeFetches() { return std::exchange(to_fetch_, {}); }
  // Queues the jobs that compute lost buffers again.
  std::vector<v1::Transaction> Step(absl::Time now);
  absl::Time NextStep() const;

  // Adds what becomes of a job's products when it ends. `cause` replaces the report's failure as
  // what its dependants are told.
  void RecordProducts(const v1::Request& request, const v1::Tuple& tuple, const v1::Report& report,
                      const std::optional<v1::Failure>& cause, absl::Time now,
                      v1::Transaction& transaction) const;

 private:
  tuplespace::TuplePtr RecipeOf(const v1::Buffer& buffer) const;
  // Whether other bytes may take a lost buffer's place, as those of a kernel that is not
  // deterministic would. They may if nothing can ever show the difference.
  bool MayChange(const v1::Buffer& buffer) const;
  void Recompute(const v1::Tuple& recipe, absl::Time now, std::vector<v1::Transaction>& out) const;

  const tuplespace::Space& space_;
  BufferCatalog& catalog_;
  // The keys of recipes to run.
  std::set<std::string> to_recompute_;
  std::set<std::string> to_fetch_;
  // Buffers that only their worker's return can bring back, and until when they are waited for.
  std::map<std::string, absl::Time> missing_;
  // How many jobs have taken each buffer and ended. Unknown for those from before this term.
  absl::flat_hash_map<std::string, size_t> ended_consumers_;
};

}  // namespace encke::broker
