#include "broker/api/usage_accounts.h"

#include <algorithm>
#include <cmath>

#include "base/clock.h"
#include "broker/changes.h"
#include "broker/contexts/context_record.h"
#include "broker/store/tuples.h"

namespace encke::broker {
namespace {

constexpr absl::Duration kStoreUsageEvery = absl::Seconds(1);
constexpr int64_t kUsageDaysKept = 366;
constexpr int64_t kHoursInDay = 24;
// A client reports a job that went straight to its device within this time, or it is dated so.
constexpr absl::Duration kDirectJobAge = absl::Seconds(61);

int64_t HourOf(absl::Time time) { return absl::ToUnixSeconds(time) / 3600; }

// Each is a v1::UserUsage or an hour of a v1::DailyUsage.
void AddUse(const auto& use, auto& sum) {
  sum.set_device_seconds(sum.device_seconds() + use.device_seconds());
  sum.set_jobs(sum.jobs() + use.jobs());
  sum.set_failed_jobs(sum.failed_jobs() + use.failed_jobs());
}

// An attempt whose executor was stopped has no run time from its worker, but may have run for long.
double DeviceSecondsOf(const v1::Decision& attempt) {
  const v1::Failure::Kind kind = attempt.failure().kind();
  if (kind == v1::Failure::CANCELLED || kind == v1::Failure::TIMEOUT ||
      kind == v1::Failure::CRASH) {
    return attempt.actual_seconds();
  }
  const v1::Times& took = attempt.actual();
  return took.transfer() + took.build() + took.run();
}

}  // namespace

UsageAccounts::UsageAccounts(Core& core, UserQuotas& quotas) : core_(core), quotas_(quotas) {
  core_.Subscribe([this](const tuplespace::Change& change) { Observe(change); });
  core_.Replay(schema::kContext, [this](const auto& change) { ObserveContext(change); });
  core_.Replay(schema::kUsage, [this](const auto& change) { ObserveDay(change); });
}

void UsageAccounts::Observe(const tuplespace::Change& change) {
  const v1::Tuple& tuple = *change.tuple;
  const absl::string_view type = tuple.type();
  const bool replaces = std::exchange(replacing_, change.replaced);
  if (type == schema::kRequest && Gone(change)) ended_job_ = tuple.key();
  if (!Written(change)) return;
  if (type == schema::kDecision && replaces) {
    Charge(tuple.key(), DeviceSecondsOf(SharedBody<v1::Decision>(change.tuple)), 0, 0);
  } else if (type == schema::kResult) {
    const auto& job = SharedBody<v1::Job>(change.tuple);
    // The time of a job that bypassed the broker is charged to its reservation or its sequence.
    const bool bypassed = !job.placed_as().empty() &&
                          absl::FromUnixMicros(job.finished_unix_us()) > Now() - kDirectJobAge;
    if (bypassed || tuple.key() == ended_job_) {
      Charge(tuple.key(), 0, 1, job.state() == v1::Job::FAILED ? 1 : 0);
    }
  }
}

void UsageAccounts::ObserveContext(const tuplespace::Change& change) {
  v1::Context context;
  if ((!Written(change) && !Left(change)) || !change.tuple->body().UnpackTo(&context)) return;
  if (IsOpen(context)) {
    uint64_t& bytes = context_bytes_[context.user()];
    const uint64_t own_bytes = Describe(context).bytes();
    bytes = Written(change) ? bytes + own_bytes : bytes - own_bytes;
  }
  const std::optional<double> before =
      std::exchange(replaced_busy_seconds_,
                    change.replaced ? std::optional(context.busy_seconds()) : std::nullopt);
  if (Written(change) && before)
    Charge(change.tuple->key(), context.busy_seconds() - *before, 0, 0);
}

void UsageAccounts::ObserveDay(const tuplespace::Change& change) {
  v1::DailyUsage usage;
  if (!change.tuple->body().UnpackTo(&usage)) return;
  if (Written(change)) days_.emplace(usage.day(), change.tuple->key());
  if (Gone(change)) days_.erase({usage.day(), change.tuple->key()});
}

void UsageAccounts::Charge(const std::string& key, double device_seconds, uint64_t jobs,
                           uint64_t failed_jobs) {
  if (!(device_seconds > 0 && std::isfinite(device_seconds)) && jobs == 0) return;
  Use use;
  use.set_device_seconds(device_seconds);
  use.set_jobs(jobs);
  use.set_failed_jobs(failed_jobs);
  const std::string user = schema::UserOf(key);
  AddUse(use, term_[user]);
  AddUse(use, unstored_[user]);
}

void UsageAccounts::Store(absl::Time now) {
  const int64_t day = HourOf(now) / kHoursInDay;
  const auto hour = static_cast<uint32_t>(HourOf(now) % kHoursInDay);
  for (const auto& [user, use] : std::exchange(unstored_, {})) {
    const std::string key = schema::JobKey(user, absl::StrCat(day));
    auto usage =
        FindBody<v1::DailyUsage>(core_.space(), schema::kUsage, key).value_or(v1::DailyUsage());
    usage.set_user(user);
    usage.set_day(day);
    const auto found = std::ranges::find(*usage.mutable_hours(), hour, &Use::hour);
    Use& sum = found == usage.mutable_hours()->end() ? *usage.add_hours() : *found;
    sum.set_hour(hour);
    AddUse(use, sum);
    PutTuple(core_, schema::kUsage, key, usage);
  }
  for (const auto& [stored_day, key] : days_) {
    if (stored_day >= day - kUsageDaysKept) break;
    RemoveTuple(core_, schema::kUsage, key);
  }
}

absl::Time UsageAccounts::Turn(absl::Time now) {
  if (unstored_.empty()) return absl::InfiniteFuture();
  if (now < next_store_) return next_store_;
  next_store_ = now + kStoreUsageEvery;
  Store(now);
  return absl::InfiniteFuture();
}

v1::UsageReport UsageAccounts::Report(const rpc::Identity& caller, absl::Time since) {
  const int64_t first_hour = HourOf(std::clamp(since, absl::UnixEpoch(), Now()));
  ByUser users = unstored_;
  for (auto day = days_.lower_bound({first_hour / kHoursInDay, ""}); day != days_.end(); ++day) {
    if (!caller.is_admin() && schema::UserOf(day->second) != caller.user) continue;
    const auto usage =
        schema::Body<v1::DailyUsage>(*core_.space().Find(schema::kUsage, day->second));
    for (const Use& use : usage.hours()) {
      if (usage.day() * kHoursInDay + use.hour() >= first_hour) AddUse(use, users[usage.user()]);
    }
  }
  v1::UsageReport report = Complete(caller, std::move(users));
  report.set_since_unix_us(absl::ToUnixMicros(absl::UnixEpoch() + absl::Hours(first_hour)));
  return report;
}

v1::UsageReport UsageAccounts::ReportTerm(const rpc::Identity& caller) {
  return Complete(caller, term_);
}

v1::UsageReport UsageAccounts::Complete(const rpc::Identity& caller, ByUser users) {
  for (const auto& [user, held] : quotas_.ByUser()) {
    if (held.jobs + held.buffer_bytes + held.output_bytes + held.space_bytes == 0) continue;
    v1::UserUsage& usage = users[user];
    usage.set_unfinished_jobs(held.jobs);
    usage.set_buffer_bytes(held.buffer_bytes);
    usage.set_output_bytes(held.output_bytes);
    usage.set_space_bytes(held.space_bytes + held.other_space_bytes);
  }
  for (const auto& [user, bytes] : context_bytes_) {
    if (bytes > 0) users[user].set_context_bytes(bytes);
  }
  v1::UsageReport report;
  for (auto& [user, usage] : users) {
    usage.set_user(user);
    if (caller.is_admin() || user == caller.user) *report.add_users() = std::move(usage);
  }
  return report;
}

}  // namespace encke::broker
