// What each user has in the pool, against the limits for clients.
#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "base/limits.h"
#include "broker/scheduler/core.h"
#include "rpc/identity.h"

namespace encke::broker {

class UserQuotas {
 public:
  struct Amounts {
    uint64_t jobs = 0;
    // Of requests, kernels, the user's own tuples, and unfetched results without their outputs.
    uint64_t space_bytes = 0;
    uint64_t buffer_bytes = 0;
    // Of detached jobs, from their submission until they are fetched.
    uint64_t output_bytes = 0;
    // Outputs that the broker will have to keep, as in OutputBytes.
    uint64_t due_small_bytes = 0;
    uint64_t due_large_bytes = 0;
    // What else stays in the space for the user: recipes, and unfetched outputs that take capacity.
    uint64_t other_space_bytes = 0;
  };

  UserQuotas(Core& core, const Limits& limits);

  // RESOURCE_EXHAUSTED, naming the limit, unless the caller may have this much more.
  absl::Status CheckQuota(const rpc::Identity& who, const Amounts& more);
  // Of all users.
  const Amounts& Total();

 private:
  void Observe(const tuplespace::Change& change);
  void CatchUp();
  absl::Status CheckShareOfSpace(const Amounts& used, const Amounts& more) const;
  void Count(const tuplespace::Change& change);
  void CountResult(const tuplespace::Change& change);
  void Charge(const std::string& user, const Amounts& amounts, bool add);

  const tuplespace::Space& space_;
  const Limits& limits_;
  absl::flat_hash_map<std::string, Amounts> by_user_;
  Amounts total_;
  // By the result's key.
  absl::flat_hash_map<std::string, Amounts> unfetched_;
  // It looks at changes before the core has settled, so that a burst cannot pass a limit.
  uint64_t next_sequence_ = 0;
};

}  // namespace encke::broker
