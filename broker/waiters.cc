#include "broker/waiters.h"

#include <algorithm>

#include "base/status.h"
#include "broker/changes.h"
#include "broker/holder_leases.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

constexpr size_t kMaxWaiters = 1'000'000;
// How much of a caller's results is in memory, ahead of the wire.
constexpr size_t kResultWindowBytes = 4 * kMiB;
// A finished write starts a turn, so this only bounds the wait for a stream's backlog to shrink.
constexpr absl::Duration kFlushOutboxesEvery = absl::Milliseconds(100);

}  // namespace

Waiters::Waiters(Core& core, tuplespace::Journal& journal) : core_(core), journal_(journal) {
  core_.Subscribe([this](const tuplespace::Change& change) { Observe(change); });
}

absl::Status Waiters::CheckRoom() const {
  if (count_ < kMaxWaiters) return absl::OkStatus();
  return absl::ResourceExhaustedError("a million jobs are awaited already; let some finish");
}

void Waiters::Add(const std::string& key, Waiter waiter) {
  if (auto result = core_.space().FindRef(schema::kResult, key)) {
    return DeliverWhenDurable(waiter, *std::move(result));
  }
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

void Waiters::Drop(const Caller& caller, absl::Time now) {
  outboxes_.erase(&caller);
  const auto interest = interests_.extract(&caller);
  if (interest.empty()) return;
  const auto& [lease, keys] = interest.mapped();
  if (lease != 0) core_.space().ShortenLease(lease, keys.empty() ? now : now + kCallerGrace);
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
      // A client does not submit a finished job again, so its buffers must outlast a crash.
      if (waiter.submitter && !schema::HasField(tuple, schema::kStagedField) &&
          !schema::HasField(tuple, schema::kKeepsField)) {
        waiter.caller->AnswerWithResult(waiter.tag, tuple);
      } else {
        DeliverWhenDurable(waiter, tuplespace::TupleRef(change.tuple));
      }
    } else if (waiter.submitter) {
      waiter.caller->AskForInputs(waiter.tag, schema::Body<v1::Transfer>(tuple));
    }
  }
  if (!result) return;
  count_ -= group->second.size();
  groups_.erase(group);
}

void Waiters::DeliverWhenDurable(const Waiter& waiter, tuplespace::TupleRef result) {
  const bool durable = journal_.IsDurable(result.id());
  const auto deliver = [this, waiter, result = std::move(result)] {
    if (waiter.caller->closed()) return;
    Outbox& outbox = outboxes_[waiter.caller.get()];
    outbox.caller = waiter.caller;
    outbox.tagged_results.emplace_back(waiter.tag, result);
    if (Flush(outbox)) outboxes_.erase(waiter.caller.get());
  };
  // A result that is on disk does not wait for other changes, which a full disk would hold up.
  if (durable) return deliver();
  journal_.WhenDurable(deliver, [this, waiter](const absl::Status&) {
    waiter.caller->Answer(
        waiter.tag, Annotate(journal_.health(),
                             "the job has ended, but its result is held back until it is saved"));
  });
}

bool Waiters::Flush(Outbox& outbox) {
  auto& waiting = outbox.tagged_results;
  for (; !waiting.empty() && outbox.caller->backlog_bytes() < kResultWindowBytes;
       waiting.pop_front()) {
    outbox.caller->AnswerWithResult(waiting.front().first, *waiting.front().second.Load());
  }
  return waiting.empty();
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
  absl::erase_if(outboxes_, [](auto& entry) { return Flush(entry.second); });
  return outboxes_.empty() ? next_renewal_ : std::min(next_renewal_, now + kFlushOutboxesEvery);
}

}  // namespace encke::broker
