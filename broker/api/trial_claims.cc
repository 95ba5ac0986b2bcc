#include "broker/api/trial_claims.h"

#include "base/clock.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

using ClaimStage = TrialClaim::Stage;

constexpr ptrdiff_t kMaxClaimsOfUser = 128;
// Shorter than a kernel that no job uses is kept.
constexpr absl::Duration kClaimLife = absl::Minutes(30);

bool IsFor(const TrialClaim& claim, const std::string& key, uint64_t problem) {
  return claim.target.problem() == problem && claim.target.key() == key;
}

}  // namespace

TrialClaimPtr TrialClaims::Add(const TuningTarget& target, bool for_ordinary_job) {
  const absl::Time now = Now();
  claims_.remove_if([&](const auto& claim) {
    return claim->stage == ClaimStage::kReady && claim->expiry <= now;
  });
  const std::string user = schema::UserOf(target.key()) + "/";
  const auto is_users = [&](const auto& claim) { return claim->target.key().starts_with(user); };
  if (std::ranges::count_if(claims_, is_users) >= kMaxClaimsOfUser) {
    const auto unused = std::ranges::find_if(claims_, [&](const auto& claim) {
      return is_users(claim) && claim->stage == ClaimStage::kReady;
    });
    if (unused == claims_.end()) return nullptr;
    claims_.erase(unused);
  }
  return claims_.emplace_back(
      std::make_shared<TrialClaim>(TrialClaim{target, for_ordinary_job, now + kClaimLife}));
}

TrialClaimPtr TrialClaims::FindReady(const TuningTarget& target, bool for_ordinary_job) const {
  const auto found = std::ranges::find_if(claims_, [&](const auto& claim) {
    return claim->stage == ClaimStage::kReady && claim->for_ordinary_job == for_ordinary_job &&
           IsFor(*claim, target.key(), target.problem()) && claim->expiry > Now();
  });
  return found == claims_.end() ? nullptr : *found;
}

TrialClaimPtr TrialClaims::FindRunning(const v1::Trial& trial) const {
  const auto found = std::ranges::find_if(claims_, [&](const auto& claim) {
    return claim->stage == ClaimStage::kRunning && IsFor(*claim, trial.model(), trial.problem()) &&
           claim->configuration.index() == trial.configuration().index();
  });
  return found == claims_.end() ? nullptr : *found;
}

std::vector<uint32_t> TrialClaims::IndexesFor(const TuningTarget& target) const {
  std::vector<uint32_t> indexes;
  for (const TrialClaimPtr& claim : claims_) {
    if (claim->stage == ClaimStage::kSearching || !IsFor(*claim, target.key(), target.problem()))
      continue;
    indexes.push_back(claim->configuration.index());
  }
  return indexes;
}

bool TrialClaims::IsBusy(const std::string& prefix) const {
  return std::ranges::any_of(claims_, [&](const auto& claim) {
    return claim->for_ordinary_job && claim->stage != ClaimStage::kReady &&
           claim->target.key().starts_with(prefix);
  });
}

}  // namespace encke::broker
