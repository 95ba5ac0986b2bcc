#include "tuplespace/etcd/housekeeper.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"

namespace encke::etcd {
namespace {

constexpr absl::Duration kPassEvery = absl::Seconds(2);
constexpr absl::Duration kRecoverEvery = absl::Seconds(5);
constexpr absl::Duration kStatusTimeout = absl::Seconds(1);
constexpr absl::Duration kCleanupTimeout = absl::Minutes(1);
constexpr absl::Duration kScanTimeout = absl::Seconds(2);
constexpr absl::Duration kRemindEvery = absl::Hours(1);
constexpr size_t kMaxLoggedKeyBytes = 100;

bool HasAlarm(const api::MemberStatus& status) {
  return std::ranges::any_of(status.errors(), [](const std::string& error) {
    return absl::StrContains(error, "NOSPACE");
  });
}

v1::ClusterState::EtcdMember Examine(Client& client, size_t index) {
  v1::ClusterState::EtcdMember member;
  member.set_url(client.members()[index].url());
  api::MemberStatus status;
  const absl::Status answer =
      client.CallMember(index, "Maintenance.Status", api::Nothing(), status, kStatusTimeout);
  member.set_fault(!answer.ok()       ? WhyUnanswered(answer)
                   : HasAlarm(status) ? kFull
                                      : absl::StrJoin(status.errors(), "; "));
  member.set_leader(answer.ok() && status.leader() == status.header().member());
  member.set_version(status.version());
  member.set_size_bytes(status.size_bytes());
  return member;
}

// Empty if only Encke uses etcd.
std::string WarningFor(const Tenancy& tenancy, bool full) {
  if (tenancy.exclusive()) return "";
  return absl::StrCat(
      full ? "etcd is full, and " : "etcd ",
      tenancy.denied ? "does not let this broker see whether other applications have keys in it"
                     : "holds another application's keys, or their history",
      ", so Encke does not compact or defragment it; ",
      full ? "run `etcdctl compact REVISION`, `etcdctl defrag --cluster` and `etcdctl alarm "
             "disarm`, and "
           : "",
      "start etcd with --auto-compaction-retention=5m unless it has such a setting, or it will "
      "fill with history");
}

}  // namespace

Housekeeper::Housekeeper(rpc::Loop& loop, const Options& options)
    : quota_bytes_(options.quota_bytes),
      client_(options.members),
      maintenance_thread_(loop),
      survey_client_(options.members),
      survey_thread_(loop) {}

Housekeeper::~Housekeeper() {
  client_.Interrupt();
  survey_client_.Interrupt();
}

absl::Time Housekeeper::MaintainIfDue(absl::Time now) {
  if (now < next_pass_) return next_pass_;
  // No other pass starts until this one is done.
  next_pass_ = absl::InfiniteFuture();
  maintenance_thread_.Run([this] {
    return [this, full_bytes = Maintain()] {
      next_pass_ = After(kPassEvery);
      if (!full_bytes || *full_bytes >= quota_bytes_ * 9 / 10) return;
      quota_bytes_ = *full_bytes;
      Log("etcd filled up at ", FormatBytes(quota_bytes_), ", so the space is held to ",
          FormatBytes(capacity_bytes()), "; give its true quota with --etcd-quota");
    };
  });
  return next_pass_;
}

std::optional<uint64_t> Housekeeper::Maintain() {
  api::MemberStatus status;
  const absl::Status asked = client_.Call("Maintenance.Status", api::Nothing(), status, kPassEvery);
  // Some releases of etcd tell their status only to root, and the operator must still be warned.
  if (!asked.ok() && !absl::IsPermissionDenied(asked)) return std::nullopt;
  if (!HasAlarm(status)) {
    seen_healthy_ = Now();
    const std::optional<int64_t> revision = CompactableRevision(/*full=*/false);
    if (revision && *revision != compacted_) Compact(*revision, /*physical=*/false).IgnoreError();
    return std::nullopt;
  }
  // Only a new alarm reveals the quota: an older one may have outlived the data that raised it.
  const bool is_new = std::exchange(seen_healthy_, absl::InfinitePast()) > Now() - 2 * kPassEvery;
  const std::optional<int64_t> revision = CompactableRevision(/*full=*/true);
  if (revision && Now() >= next_recovery_) {
    const absl::Status recovered = Recover(*revision);
    Log("etcd is full; ", recovered.ok() ? "freed its history, and cleared its alarm"
                                         : "cannot free it: " + std::string(recovered.message()));
    next_recovery_ = After(kRecoverEvery);
  }
  return is_new ? std::optional(status.size_bytes()) : std::nullopt;
}

std::optional<int64_t> Housekeeper::CompactableRevision(bool full) {
  const absl::StatusOr<Tenancy> tenancy = scanner_.Scan(After(kScanTimeout));
  if (!tenancy.ok()) return std::nullopt;
  const std::string warning = WarningFor(*tenancy, full);
  const bool changed = std::exchange(logged_warning_, warning) != warning;
  if (tenancy->exclusive()) {
    if (changed) Log("etcd holds only Encke's keys now, so the brokers compact it again");
    return tenancy->revision;
  }
  if (changed || Now() >= next_reminder_) {
    // Only the log names the key, since every user of the pool may run `encke cluster`.
    const std::string key = Printable(tenancy->foreign_key.substr(0, kMaxLoggedKeyBytes));
    Log(warning, key.empty() ? "" : absl::StrCat(" (one such key is '", key, "')"));
    next_reminder_ = After(kRemindEvery);
  }
  return std::nullopt;
}

absl::Status Housekeeper::Compact(int64_t revision, bool physical) {
  api::Compaction compaction;
  compaction.set_revision(revision);
  compaction.set_physical(physical);
  api::Nothing reply;
  const absl::Status status = client_.Call("KV.Compact", compaction, reply, kCleanupTimeout);
  // OUT_OF_RANGE means that somebody has already compacted this far.
  if (!absl::IsOutOfRange(status)) ENCKE_TRY(status);
  compacted_ = revision;
  return absl::OkStatus();
}

// Compacts, defragments and clears the alarm. If that frees too little, the next write raises it.
absl::Status Housekeeper::Recover(int64_t revision) {
  ENCKE_TRY(Compact(revision, /*physical=*/true));
  api::Nothing nothing;
  for (size_t i = 0; i < client_.members().size(); ++i) {
    // A member that is down is skipped, so that it does not delay the recovery of the others.
    api::MemberStatus status;
    if (client_.CallMember(i, "Maintenance.Status", nothing, status, kStatusTimeout).ok()) {
      client_.CallMember(i, "Maintenance.Defragment", nothing, nothing, kCleanupTimeout)
          .IgnoreError();
    }
  }
  api::Alarms alarms;
  ENCKE_TRY(client_.Call("Maintenance.Alarm", api::AlarmRequest(), alarms, kRecoverEvery));
  for (const api::Alarms::Alarm& alarm : alarms.alarms()) {
    if (alarm.kind() != api::NOSPACE) continue;
    api::AlarmRequest request;
    request.set_action(api::AlarmRequest::DEACTIVATE);
    request.set_member(alarm.member());
    request.set_kind(api::NOSPACE);
    ENCKE_TRY(client_.Call("Maintenance.Alarm", request, nothing, kRecoverEvery));
  }
  return absl::OkStatus();
}

void Housekeeper::QueryMembers(std::function<void(const Report&)> callback) {
  surveys_.push_back(std::move(callback));
  if (surveys_.size() > 1) return;
  survey_thread_.Run([this] {
    Report report;
    for (size_t i = 0; i < survey_client_.members().size(); ++i) {
      report.members.push_back(Examine(survey_client_, i));
    }
    const bool full = std::ranges::any_of(report.members, IsFull);
    // Without a quorum, the scan would only delay the answer.
    if (std::ranges::any_of(report.members, &v1::ClusterState::EtcdMember::leader)) {
      const absl::StatusOr<Tenancy> tenancy = survey_scanner_.Scan(After(kScanTimeout));
      if (tenancy.ok()) report.warning = WarningFor(*tenancy, full);
    }
    return [this, report] {
      for (const auto& waiting : std::exchange(surveys_, {})) waiting(report);
    };
  });
}

}  // namespace encke::etcd
