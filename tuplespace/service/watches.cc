#include "tuplespace/service/watches.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "tuplespace/validation.h"

namespace encke::tuplespace {

Watches::Watches(const Space& space, const ServiceLimits& limits, SearchBudget& searches,
                 Quota& existing_bytes)
    : space_(space),
      shared_limit_(limits.watches),
      searches_(searches),
      existing_bytes_(existing_bytes),
      counts_(limits.configured.user_waits, "your watches would come to", "end some first"),
      bytes_(limits.configured.user_wait_bytes, "the templates of your watches would come to",
             "end some first") {}

absl::Status Watches::Reserve(Watch& watch) {
  const rpc::Identity& who = watch.caller->identity();
  if (who.is_client()) {
    ENCKE_ASSIGN(watch.count, counts_.Take(who.user, 1));
    ENCKE_ASSIGN(watch.bytes, bytes_.Take(who.user, watch.pattern.SpaceUsedLong()));
  } else if (shared_count_ >= shared_limit_) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the space has its limit of ", shared_limit_, " watches; end some first"));
  }
  return absl::OkStatus();
}

absl::Status Watches::Add(const std::shared_ptr<ReplyStream>& caller, uint64_t tag,
                          const v1::Subscription& subscription) {
  const rpc::Identity& who = caller->identity();
  Watch watch{caller, tag, subscription.template_(), space_.change_count()};
  ENCKE_TRY(Reserve(watch));
  std::vector<TupleRef> existing;
  Quota::Charge charge;
  if (subscription.existing()) {
    if (who.is_client()) ENCKE_TRY(existing_bytes_.Check(who.user, 0));
    int64_t& fields_left = searches_.FieldsLeft(watch.pattern.owner());
    existing = space_.ReadRefs(watch.pattern, std::numeric_limits<size_t>::max(), fields_left);
    if (fields_left < 0) return searches_.Refusal();
    if (who.is_client()) {
      uint64_t bytes = 0;
      for (const TupleRef& tuple : existing) bytes += Footprint(*tuple.Load());
      charge = existing_bytes_.Add(who.user, bytes);
    }
  }
  const uint64_t id = ++last_id_;
  index_.Insert(id, (watches_[id] = std::move(watch)).pattern);
  by_caller_[caller.get()].push_back(id);
  if (!who.is_client()) ++shared_count_;
  for (TupleRef& tuple : existing)
    caller->SendExisting(tag, v1::Change::WRITTEN, std::move(tuple), charge);
  caller->Send(tag, CaughtUp{});
  return absl::OkStatus();
}

void Watches::EndAll(const ReplyStream& caller) {
  const auto ids = by_caller_.extract(&caller);
  if (ids.empty()) return;
  if (!caller.identity().is_client()) shared_count_ -= ids.mapped().size();
  for (const uint64_t id : ids.mapped()) {
    index_.Erase(id, watches_.at(id).pattern);
    watches_.erase(id);
  }
}

void Watches::EndCallsOf(const std::string& client, const absl::Status& why) {
  std::vector<std::shared_ptr<ReplyStream>> callers;
  for (const auto& [id, watch] : watches_) {
    if (watch.pattern.owner() == client) callers.push_back(watch.caller);
  }
  for (const std::shared_ptr<ReplyStream>& caller : callers) {
    caller->Finish(why);
    EndAll(*caller);
  }
}

void Watches::Observe(const Change& change) {
  const std::string& owner = change.tuple->owner();
  int64_t& fields_left = searches_.FieldsLeft(owner);
  const int64_t before = fields_left;
  const std::vector<uint64_t> ids = index_.Match(*change.tuple, fields_left);
  if (!owner.empty() && fields_left < std::min<int64_t>(before, 0)) {
    return EndCallsOf(owner, searches_.Refusal());
  }
  for (const uint64_t id : ids) {
    const Watch& watch = watches_.at(id);
    if (change.sequence >= watch.first_sequence) {
      watch.caller->Send(watch.tag, Notice{change.kind, change.tuple});
    }
  }
}

}  // namespace encke::tuplespace
