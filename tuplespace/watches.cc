#include "tuplespace/watches.h"

#include <limits>

#include "absl/strings/str_cat.h"

namespace encke::tuplespace {

absl::Status Watches::Add(const std::shared_ptr<Caller>& caller, uint64_t tag,
                          const v1::Subscription& subscription) {
  if (watches_.size() >= limit_) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the space has its limit of ", limit_, " watches; end some first"));
  }
  const uint64_t id = ++last_id_;
  Watch& watch = watches_[id];
  watch = {caller, tag, subscription.template_(), space_.change_count()};
  by_caller_[caller.get()].push_back(id);
  ++by_party_[caller->identity().party()];
  index_.Insert(id, watch.pattern);
  if (subscription.existing()) {
    for (TupleRef& tuple : space_.ReadRefs(watch.pattern, std::numeric_limits<size_t>::max())) {
      caller->SendExisting(tag, v1::Change::WRITTEN, std::move(tuple));
    }
  }
  caller->Send(tag, CaughtUp{});
  return absl::OkStatus();
}

void Watches::EndAll(const Caller& caller) {
  const auto ids = by_caller_.extract(&caller);
  if (ids.empty()) return;
  by_party_[caller.identity().party()] -= ids.mapped().size();
  for (const uint64_t id : ids.mapped()) {
    index_.Erase(id, watches_.at(id).pattern);
    watches_.erase(id);
  }
}

void Watches::Observe(const Change& change) {
  for (const uint64_t id : index_.Match(*change.tuple)) {
    const Watch& watch = watches_.at(id);
    if (change.sequence >= watch.first_sequence) {
      watch.caller->Send(watch.tag, Notice{change.kind, change.tuple});
    }
  }
}

}  // namespace encke::tuplespace
