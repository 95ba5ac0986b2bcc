#include "base/quota.h"

#include <map>
#include <mutex>

#include "base/status.h"

namespace encke {

struct Quota::Totals {
  // Recursive, so that Take can hold it across its two steps.
  std::recursive_mutex mutex;
  // A user who holds nothing has no entry.
  std::map<std::string, uint64_t> by_user;
};

Quota::Quota(const Limit& limit, std::string what, std::string remedy)
    : limit_(limit),
      what_(std::move(what)),
      remedy_(std::move(remedy)),
      totals_(std::make_shared<Totals>()) {}

absl::Status Quota::Check(const std::string& user, uint64_t more) const {
  const std::lock_guard lock(totals_->mutex);
  const auto found = totals_->by_user.find(user);
  const uint64_t held = found == totals_->by_user.end() ? 0 : found->second;
  return limit_.Check(what_, held + more, remedy_);
}

Quota::Charge Quota::Add(const std::string& user, uint64_t amount) {
  const auto release = [totals = totals_, user, amount](const void*) {
    const std::lock_guard lock(totals->mutex);
    const uint64_t left = totals->by_user[user] -= amount;
    if (left == 0) totals->by_user.erase(user);
  };
  const std::lock_guard lock(totals_->mutex);
  if (amount > 0) totals_->by_user[user] += amount;
  return {totals_.get(), release};
}

absl::StatusOr<Quota::Charge> Quota::Take(const std::string& user, uint64_t amount) {
  const std::lock_guard lock(totals_->mutex);
  ENCKE_TRY(Check(user, amount));
  return Add(user, amount);
}

}  // namespace encke
