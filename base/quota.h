// Counts how much of a resource each user holds, against a limit.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/limits.h"

namespace encke {

// Thread-safe.
class Quota {
 public:
  // An amount counts until the last copy of its charge is destroyed, which may outlive the quota.
  using Charge = std::shared_ptr<const void>;

  // `what` and `remedy` are as in Limit::Check.
  Quota(const Limit& limit, std::string what, std::string remedy);

  // RESOURCE_EXHAUSTED, naming the limit, unless the user may hold this much more.
  absl::Status Check(const std::string& user, uint64_t more) const;
  // Counts the amount even if it takes the user past the limit.
  Charge Add(const std::string& user, uint64_t amount);
  // Check and Add in one step.
  absl::StatusOr<Charge> Take(const std::string& user, uint64_t amount);

 private:
  struct Totals;

  const Limit limit_;
  const std::string what_;
  const std::string remedy_;
  const std::shared_ptr<Totals> totals_;
};

}  // namespace encke
