// Adds up each user's device time and jobs by the hour, and keeps the sums as tuples for a year.
#pragma once

#include <map>
#include <string>

#include "absl/container/btree_set.h"
#include "broker/access/user_quotas.h"
#include "encke/v1/usage.pb.h"

namespace encke::broker {

class UsageAccounts {
 public:
  UsageAccounts(Core& core, UserQuotas& quotas);

  // Stores the new use, at most once a second, and removes old days. Returns when it must next run.
  absl::Time Turn(absl::Time now);
  v1::UsageReport Report(const rpc::Identity& caller, absl::Time since);
  // The same for the time since this leader's term began, which needs no tuple.
  v1::UsageReport ReportTerm(const rpc::Identity& caller);

 private:
  using Use = v1::DailyUsage::Hour;
  using ByUser = std::map<std::string, v1::UserUsage>;

  void Observe(const tuplespace::Change& change);
  void ObserveContext(const tuplespace::Change& change);
  void ObserveDay(const tuplespace::Change& change);
  void Charge(const std::string& key, double device_seconds, uint64_t jobs, uint64_t failed_jobs);
  void Store(absl::Time now);
  // Adds what the users hold now, and leaves out those whom the caller may not see.
  v1::UsageReport Complete(const rpc::Identity& caller, ByUser users);

  Core& core_;
  UserQuotas& quotas_;
  ByUser term_;
  ByUser unstored_;
  absl::Time next_store_ = absl::InfinitePast();
  // The stored days, with the keys of their tuples.
  absl::btree_set<std::pair<int64_t, std::string>> days_;
  // By user: the size of the arrays in open contexts.
  std::map<std::string, uint64_t> context_bytes_;
  // These tell an event from a tuple that a restore writes. They are of the last tuples to leave.
  std::string ended_job_;
  std::optional<double> replaced_busy_seconds_;
  bool replacing_ = false;
};

}  // namespace encke::broker
