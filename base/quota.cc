#include "base/quota.h"

#include <map>
#include <mutex>

#include "base/status.h"

namespace encke {

struct Quota::Totals {
  struct Total {
    uint64_t amount = 0;
    size_t shares = 0;
  };
  using ByUser = std::map<std::string, Total>;

  // Recursive, so that Take can hold it across its two steps.
  std::recursive_mutex mutex;
  ByUser by_user;
};

struct Quota::Share {
  Share(std::shared_ptr<Totals> all, const std::string& user, uint64_t its_amount)
      : totals(std::move(all)), amount(its_amount) {
    const std::lock_guard lock(totals->mutex);
    entry = totals->by_user.try_emplace(user).first;
    entry->second.amount += amount;
    ++entry->second.shares;
  }
  Share(const Share&) = delete;
  Share& operator=(const Share&) = delete;
  ~Share() {
    const std::lock_guard lock(totals->mutex);
    entry->second.amount -= amount;
    if (--entry->second.shares == 0) totals->by_user.erase(entry);
  }

  const std::shared_ptr<Totals> totals;
  const uint64_t amount;
  Totals::ByUser::iterator entry;
};

Quota::Quota(const Limit& limit, std::string what, std::string remedy)
    : limit_(limit),
      what_(std::move(what)),
      remedy_(std::move(remedy)),
      totals_(std::make_shared<Totals>()) {}

absl::Status Quota::Check(const std::string& user, uint64_t more) const {
  const std::lock_guard lock(totals_->mutex);
  const auto found = totals_->by_user.find(user);
  const uint64_t held = found == totals_->by_user.end() ? 0 : found->second.amount;
  return limit_.Check(what_, held + more, remedy_);
}

Quota::Charge Quota::Add(const std::string& user, uint64_t amount) {
  return std::make_shared<const Share>(totals_, user, amount);
}

absl::StatusOr<Quota::Charge> Quota::Take(const std::string& user, uint64_t amount) {
  const std::lock_guard lock(totals_->mutex);
  ENCKE_TRY(Check(user, amount));
  return Add(user, amount);
}

}  // namespace encke
