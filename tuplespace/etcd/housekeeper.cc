#include "tuplespace/etcd/housekeeper.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/status.h"

namespace encke::etcd {
namespace {

constexpr absl::Duration kTidyEvery = absl::Seconds(2);
constexpr absl::Duration kReopenEvery = absl::Seconds(5);
constexpr absl::Duration kStatusPatience = absl::Seconds(1);
constexpr absl::Duration kChorePatience = absl::Minutes(1);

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
      client.CallMember(index, "Maintenance.Status", api::Nothing(), status, kStatusPatience);
  member.set_fault(!answer.ok()       ? WhyUnanswered(answer)
                   : HasAlarm(status) ? kFull
                                      : absl::StrJoin(status.errors(), "; "));
  member.set_leader(answer.ok() && status.leader() == status.header().member());
  member.set_version(status.version());
  member.set_size_bytes(status.size_bytes());
  return member;
}

}  // namespace

Housekeeper::Housekeeper(rpc::Loop& loop, const Options& options)
    : quota_bytes_(options.quota_bytes),
      client_(options.members),
      sweeper_(loop),
      survey_client_(options.members),
      surveyor_(loop) {}

Housekeeper::~Housekeeper() {
  client_.Interrupt();
  survey_client_.Interrupt();
}

absl::Time Housekeeper::Tidy(absl::Time now) {
  if (now < next_tidy_) return next_tidy_;
  // Until this one is done.
  next_tidy_ = absl::InfiniteFuture();
  sweeper_.Run([this] {
    return [this, full_bytes = Sweep()] {
      next_tidy_ = After(kTidyEvery);
      if (!full_bytes || *full_bytes >= quota_bytes_ * 9 / 10) return;
      quota_bytes_ = *full_bytes;
      Log("etcd filled up at ", FormatBytes(quota_bytes_), ", so the space is held to ",
          FormatBytes(capacity_bytes()), "; give its true quota with --etcd-quota");
    };
  });
  return next_tidy_;
}

std::optional<uint64_t> Housekeeper::Sweep() {
  api::MemberStatus status;
  if (!client_.Call("Maintenance.Status", api::Nothing(), status, kTidyEvery).ok()) {
    return std::nullopt;
  }
  const int64_t revision = status.header().revision();
  if (!HasAlarm(status)) {
    seen_well_ = Now();
    if (revision > compacted_) Compact(revision, /*physical=*/false).IgnoreError();
    return std::nullopt;
  }
  // An older alarm may have outlived the data that raised it.
  const bool fresh = std::exchange(seen_well_, absl::InfinitePast()) > Now() - 2 * kTidyEvery;
  if (Now() >= next_reopening_) {
    const absl::Status reopened = Reopen(revision);
    Log("etcd is full; ", reopened.ok() ? "freed its history, and cleared its alarm"
                                        : "cannot free it: " + std::string(reopened.message()));
    next_reopening_ = After(kReopenEvery);
  }
  return fresh ? std::optional(status.size_bytes()) : std::nullopt;
}

absl::Status Housekeeper::Compact(int64_t revision, bool physical) {
  api::Compaction compaction;
  compaction.set_revision(revision);
  compaction.set_physical(physical);
  api::Nothing reply;
  const absl::Status status = client_.Call("KV.Compact", compaction, reply, kChorePatience);
  // Somebody has compacted further.
  if (!absl::IsOutOfRange(status)) ENCKE_TRY(status);
  compacted_ = revision;
  return absl::OkStatus();
}

// If that frees too little, etcd raises the alarm again at the next write.
absl::Status Housekeeper::Reopen(int64_t revision) {
  ENCKE_TRY(Compact(revision, /*physical=*/true));
  api::Nothing nothing;
  for (size_t i = 0; i < client_.members().size(); ++i) {
    // A member that is down must not keep the others closed.
    api::MemberStatus status;
    if (client_.CallMember(i, "Maintenance.Status", nothing, status, kStatusPatience).ok()) {
      client_.CallMember(i, "Maintenance.Defragment", nothing, nothing, kChorePatience)
          .IgnoreError();
    }
  }
  api::Alarms alarms;
  ENCKE_TRY(client_.Call("Maintenance.Alarm", api::AlarmRequest(), alarms, kReopenEvery));
  for (const api::Alarms::Alarm& alarm : alarms.alarms()) {
    if (alarm.kind() != api::NOSPACE) continue;
    api::AlarmRequest request;
    request.set_action(api::AlarmRequest::DEACTIVATE);
    request.set_member(alarm.member());
    request.set_kind(api::NOSPACE);
    ENCKE_TRY(client_.Call("Maintenance.Alarm", request, nothing, kReopenEvery));
  }
  return absl::OkStatus();
}

void Housekeeper::Survey(std::function<void(const Members&)> callback) {
  surveys_.push_back(std::move(callback));
  if (surveys_.size() > 1) return;
  surveyor_.Run([this] {
    Members members(survey_client_.members().size());
    for (size_t i = 0; i < members.size(); ++i) members[i] = Examine(survey_client_, i);
    return [this, members] {
      for (const auto& waiting : std::exchange(surveys_, {})) waiting(members);
    };
  });
}

}  // namespace encke::etcd
