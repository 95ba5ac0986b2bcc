// What each user has in the pool, against the limits for clients.
#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "base/limits.h"
#include "broker/core.h"
#include "rpc/identity.h"

namespace encke::broker {

class Usage {
 public:
  struct Amounts {
    uint64_t jobs = 0;
    // Of requests, kernels and the user's own tuples.
    uint64_t space_bytes = 0;
    uint64_t buffer_bytes = 0;
  };

  Usage(Core& core, const Limits& limits);

  // RESOURCE_EXHAUSTED, naming the limit, unless the caller may have this much more.
  absl::Status CheckRoom(const rpc::Identity& who, const Amounts& more);

 private:
  void Observe(const tuplespace::Change& change);
  void Count(const tuplespace::Change& change);

  const tuplespace::Space& space_;
  const Limits& limits_;
  absl::flat_hash_map<std::string, Amounts> by_user_;
  // It looks at changes before the core has settled, so that a burst cannot pass a limit.
  uint64_t counted_ = 0;
};

}  // namespace encke::broker
