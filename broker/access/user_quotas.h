// Counts what each user has in the pool, and checks clients' quotas on jobs, tuples and buffers.
// OpenCalls limits their calls, and StoreAuthorizer their uploads to the broker's store.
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
    // Requests, kernels, the user's own tuples, and unfetched results without their outputs.
    uint64_t space_bytes = 0;
    uint64_t buffer_bytes = 0;
    // The outputs of detached jobs, from their submission until they are fetched.
    uint64_t output_bytes = 0;
    // The outputs that unfinished jobs will leave with the broker, divided as in OutputBytes.
    uint64_t due_small_bytes = 0;
    uint64_t due_large_bytes = 0;
    // Recipes, and unfetched outputs that count toward the space's capacity.
    uint64_t other_space_bytes = 0;
  };

  UserQuotas(Core& core, const Limits& limits);

  // RESOURCE_EXHAUSTED, naming the limit, unless the caller may have this much more.
  absl::Status CheckQuota(const rpc::Identity& who, const Amounts& more);
  // The sum over all users.
  const Amounts& Total();
  const absl::flat_hash_map<std::string, Amounts>& ByUser();
  // What a new job adds.
  static Amounts CostOf(const v1::Request& request);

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
  // What each unfetched result was charged, by its key.
  absl::flat_hash_map<std::string, Amounts> unfetched_;
  // Changes are counted before the core publishes them, so that a burst cannot pass a limit.
  uint64_t next_sequence_ = 0;
};

}  // namespace encke::broker
