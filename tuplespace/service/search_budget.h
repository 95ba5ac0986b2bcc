// Bounds the work that one client's templates cause in a turn of the loop: its searches, the
// retries of its blocked transactions, and the matching of its changes against its watches.
#pragma once

#include <cstdint>
#include <string>

#include "absl/container/node_hash_map.h"
#include "absl/status/statusor.h"
#include "base/limits.h"
#include "rpc/identity.h"
#include "tuplespace/space.h"

namespace encke::tuplespace {

class SearchBudget {
 public:
  explicit SearchBudget(const Limit& fields) : fields_(fields) {}

  // The budget for the tuples of `owner`, valid until Reset. Workers and admins, whose tuples have
  // no owner, get the whole limit each time, so that one's search cannot make another's fail.
  int64_t& FieldsLeft(const std::string& owner);
  // Calls Space::Attempt within the caller's budget.
  absl::StatusOr<Space::Outcome> Attempt(Space& space, const rpc::Identity& who,
                                         v1::Transaction& transaction);
  // The error for a client that has overrun its budget.
  absl::Status Refusal() const;
  // Called at the end of each turn.
  void Reset() { left_by_client_.clear(); }

 private:
  const Limit fields_;
  absl::node_hash_map<std::string, int64_t> left_by_client_;
  int64_t left_for_others_ = 0;
};

}  // namespace encke::tuplespace
