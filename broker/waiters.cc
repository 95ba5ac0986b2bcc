#include "broker/waiters.h"

#include <algorithm>

#include "base/ids.h"
#include "base/status.h"
#include "broker/changes.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

constexpr size_t kMaxWaiters = 1'000'000;
constexpr size_t kMaxAwaitedHolders = 4096;
// After a restart, this is how long clients have to come back for their attached jobs.
constexpr absl::Duration kCallerLease = absl::Seconds(30);
constexpr absl::Duration kCallerGrace = absl::Seconds(5);

}  // namespace

Waiters::Waiters(Core& core, tuplespace::Journal& journal) : core_(core), journal_(journal) {
  core_.Subscribe([this](const tuplespace::Change& change) { Observe(change); });
}

absl::Status Waiters::CheckRoom() const {
  if (count_ < kMaxWaiters) return absl::OkStatus();
  return absl::ResourceExhaustedError("a million jobs are awaited already; let some finish");
}

void Waiters::Add(const std::string& key, Waiter waiter) {
  if (const auto result = core_.space().Find(schema::kResult, key)) return Deliver(waiter, result);
  if (const auto transfer = core_.space().Find(schema::kTransfer, key);
      transfer && waiter.submitter) {
    waiter.caller->AskForInputs(waiter.tag, schema::Body<v1::Transfer>(*transfer));
  }
  interests_[waiter.caller.get()].keys.insert(key);
  groups_[key].push_back(std::move(waiter));
  ++count_;
  unchecked_.push_back(key);
}

absl::StatusOr<uint64_t> Waiters::LeaseOf(const Caller& caller, absl::Time now) {
  uint64_t& lease = interests_[&caller].lease;
  if (lease == 0 || !core_.space().CheckLease(lease).ok()) {
    ENCKE_ASSIGN(lease, core_.space().GrantLease(kCallerLease, now));
  }
  return lease;
}

absl::Status Waiters::Hold(const std::string& user, const std::string& holder, const Caller* caller,
                           absl::Time now) {
  ENCKE_TRY(CheckName("the holder", holder));
  tuplespace::Space& space = core_.space();
  if (caller == nullptr && space.Find(schema::kHolder, holder)) return absl::OkStatus();
  // No party has such a name, so no caller can touch these leases.
  const std::string owner = "holders of " + user;
  if (caller == nullptr && space.LeaseCount(owner) >= kMaxAwaitedHolders) {
    return absl::ResourceExhaustedError("too many of your holders have opened no Run stream");
  }
  ENCKE_ASSIGN(const uint64_t lease, caller != nullptr
                                         ? LeaseOf(*caller, now)
                                         : space.GrantLease(kCallerLease, now, owner));
  if (caller != nullptr) interests_[caller].holds = true;
  v1::Transaction transaction;
  schema::AddPut(transaction, schema::kHolder, holder, v1::JobName()).set_lease(lease);
  return space.Apply(std::move(transaction)).status();
}

void Waiters::Drop(const Caller& caller, absl::Time now) {
  const auto interest = interests_.extract(&caller);
  if (interest.empty()) return;
  const auto& [lease, keys, holds] = interest.mapped();
  if (lease != 0) {
    core_.space().ShortenLease(lease, keys.empty() && !holds ? now : now + kCallerGrace);
  }
  for (const std::string& key : keys) {
    Group& group = groups_.at(key);
    const auto gone = std::remove_if(group.begin(), group.end(), [&](const Waiter& waiter) {
      return waiter.caller.get() == &caller;
    });
    count_ -= group.end() - gone;
    group.erase(gone, group.end());
    if (group.empty()) groups_.erase(key);
  }
}

void Waiters::Observe(const tuplespace::Change& change) {
  const v1::Tuple& tuple = *change.tuple;
  devices_changed_ |= tuple.type() == schema::kDevice || tuple.type() == schema::kDrain;
  const bool result = tuple.type() == schema::kResult;
  if (!Written(change) || (!result && tuple.type() != schema::kTransfer)) return;
  const auto group = groups_.find(tuple.key());
  if (group == groups_.end()) return;
  for (const Waiter& waiter : group->second) {
    if (result) {
      interests_.at(waiter.caller.get()).keys.erase(tuple.key());
      Deliver(waiter, change.tuple);
    } else if (waiter.submitter) {
      waiter.caller->AskForInputs(waiter.tag, schema::Body<v1::Transfer>(tuple));
    }
  }
  if (!result) return;
  count_ -= group->second.size();
  groups_.erase(group);
}

void Waiters::Deliver(const Waiter& waiter, const tuplespace::TuplePtr& result) {
  const auto answer = [waiter, result] { waiter.caller->AnswerWithResult(waiter.tag, *result); };
  // A client does not submit a finished job again, so its buffers must outlast a crash.
  if (waiter.submitter && !schema::HasField(*result, schema::kStagedField) &&
      !schema::HasField(*result, schema::kKeepsField)) {
    return answer();
  }
  journal_.WhenDurable(answer);
}

void Waiters::TellIfBlocked(const std::string& key, Group& group) const {
  const std::string reason = core_.matchmaker().Blocked(key);
  for (Waiter& waiter : group) {
    if (!reason.empty() && !waiter.told_blocked) waiter.caller->TellBlocked(waiter.tag, reason);
    waiter.told_blocked = !reason.empty();
  }
}

absl::Time Waiters::Advance(absl::Time now) {
  if (std::exchange(devices_changed_, false)) {
    for (auto& [key, group] : groups_) TellIfBlocked(key, group);
  }
  for (const std::string& key : unchecked_) {
    if (const auto group = groups_.find(key); group != groups_.end()) {
      TellIfBlocked(key, group->second);
    }
  }
  unchecked_.clear();
  if (now >= next_renewal_) {
    // One that has ended is replaced when it is next needed.
    for (const auto& [caller, interest] : interests_) {
      if (interest.lease != 0) core_.space().RenewLease(interest.lease, now).IgnoreError();
    }
    next_renewal_ = now + kCallerLease / 3;
  }
  return next_renewal_;
}

}  // namespace encke::broker
