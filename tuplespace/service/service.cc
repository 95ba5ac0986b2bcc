// Parses and authorizes requests, and answers transactions and lease requests. Watches are in
// watches.h, and blocked transactions and standing takes in waiters.h.
#include "tuplespace/service/service.h"

#include <algorithm>

#include "base/clock.h"
#include "base/status.h"
#include "tuplespace/service/reply_stream.h"
#include "tuplespace/service/waiters.h"
#include "tuplespace/service/watches.h"
#include "tuplespace/validation.h"

namespace encke::tuplespace {
namespace {

// A finished write starts a turn anyway, so this is only a fallback for draining congested calls.
constexpr absl::Duration kDrainInterval = absl::Milliseconds(100);
// The tag for the single request of a call that is not a session. With 0 it would get no answer.
constexpr uint64_t kOnlyTag = 1;

// What an out or a settle returns: the type, key and id. The client already has the rest.
TuplePtr Receipt(const v1::Tuple& tuple) {
  auto receipt = std::make_shared<v1::Tuple>();
  receipt->set_type(tuple.type());
  receipt->set_key(tuple.key());
  receipt->set_id(tuple.id());
  return receipt;
}

// An empty transaction does not count as read-only, since its purpose is to wait for a commit.
bool IsReadOnly(const v1::Transaction& transaction) {
  const auto& operations = transaction.operations();
  return !operations.empty() && std::ranges::all_of(operations, &v1::Operation::has_rd);
}

void SetOwner(const rpc::Identity& who, v1::Operation& operation) {
  const auto set = [&](auto& tuple_or_template) {
    who.is_client() ? tuple_or_template.set_owner(who.user) : tuple_or_template.clear_owner();
  };
  if (operation.has_out()) set(*operation.mutable_out()->mutable_tuple());
  if (operation.has_rd()) set(*operation.mutable_rd()->mutable_template_());
  if (operation.has_in()) set(*operation.mutable_in()->mutable_template_());
}

// Parses the request of any method into the form that it would have in a session.
bool ParseRequests(ReplyStream::Method method, const std::string& bytes,
                   v1::SessionRequests& batch) {
  if (method == ReplyStream::Method::kSession) return batch.ParseFromString(bytes);
  v1::SessionRequest& request = *batch.add_requests();
  request.set_tag(kOnlyTag);
  if (method == ReplyStream::Method::kWatch) return request.mutable_watch()->ParseFromString(bytes);
  if (method == ReplyStream::Method::kLease) return request.mutable_lease()->ParseFromString(bytes);
  return request.mutable_transaction()->ParseFromString(bytes);
}

}  // namespace

class Service::Impl : public std::enable_shared_from_this<Impl> {
 public:
  Impl(Space& space, Journal& journal, AccessCheck check_access, const ServiceLimits& limits)
      : space_(space),
        journal_(journal),
        check_access_(std::move(check_access)),
        limits_(limits),
        watches_(space, limits, searches_, existing_bytes_),
        waiters_(space, limits, searches_, existing_bytes_,
                 [this](Request& request) { return Attempt(request); }) {}

  rpc::Stream::Handlers Accept(ReplyStream::Method method, std::shared_ptr<rpc::Stream> stream) {
    const auto caller = std::make_shared<ReplyStream>(
        method, std::move(stream), limits_.call_queue_bytes,
        [this](std::shared_ptr<ReplyStream> slow) { congested_.push_back(std::move(slow)); });
    const auto received = std::make_shared<bool>(false);
    return {.on_message =
                [this, caller, received](const std::string& bytes) {
                  if (!std::exchange(*received, true) || caller->in_session())
                    Receive(caller, bytes);
                },
            .on_close =
                [this, caller](const absl::Status& status) {
                  caller->Finish(status);
                  DropCaller(*caller);
                },
            .on_half_close =
                [this, caller, received] {
                  if (caller->in_session()) {
                    watches_.EndAll(*caller);
                    waiters_.EndTakes(*caller);
                    caller->FinishWhenAnswered();
                  } else if (!*received) {
                    caller->Finish(Invalid("the call ended without a request"));
                  }
                }};
  }

  void Observe(const Change& change) {
    watches_.Observe(change);
    waiters_.Observe(change);
  }

  absl::Time Advance(absl::Time now) {
    std::erase_if(congested_, [this](const std::shared_ptr<ReplyStream>& caller) {
      caller->Drain();
      if (caller->congested()) return false;
      // A client that does not read may be slow to close, too.
      if (caller->over()) DropCaller(*caller);
      waiters_.ResumeTakes(*caller);
      return true;
    });
    if (ended_lease_count_ != space_.ended_lease_count()) {
      ended_lease_count_ = space_.ended_lease_count();
      absl::erase_if(lease_sessions_,
                     [this](const auto& entry) { return !space_.CheckLease(entry.first).ok(); });
    }
    const absl::Time deadline = waiters_.Advance(now);
    searches_.Reset();
    return congested_.empty() ? deadline : std::min(deadline, now + kDrainInterval);
  }

 private:
  // The session that last granted or renewed a lease, if that session asked for a disconnect grace.
  struct LeaseSession {
    const ReplyStream* caller = nullptr;
    absl::Duration grace;
  };

  void Receive(const std::shared_ptr<ReplyStream>& caller, const std::string& bytes) {
    v1::SessionRequests batch;
    if (!ParseRequests(caller->method(), bytes, batch)) {
      caller->Finish(Invalid("the request is not a message of this method"));
      DropCaller(*caller);
      return;
    }
    for (v1::SessionRequest& request : *batch.mutable_requests()) {
      if (caller->over()) return;
      Handle(caller, request);
    }
    if (!caller->in_session() && caller->method() != ReplyStream::Method::kWatch) {
      caller->FinishWhenAnswered();
    }
  }

  void Handle(const std::shared_ptr<ReplyStream>& caller, v1::SessionRequest& request) {
    const uint64_t tag = request.tag();
    if (request.has_transaction() || request.has_lease()) {
      caller->OpenRequest();
      const absl::Status status =
          request.has_lease() ? Lease(caller, tag, request.lease())
                              : Transact({caller, tag, std::move(*request.mutable_transaction())});
      if (!status.ok()) caller->Answer(tag, status);
      return;
    }
    const absl::Status status = request.has_watch() ? Watch(caller, tag, request.watch())
                                : request.has_take()
                                    ? Take(caller, tag, request.take())
                                    : Invalid("a request is a transaction, watch, lease or take");
    if (!status.ok()) caller->Send(tag, status);
  }

  void DropCaller(const ReplyStream& caller) {
    watches_.EndAll(caller);
    waiters_.EndAll(caller);
    if (!caller.in_session()) return;
    absl::erase_if(lease_sessions_, [&](const auto& entry) {
      const auto& [lease, session] = entry;
      if (session.caller == &caller) space_.ShortenLease(lease, After(session.grace));
      return session.caller == &caller;
    });
  }

  // Another party's lease looks like one that has ended.
  absl::Status CheckOwnLease(const rpc::Identity& who, uint64_t lease) const {
    const bool own = lease == 0 || who.is_admin() || space_.OwnsLease(who.principal(), lease);
    return own ? absl::OkStatus() : NoSuchLease(lease);
  }

  absl::Status Authorize(const ReplyStream& caller, v1::Transaction& transaction,
                         bool waits) const {
    ENCKE_TRY(CheckTransaction(transaction));
    const rpc::Identity& who = caller.identity();
    for (v1::Operation& operation : *transaction.mutable_operations()) {
      // Without a type, a tuple of any type could be taken by its id, bypassing the access check.
      if (operation.has_in() && operation.in().template_().type().empty()) {
        return Invalid("`in` needs a type");
      }
      for (const uint64_t lease :
           {operation.out().tuple().lease(), operation.in().lease(), operation.settle().lease()}) {
        ENCKE_TRY(CheckOwnLease(who, lease));
      }
      SetOwner(who, operation);
      ENCKE_TRY(check_access_(operation, {who, caller.in_session(), waits}));
    }
    return absl::OkStatus();
  }

  absl::Status Transact(Request request) {
    ENCKE_ASSIGN(const absl::Duration wait,
                 CheckSeconds("the wait", request.transaction.wait_seconds()));
    ENCKE_TRY(Authorize(*request.caller, request.transaction, wait > absl::ZeroDuration()));
    if (wait == absl::ZeroDuration()) return Attempt(request);
    return waiters_.Block(std::move(request), After(wait));
  }

  // Admission control for a request that may change the space.
  absl::Status Admit(const ReplyStream& caller, uint64_t tag, bool writes) const {
    // Running jobs finish through workers' sessions, so those get twice the capacity.
    const bool worker_session = caller.in_session() && !caller.identity().is_client();
    const uint64_t limit_bytes = space_.capacity_bytes() * (worker_session ? 2 : 1);
    if (writes && space_.bytes() >= limit_bytes) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the space is full at ", FormatBytes(limit_bytes), "; take some tuples out first"));
    }
    if (tag != 0 && caller.identity().is_client()) {
      ENCKE_TRY(unsent_replies_.Check(caller.identity().user, 0));
    } else if (tag != 0 && unsent_reply_bytes_ >= limits_.unsent_reply_bytes) {
      return absl::ResourceExhaustedError(
          "too many replies wait for the broker's disk; try again when it has caught up");
    }
    return worker_session ? absl::OkStatus() : journal_.health();
  }

  absl::Status Attempt(Request& request) {
    const v1::Transaction& transaction = request.transaction;
    const bool read_only = IsReadOnly(transaction);
    const bool writes = std::ranges::any_of(transaction.operations(), &v1::Operation::has_out);
    if (!read_only) ENCKE_TRY(Admit(*request.caller, request.tag, writes));
    absl::StatusOr<Space::Outcome> outcome =
        searches_.Attempt(space_, request.caller->identity(), request.transaction);
    if (absl::IsAlreadyExists(outcome.status())) {
      // A client that repeats an out takes this answer to mean that its tuple is safe.
      AnswerWhenDurable(request.caller, request.tag, outcome.status());
      return absl::OkStatus();
    }
    ENCKE_TRY(outcome.status());
    if (read_only || request.tag == 0) {
      request.caller->Answer(request.tag, *std::move(outcome));
      return absl::OkStatus();
    }
    for (int i = 0; i < transaction.operations_size(); ++i) {
      if (transaction.operations(i).has_out() || transaction.operations(i).has_settle()) {
        TuplePtr& tuple = outcome->results[i].front();
        tuple = Receipt(*tuple);
      }
    }
    AnswerWhenDurable(request.caller, request.tag, *std::move(outcome));
    return absl::OkStatus();
  }

  void AnswerWhenDurable(const std::shared_ptr<ReplyStream>& caller, uint64_t tag, Event event) {
    if (tag == 0) return caller->Answer(tag, std::move(event));
    const rpc::Identity& who = caller->identity();
    const Quota::Charge charge =
        who.is_client() ? unsent_replies_.Add(who.user, EventBytes(event)) : nullptr;
    const uint64_t bytes = who.is_client() ? 0 : EventBytes(event);
    unsent_reply_bytes_ += bytes;
    // The journal may outlive the service.
    auto answer = [weak = weak_from_this(), caller, tag, bytes, charge](Event outcome) {
      const std::shared_ptr<Impl> self = weak.lock();
      if (!self) return;
      self->unsent_reply_bytes_ -= bytes;
      caller->Answer(tag, std::move(outcome));
    };
    // A session gets no error when commits keep failing: a worker can do nothing but wait.
    journal_.WhenDurable(
        [answer, outcome = std::move(event)]() mutable { answer(std::move(outcome)); },
        caller->in_session() ? nullptr : Journal::GiveUp(answer));
  }

  absl::Status Lease(const std::shared_ptr<ReplyStream>& caller, uint64_t tag,
                     const v1::LeaseRequest& request) {
    ENCKE_ASSIGN(const absl::Duration grace,
                 CheckSeconds("the disconnect grace", request.disconnect_grace_seconds()));
    const rpc::Identity& who = caller->identity();
    uint64_t lease = request.lease();
    const absl::Status own = CheckOwnLease(who, lease);
    if (lease != 0 && !request.revoke()) {
      ENCKE_TRY(own);
      ENCKE_TRY(space_.RenewLease(lease, Now()));
      TrackSession(*caller, lease, grace);
      caller->Answer(tag, LeaseAnswer{lease});
      return absl::OkStatus();
    }
    ENCKE_TRY(Admit(*caller, tag, /*writes=*/false));
    if (request.revoke()) {
      if (lease == 0) return Invalid("name the lease to revoke");
      if (own.ok()) space_.RevokeLease(lease);
    } else {
      ENCKE_ASSIGN(const absl::Duration ttl,
                   CheckSeconds("a lease's time to live", request.ttl_seconds()));
      if (who.is_client()) {
        ENCKE_TRY(limits_.configured.user_waits.Check(
            "your leases would come to", space_.LeaseCount(who.principal()) + 1, "end some first"));
      }
      ENCKE_ASSIGN(lease, space_.GrantLease(ttl, Now(), who.principal()));
      TrackSession(*caller, lease, grace);
    }
    AnswerWhenDurable(caller, tag, LeaseAnswer{lease});
    return absl::OkStatus();
  }

  void TrackSession(const ReplyStream& caller, uint64_t lease, absl::Duration grace) {
    if (!caller.in_session()) return;
    if (grace > absl::ZeroDuration()) {
      lease_sessions_[lease] = {&caller, grace};
    } else if (const auto old = lease_sessions_.find(lease);
               old != lease_sessions_.end() && old->second.caller != &caller) {
      lease_sessions_.erase(old);
    }
  }

  absl::Status Watch(const std::shared_ptr<ReplyStream>& caller, uint64_t tag,
                     v1::Subscription subscription) {
    v1::Transaction as_read;
    *as_read.add_operations()->mutable_rd()->mutable_template_() = subscription.template_();
    ENCKE_TRY(Authorize(*caller, as_read, /*waits=*/true));
    *subscription.mutable_template_() = as_read.operations(0).rd().template_();
    return watches_.Add(caller, tag, subscription);
  }

  absl::Status Take(const std::shared_ptr<ReplyStream>& caller, uint64_t tag,
                    const v1::StandingTake& take) {
    if (take.lease() == 0) return Invalid("a standing take needs a lease");
    if (take.credits() == 0) return Invalid("a standing take needs at least one credit");
    Request request{caller, tag};
    v1::Match& match = *request.transaction.add_operations()->mutable_in();
    *match.mutable_template_() = take.template_();
    match.set_lease(take.lease());
    ENCKE_TRY(Authorize(*caller, request.transaction, /*waits=*/false));
    return waiters_.AddTake(std::move(request), take.credits());
  }

  Space& space_;
  Journal& journal_;
  const AccessCheck check_access_;
  const ServiceLimits limits_;
  SearchBudget searches_{limits_.configured.search_fields};
  Quota existing_bytes_{limits_.configured.user_space_bytes,
                        "the existing tuples that your watches and takes were given come to",
                        "read them, or settle them, before asking for more"};
  Quota unsent_replies_{limits_.configured.user_unread_bytes,
                        "your replies that wait for the broker's disk come to",
                        "try again when it has caught up"};
  Watches watches_;
  Waiters waiters_;
  std::vector<std::shared_ptr<ReplyStream>> congested_;
  absl::flat_hash_map<uint64_t, LeaseSession> lease_sessions_;
  uint64_t ended_lease_count_ = 0;
  // This counts only the replies to workers and admins.
  uint64_t unsent_reply_bytes_ = 0;
};

Service::Service(Space& space, Journal& journal, AccessCheck check_access,
                 const ServiceLimits& limits)
    : impl_(std::make_shared<Impl>(space, journal, std::move(check_access), limits)) {}

Service::~Service() = default;

void Service::AddMethods(rpc::Methods& methods) {
  const auto add = [&](const char* name, ReplyStream::Method method) {
    methods[absl::StrCat("encke.v1.TupleSpace.", name)] =
        [impl = impl_.get(), method](std::shared_ptr<rpc::Stream> stream) {
          return impl->Accept(method, std::move(stream));
        };
  };
  add("Transact", ReplyStream::Method::kTransact);
  add("Watch", ReplyStream::Method::kWatch);
  add("Lease", ReplyStream::Method::kLease);
  add("Session", ReplyStream::Method::kSession);
}

void Service::Observe(const Change& change) { impl_->Observe(change); }

absl::Time Service::Advance(absl::Time now) { return impl_->Advance(now); }

}  // namespace encke::tuplespace
