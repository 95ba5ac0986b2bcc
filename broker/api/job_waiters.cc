#include "broker/api/job_waiters.h"

#include <algorithm>

#include "base/status.h"
#include "broker/api/holder_leases.h"
#include "broker/changes.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

// The limit on one user's results in a turn, since many calls may wait for one large result.
constexpr uint64_t kSentPerTurnBytes = 8 * kMiB;
// A lease outlives its call by some seconds, and after a restart a client has an old one too.
constexpr uint64_t kLeasesPerStream = 4;
// How much of a call's results may be in its stream's backlog.
constexpr size_t kResultWindowBytes = 4 * kMiB;
// A finished write starts a turn, so this only bounds the wait for a stream's backlog to shrink.
constexpr absl::Duration kFlushResultsEvery = absl::Milliseconds(100);

}  // namespace

JobWaiters::JobWaiters(Core& core, tuplespace::Journal& journal, const Limits& limits)
    : core_(core),
      journal_(journal),
      user_streams_(limits.user_streams),
      submissions_(limits.user_job_waits, "your unanswered submissions would come to",
                   "let some jobs finish"),
      waits_(limits.user_job_waits, "your unanswered waits would come to",
             "let some jobs finish, and wait once for each") {
  core_.Subscribe([this](const tuplespace::Change& change) { Observe(change); });
}

absl::Status JobWaiters::CheckWaitLimit(const JobCall& call, bool submitter) const {
  return (submitter ? submissions_ : waits_).Check(call.identity().user, 1);
}

void JobWaiters::Add(const std::string& key, Waiter waiter) {
  waiter.charge = (waiter.submitter ? submissions_ : waits_).Add(waiter.call->identity().user, 1);
  if (auto result = core_.space().FindRef(schema::kResult, key)) {
    // Until the core has settled, the shared result may be that of an earlier job with this id.
    if (core_.settled()) result = shared_results_.try_emplace(key, *result).first->second;
    return DeliverWhenDurable(waiter, *std::move(result));
  }
  if (const auto transfer = core_.space().Find(schema::kTransfer, key);
      transfer && waiter.submitter) {
    waiter.call->AskForInputs(waiter.tag, schema::Body<v1::Transfer>(*transfer));
  }
  CallState& state = calls_[waiter.call.get()];
  Group& group = groups_[key];
  if (group.empty() || group.back().checked) unchecked_.push_back(key);
  state.waiters[key].push_back(group.insert(group.end(), std::move(waiter)));
}

absl::StatusOr<uint64_t> JobWaiters::LeaseOf(const JobCall& call, absl::Time now) {
  uint64_t& lease = calls_[&call].lease;
  if (lease != 0 && core_.space().CheckLease(lease).ok()) return lease;
  // No principal has such a name, so no caller can renew or revoke these leases.
  const std::string owner = "calls of " + call.identity().user;
  if (call.identity().is_client() &&
      core_.space().LeaseCount(owner) / kLeasesPerStream >= user_streams_.value()) {
    return absl::ResourceExhaustedError(
        absl::StrCat("your calls that have left attached jobs behind come to ", kLeasesPerStream,
                     " times ", user_streams_.Describe(), "; try again in a few seconds"));
  }
  ENCKE_ASSIGN(lease, core_.space().GrantLease(kClientLeaseTime, now, owner));
  return lease;
}

void JobWaiters::Drop(const JobCall& call, absl::Time now) {
  result_queues_.erase(&call);
  const auto state = calls_.extract(&call);
  if (state.empty()) return;
  const auto& [lease, by_job] = state.mapped();
  if (lease != 0) core_.space().ShortenLease(lease, by_job.empty() ? now : now + kReconnectGrace);
  for (const auto& [key, waiters] : by_job) {
    const auto group = groups_.find(key);
    for (const auto waiter : waiters) group->second.erase(waiter);
    if (group->second.empty()) groups_.erase(group);
  }
}

void JobWaiters::Observe(const tuplespace::Change& change) {
  const v1::Tuple& tuple = *change.tuple;
  devices_changed_ |= tuple.type() == schema::kDevice || tuple.type() == schema::kDrain;
  const bool result = tuple.type() == schema::kResult;
  if (result) shared_results_.erase(tuple.key());
  if (!Written(change) || (!result && tuple.type() != schema::kTransfer)) return;
  const auto group = groups_.find(tuple.key());
  if (group == groups_.end()) return;
  for (const Waiter& waiter : group->second) {
    if (result) {
      calls_.at(waiter.call.get()).waiters.erase(tuple.key());
      // A client does not resubmit a finished job, so a result with buffers must first be durable.
      if (waiter.submitter && !schema::HasField(tuple, schema::kStagedField) &&
          !schema::HasField(tuple, schema::kKeepsField)) {
        Deliver(waiter, tuplespace::TupleRef(change.tuple));
      } else {
        DeliverWhenDurable(waiter, tuplespace::TupleRef(change.tuple));
      }
    } else if (waiter.submitter) {
      waiter.call->AskForInputs(waiter.tag, schema::Body<v1::Transfer>(tuple));
    }
  }
  if (result) groups_.erase(group);
}

void JobWaiters::DeliverWhenDurable(const Waiter& waiter, tuplespace::TupleRef result) {
  // A result that is on disk does not wait for other changes, which a full disk would hold up.
  if (journal_.IsDurable(result.id())) return Deliver(waiter, result);
  journal_.WhenDurable(
      [this, waiter, result = std::move(result)] { Deliver(waiter, result); },
      [this, waiter](const absl::Status& unknown) {
        // A submitter gets UNKNOWN, since any other code would mean that nothing was queued.
        waiter.call->Answer(
            waiter.tag,
            Annotate(waiter.submitter ? unknown : journal_.health(),
                     "the job has ended, but its result is held back until it is saved"));
      });
}

void JobWaiters::Deliver(const Waiter& waiter, const tuplespace::TupleRef& result) {
  if (waiter.call->closed()) return;
  ResultQueue& queue = result_queues_[waiter.call.get()];
  queue.call = waiter.call;
  queue.deliveries.push_back({waiter.tag, result, waiter.charge});
  if (queue.deliveries.size() == 1 && Flush(queue)) result_queues_.erase(waiter.call.get());
}

bool JobWaiters::Flush(ResultQueue& queue) {
  JobCall& call = *queue.call;
  uint64_t& sent_bytes = sent_bytes_[call.identity().user];
  for (; !queue.deliveries.empty() && !call.closed(); queue.deliveries.pop_front()) {
    if (call.backlog_bytes() >= kResultWindowBytes) return false;
    if (sent_bytes >= kSentPerTurnBytes) {
      over_share_ = true;
      return false;
    }
    const tuplespace::TuplePtr result = queue.deliveries.front().result.Load();
    sent_bytes += result->body().value().size() + kKiB;
    call.AnswerWithResult(queue.deliveries.front().tag, *result);
  }
  return true;
}

void JobWaiters::TellIfBlocked(const std::string& key, Group& group, bool only_new) const {
  const std::string reason = core_.scheduler().explainer().Blocked(key);
  auto waiter = only_new ? group.end() : group.begin();
  while (waiter != group.begin() && !std::prev(waiter)->checked) --waiter;
  for (; waiter != group.end(); ++waiter) {
    if (!reason.empty() && !waiter->told_blocked) waiter->call->TellBlocked(waiter->tag, reason);
    waiter->told_blocked = !reason.empty();
    waiter->checked = true;
  }
}

absl::Time JobWaiters::Turn(absl::Time now) {
  if (std::exchange(devices_changed_, false)) {
    for (auto& [key, group] : groups_) TellIfBlocked(key, group, /*only_new=*/false);
  }
  for (const std::string& key : unchecked_) {
    if (const auto group = groups_.find(key); group != groups_.end()) {
      TellIfBlocked(key, group->second, /*only_new=*/true);
    }
  }
  unchecked_.clear();
  if (now >= next_renewal_) {
    // A lease that has ended is replaced when it is next needed.
    for (const auto& [call, state] : calls_) {
      if (state.lease != 0) core_.space().RenewLease(state.lease, now).IgnoreError();
    }
    next_renewal_ = now + kClientLeaseTime / 3;
  }
  absl::erase_if(result_queues_, [this](auto& entry) { return Flush(entry.second); });
  sent_bytes_.clear();
  if (result_queues_.empty()) shared_results_.clear();
  if (std::exchange(over_share_, false)) return now;
  return result_queues_.empty() ? next_renewal_ : std::min(next_renewal_, now + kFlushResultsEvery);
}

}  // namespace encke::broker
