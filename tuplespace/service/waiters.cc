#include "tuplespace/service/waiters.h"

#include <algorithm>

#include "base/status.h"
#include "tuplespace/matching.h"
#include "tuplespace/validation.h"

namespace encke::tuplespace {
namespace {

// Null unless the operation is a rd or an in.
const v1::Template* TemplateOf(const v1::Operation& operation) {
  if (operation.has_rd()) return &operation.rd().template_();
  return operation.has_in() ? &operation.in().template_() : nullptr;
}

std::vector<uint64_t> LeasesOf(const v1::Transaction& transaction) {
  std::vector<uint64_t> leases;
  for (const v1::Operation& operation : transaction.operations()) {
    for (const uint64_t lease :
         {operation.out().tuple().lease(), operation.in().lease(), operation.settle().lease()}) {
      if (lease != 0) leases.push_back(lease);
    }
  }
  return leases;
}

const v1::Match& TakeOf(const Request& request) { return request.transaction.operations(0).in(); }

template <typename Map>
void EraseMember(Map& sets, const typename Map::key_type& key, uint64_t member) {
  const auto set = sets.find(key);
  if (set == sets.end()) return;
  set->second.erase(member);
  if (set->second.empty()) sets.erase(set);
}

// Tells a standing take that it has lost a tuple. The body is left out.
Notice Recall(const v1::Tuple& tuple) {
  auto without_body = std::make_shared<v1::Tuple>();
  without_body->set_type(tuple.type());
  without_body->set_key(tuple.key());
  *without_body->mutable_fields() = tuple.fields();
  without_body->set_lease(tuple.lease());
  without_body->set_id(tuple.id());
  without_body->set_taken_by(tuple.taken_by());
  return {v1::Change::REMOVED, std::move(without_body)};
}

}  // namespace

Waiters::Waiters(Space& space, const ServiceLimits& limits, SearchBudget& searches,
                 Quota& existing_bytes, Attempt attempt)
    : space_(space),
      limits_(limits),
      searches_(searches),
      existing_bytes_(existing_bytes),
      attempt_(std::move(attempt)),
      counts_(limits.configured.user_waits, "your waiting operations would come to",
              "end some first"),
      bytes_(limits.configured.user_wait_bytes, "your waiting operations would come to",
             "end some first") {}

absl::Status Waiters::Reserve(Waiter& waiter) {
  const rpc::Identity& who = waiter.request.caller->identity();
  waiter.bytes = waiter.request.transaction.SpaceUsedLong();
  if (who.is_client()) {
    ENCKE_ASSIGN(waiter.count_charge, counts_.Take(who.user, 1));
    ENCKE_ASSIGN(waiter.bytes_charge, bytes_.Take(who.user, waiter.bytes));
  } else if (waiter.take && take_count_ >= limits_.takes) {
    return absl::ResourceExhaustedError(absl::StrCat("the space has its limit of ", limits_.takes,
                                                     " standing takes; end some first"));
  } else if (!waiter.take && (blocked_count_ >= limits_.blocked_transactions ||
                              blocked_bytes_ + waiter.bytes > limits_.blocked_bytes)) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the space has its limit of ", limits_.blocked_transactions, " blocked transactions or ",
        FormatBytes(limits_.blocked_bytes), " of them; try again later"));
  }
  return absl::OkStatus();
}

void Waiters::CountShared(const Waiter& waiter, int sign) {
  if (waiter.request.caller->identity().is_client()) return;
  (waiter.take ? take_count_ : blocked_count_) += sign;
  if (!waiter.take) blocked_bytes_ += sign * static_cast<int64_t>(waiter.bytes);
}

absl::Status Waiters::Block(Request request, absl::Time deadline) {
  CatchUp();
  if (absl::Status status = attempt_(request); !absl::IsNotFound(status)) return status;
  // The attempt may have stopped short of an operation whose lease has ended.
  for (const uint64_t lease : LeasesOf(request.transaction)) ENCKE_TRY(space_.CheckLease(lease));
  Waiter waiter{.request = std::move(request), .deadline = deadline};
  ENCKE_TRY(Reserve(waiter));
  Insert(std::move(waiter));
  return absl::OkStatus();
}

absl::Status Waiters::AddTake(Request request, uint32_t credits) {
  const v1::Match& match = TakeOf(request);
  ENCKE_TRY(space_.CheckLease(match.lease()));
  if (const auto same_lease = by_lease_.find(match.lease()); same_lease != by_lease_.end()) {
    const std::string pattern = match.template_().SerializeAsString();
    const auto older =
        std::find_if(same_lease->second.begin(), same_lease->second.end(), [&](Ticket id) {
          const Waiter& other = waiters_.at(id);
          return other.take && TakeOf(other.request).template_().SerializeAsString() == pattern;
        });
    if (older != same_lease->second.end()) {
      Refuse(*older, absl::AbortedError("a newer take has the same lease and template"));
    }
  }
  const std::shared_ptr<ReplyStream> caller = request.caller;
  const rpc::Identity& who = caller->identity();
  Waiter waiter{.request = std::move(request), .take = Take{credits}};
  ENCKE_TRY(Reserve(waiter));
  if (who.is_client()) ENCKE_TRY(existing_bytes_.Check(who.user, 0));
  const v1::Match& wanted = TakeOf(waiter.request);
  std::vector<TuplePtr> held = space_.HeldBy(wanted.lease());
  std::erase_if(held, [&](const TuplePtr& tuple) { return !Matches(wanted.template_(), *tuple); });
  uint64_t bytes = 0;
  for (const TuplePtr& tuple : held) bytes += Footprint(*tuple);
  const Quota::Charge charge = who.is_client() ? existing_bytes_.Add(who.user, bytes) : nullptr;
  for (const TuplePtr& tuple : held) {
    waiter.take->held.emplace(tuple->id(), Held{tuple, charge});
    caller->SendExisting(waiter.request.tag, v1::Change::TAKEN, TupleRef(tuple), charge);
  }
  caller->Send(waiter.request.tag, CaughtUp{});
  ready_.insert(Insert(std::move(waiter)));
  return absl::OkStatus();
}

Waiters::Ticket Waiters::Insert(Waiter waiter) {
  const Ticket ticket = ++last_ticket_;
  waiter.leases = LeasesOf(waiter.request.transaction);
  const Waiter& stored = waiters_.emplace(ticket, std::move(waiter)).first->second;
  for (const v1::Operation& operation : stored.request.transaction.operations()) {
    if (const v1::Template* pattern = TemplateOf(operation)) index_.Insert(ticket, *pattern);
  }
  for (const uint64_t lease : stored.leases) by_lease_[lease].insert(ticket);
  by_caller_[stored.request.caller.get()].insert(ticket);
  deadlines_.emplace(stored.deadline, ticket);
  CountShared(stored, 1);
  return ticket;
}

void Waiters::Erase(Ticket ticket) {
  const Waiter& waiter = waiters_.at(ticket);
  for (const v1::Operation& operation : waiter.request.transaction.operations()) {
    if (const v1::Template* pattern = TemplateOf(operation)) index_.Erase(ticket, *pattern);
  }
  for (const uint64_t lease : waiter.leases) EraseMember(by_lease_, lease, ticket);
  EraseMember(by_caller_, waiter.request.caller.get(), ticket);
  deadlines_.erase({waiter.deadline, ticket});
  ready_.erase(ticket);
  CountShared(waiter, -1);
  waiters_.erase(ticket);
}

void Waiters::Refuse(Ticket ticket, const absl::Status& status) {
  const Waiter& waiter = waiters_.at(ticket);
  const Request& request = waiter.request;
  if (!waiter.take) {
    request.caller->Answer(request.tag, status);
  } else {
    // ABORTED means that a newer take inherits the held tuples. Otherwise they are lost.
    if (!absl::IsAborted(status)) {
      for (const auto& [id, held] : waiter.take->held) {
        request.caller->Send(request.tag, Recall(*held.tuple));
      }
    }
    request.caller->Send(request.tag, status);
  }
  Erase(ticket);
}

void Waiters::RefuseAllOf(const std::string& client, const absl::Status& status) {
  std::vector<Ticket> tickets;
  for (const auto& [ticket, waiter] : waiters_) {
    const rpc::Identity& who = waiter.request.caller->identity();
    if (who.is_client() && who.user == client) tickets.push_back(ticket);
  }
  for (const Ticket ticket : tickets) Refuse(ticket, status);
}

std::vector<Waiters::Ticket> Waiters::TicketsOf(const ReplyStream& caller) const {
  const auto found = by_caller_.find(&caller);
  if (found == by_caller_.end()) return {};
  return {found->second.begin(), found->second.end()};
}

void Waiters::ResumeTakes(const ReplyStream& caller) {
  for (const Ticket ticket : TicketsOf(caller)) {
    if (waiters_.at(ticket).take) ready_.insert(ticket);
  }
}

void Waiters::EndTakes(const ReplyStream& caller) {
  for (const Ticket ticket : TicketsOf(caller)) {
    if (waiters_.at(ticket).take) Erase(ticket);
  }
}

void Waiters::EndAll(const ReplyStream& caller) {
  for (const Ticket ticket : TicketsOf(caller)) Erase(ticket);
}

void Waiters::Observe(const Change& change) {
  // CatchUp may have observed this change already.
  if (change.sequence < observed_count_) return;
  observed_count_ = std::min(change.sequence + 1, space_.change_count());
  const std::string& owner = change.tuple->owner();
  int64_t& fields_left = searches_.FieldsLeft(owner);
  const int64_t before = fields_left;
  if (change.kind == v1::Change::REMOVED || change.kind == v1::Change::EXPIRED) {
    ReturnCredit(change, fields_left);
  } else {
    Wake(change, fields_left);
  }
  if (!owner.empty() && fields_left < std::min<int64_t>(before, 0)) {
    RefuseAllOf(owner, searches_.Refusal());
  }
}

void Waiters::Wake(const Change& change, int64_t& fields_left) {
  for (const Ticket ticket : index_.Match(*change.tuple, fields_left)) {
    // TAKEN can unblock only a longer transaction, whose `in` now leaves the tuple for a later rd.
    if (change.kind != v1::Change::TAKEN ||
        waiters_.at(ticket).request.transaction.operations_size() > 1) {
      ready_.insert(ticket);
    }
  }
}

void Waiters::ReturnCredit(const Change& change, int64_t& fields_left) {
  const auto tickets = by_lease_.find(change.tuple->taken_by());
  if (tickets == by_lease_.end()) return;
  fields_left -= std::ssize(tickets->second);
  for (const Ticket ticket : tickets->second) {
    Waiter& waiter = waiters_.at(ticket);
    if (!waiter.take || waiter.take->held.erase(change.tuple->id()) == 0) continue;
    if (!change.settled) waiter.request.caller->Send(waiter.request.tag, Recall(*change.tuple));
    ready_.insert(ticket);
  }
}

void Waiters::CatchUp() {
  while (true) {
    const std::vector<Change>& pending = space_.pending_changes();
    const size_t unseen = std::min(pending.size(), space_.change_count() - observed_count_);
    for (size_t i = pending.size() - unseen; i < pending.size(); ++i) Observe(pending[i]);
    RefuseThoseWithEndedLeases();
    if (ready_.empty()) return;
    ServeReady();
  }
}

void Waiters::RefuseThoseWithEndedLeases() {
  if (ended_lease_count_ == space_.ended_lease_count()) return;
  ended_lease_count_ = space_.ended_lease_count();
  std::map<Ticket, absl::Status> refusals;
  for (const auto& [lease, tickets] : by_lease_) {
    if (const absl::Status status = space_.CheckLease(lease); !status.ok()) {
      for (const Ticket ticket : tickets) refusals.emplace(ticket, status);
    }
  }
  for (const auto& [ticket, status] : refusals) Refuse(ticket, status);
}

void Waiters::ServeReady() {
  for (const Ticket ticket : std::exchange(ready_, {})) {
    Waiter& waiter = waiters_.at(ticket);
    if (waiter.request.caller->over()) continue;
    if (waiter.take) {
      ServeTake(ticket, waiter);
    } else if (const absl::Status status = attempt_(waiter.request); status.ok()) {
      Erase(ticket);
    } else if (!absl::IsNotFound(status)) {
      Refuse(ticket, status);
    }
  }
}

void Waiters::ServeTake(Ticket ticket, Waiter& waiter) {
  Take& take = *waiter.take;
  Request& request = waiter.request;
  if (take.held.size() >= take.credits || request.caller->congested()) return;
  v1::Match& match = *request.transaction.mutable_operations(0)->mutable_in();
  match.set_optional(true);
  match.set_limit(take.credits - take.held.size());
  const absl::StatusOr<Space::Outcome> outcome =
      searches_.Attempt(space_, request.caller->identity(), request.transaction);
  if (!outcome.ok()) return Refuse(ticket, outcome.status());
  for (const TuplePtr& tuple : outcome->results.front()) {
    take.held.emplace(tuple->id(), Held{tuple});
    request.caller->Send(request.tag, Notice{v1::Change::TAKEN, tuple});
  }
  if (!outcome->truncated.empty()) ready_.insert(ticket);
}

absl::Time Waiters::Advance(absl::Time now) {
  CatchUp();
  while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
    Refuse(deadlines_.begin()->second,
           absl::NotFoundError("no tuple matched before the wait was over"));
  }
  return deadlines_.empty() ? absl::InfiniteFuture() : deadlines_.begin()->first;
}

}  // namespace encke::tuplespace
