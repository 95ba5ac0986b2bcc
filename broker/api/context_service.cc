#include "broker/api/context_service.h"

#include "base/clock.h"
#include "broker/access/authentication.h"
#include "broker/api/context_queries.h"
#include "broker/api/holder_leases.h"
#include "broker/changes.h"
#include "broker/contexts/context_record.h"
#include "broker/contexts/reserve_request.h"
#include "broker/store/tuples.h"
#include "proto/failure.h"
#include "trust/grants.h"

namespace encke::broker {
namespace {

v1::Reservation ReservationOf(const v1::Context& context, const BufferCatalog& catalog) {
  v1::Reservation reservation = context.reservation();
  if (reservation.epoch() < context.request().epoch()) {
    reservation.Clear();
    reservation.set_epoch(context.request().epoch());
    reservation.set_blocked(context.blocked());
  }
  if (!IsOpen(context)) {
    // A client that was only away can restore its context, as after the loss of a worker.
    *reservation.mutable_ended() =
        context.state() == v1::Context::CANCELLED && !context.abandoned()
            ? context.failure()
            : schema::MakeFailure(v1::Failure::RECALLED, "the broker had closed it");
  }
  const auto worker = catalog.workers().find(context.worker());
  if (!reservation.device().empty() && worker != catalog.workers().end()) {
    *reservation.mutable_worker() = trust::WithGrants(worker->second.endpoint());
  }
  return reservation;
}

}  // namespace

ContextService::ContextService(const Parts& parts) : parts_(parts) {
  parts_.core.Replay(schema::kContext, [this](const auto& change) { Observe(change); });
}

void ContextService::Observe(const tuplespace::Change& change) {
  if (!Written(change) || !change.tuple->body().Is<v1::Context>()) return;
  const std::string& key = change.tuple->key();
  if (!open_.contains(key)) {
    if (!IsOpen(schema::Body<v1::Context>(*change.tuple))) return;
    // A new leader has found it stored.
    SetCloseTime(key, open_[key], After(kClientLeaseTime));
  }
  changed_.insert(key);
}

void ContextService::SetCloseTime(const std::string& key, OpenContext& open, absl::Time at) {
  closings_.erase({std::exchange(open.close_at, at), key});
  if (at != absl::InfiniteFuture()) closings_.emplace(at, key);
}

void ContextService::AddMethods(rpc::Methods& methods) {
  methods[Method("Reserve")] = [this](const StreamPtr& call) {
    const auto key = std::make_shared<std::string>();
    rpc::Stream::Handlers handlers = Receive<v1::ReserveRequest>(
        call, /*streaming=*/false, [this, call, key](v1::ReserveRequest request) {
          *key = schema::JobKey(call->identity.user, request.id());
          if (const absl::Status status = Reserve(call, std::move(request)); !status.ok()) {
            call->Finish(status);
          }
        });
    handlers.on_close = [this, call, key](const absl::Status&) { OnCallClosed(*key, *call); };
    return handlers;
  };
  methods[Method("CloseContext")] =
      Unary<v1::CloseContextRequest>([this](const StreamPtr& call, const auto& request) {
        Reply(*call, CloseContext(call->identity.user, request));
      });
  methods[Method("ListContexts")] =
      Unary<v1::ListContextsRequest>([this](const StreamPtr& call, const auto& request) {
        Reply(*call, ListContexts(parts_.core, call->identity, request));
      });
  methods[Method("RecordJobs")] =
      Unary<v1::DirectJobs>([this](const StreamPtr& call, const v1::DirectJobs& jobs) {
        absl::Status status = parts_.journal.health();
        if (status.ok()) status = RecordDirectJobs(parts_.core, call->identity.user, jobs);
        if (status.ok()) call->Send(v1::DirectJobsReply());
        call->Finish(status);
      });
}

absl::Status ContextService::CheckMayOpen(const rpc::Identity& who, const std::string& id) const {
  const tuplespace::Space& space = parts_.core.space();
  const std::string key = schema::JobKey(who.user, id);
  if (space.FindRef(schema::kRequest, key) || space.FindRef(schema::kResult, key)) {
    return absl::AlreadyExistsError(
        absl::StrCat("the id ", id, " belongs to a job; choose another for the context"));
  }
  const std::string prefix = schema::JobKey(who.user, "");
  uint64_t count = 1;
  for (auto next = open_.lower_bound(prefix);
       next != open_.end() && next->first.starts_with(prefix); ++next) {
    ++count;
  }
  ENCKE_TRY(parts_.limits.user_contexts.Check("your open contexts would come to", count,
                                              "close some, or share one between tasks"));
  return CheckRoom(space);
}

absl::Status ContextService::Reserve(const StreamPtr& call, v1::ReserveRequest request) {
  const rpc::Identity& who = call->identity;
  const Readings readings = [this](const std::string& hash) { return parts_.kernels.Find(hash); };
  ENCKE_TRY(CheckReserveRequest(request, readings));
  parts_.core.Settle(Now());
  const std::string key = schema::JobKey(who.user, request.id());
  std::optional<v1::Context> context = FindContext(parts_.core.space(), key);
  if (context && context->request().holder() != request.holder()) {
    if (IsOpen(*context)) {
      return absl::AlreadyExistsError(absl::StrCat("another program has a context with the id ",
                                                   request.id(), "; choose another id"));
    }
    context.reset();
  }
  const bool is_news = !context || IsNewer(request, *context);
  if (is_news) {
    if (!context || !IsOpen(*context)) ENCKE_TRY(CheckMayOpen(who, request.id()));
    Store(WithRequest(std::move(context), who.user, std::move(request), readings, Now()));
  } else if (request.epoch() < context->request().epoch() ||
             request.revision() < context->request().revision()) {
    return absl::AbortedError("the client has sent a later request");
  }
  OpenContext& open = open_[key];
  if (open.call) open.call->Finish(absl::AbortedError("the client has sent a later request"));
  open.call = call;
  open.sent.clear();
  SetCloseTime(key, open, absl::InfiniteFuture());
  changed_.insert(key);
  return absl::OkStatus();
}

void ContextService::OnCallClosed(const std::string& key, const rpc::Stream& call) {
  const auto found = open_.find(key);
  if (found == open_.end() || found->second.call.get() != &call) return;
  found->second.call = nullptr;
  const auto token = FindBody<v1::Token>(parts_.core.space(), schema::kToken, call.identity.token);
  const bool may_return = !token || Now() < ValidUntil(*token);
  SetCloseTime(key, found->second, may_return ? After(kReconnectGrace) : Now());
}

absl::StatusOr<v1::Context> ContextService::CloseContext(const std::string& user,
                                                         const v1::CloseContextRequest& request) {
  parts_.core.Settle(Now());
  std::optional<v1::Context> context =
      FindContext(parts_.core.space(), schema::JobKey(user, request.id()));
  if (!context || context->request().holder() != request.holder()) {
    return absl::NotFoundError("this client has no such context");
  }
  if (IsOpen(*context) && request.epoch() >= context->request().epoch()) {
    Close(request.has_failure() ? std::optional(Shortened(request.failure())) : std::nullopt, Now(),
          *context);
    Store(*context);
  }
  return Describe(*std::move(context));
}

void ContextService::Store(const v1::Context& context) {
  PutTuple(parts_.core, schema::kContext, KeyOf(context), context);
  parts_.core.Settle(Now());
}

absl::Time ContextService::Turn(absl::Time now) {
  while (!closings_.empty() && closings_.begin()->first <= now) {
    const std::string key = closings_.begin()->second;
    SetCloseTime(key, open_.at(key), absl::InfiniteFuture());
    changed_.insert(key);
    std::optional<v1::Context> context = FindContext(parts_.core.space(), key);
    if (!context || !IsOpen(*context)) continue;
    Close(schema::MakeFailure(v1::Failure::CANCELLED, "its client went away"), now, *context);
    context->set_abandoned(true);
    Store(*context);
  }
  for (const std::string& key : std::exchange(changed_, {})) {
    if (const auto open = open_.find(key); open != open_.end()) Notify(key, open->second);
  }
  return closings_.empty() ? absl::InfiniteFuture() : closings_.begin()->first;
}

void ContextService::Notify(const std::string& key, OpenContext& open) {
  const std::optional<v1::Context> context = FindContext(parts_.core.space(), key);
  const bool closed = !context || !IsOpen(*context);
  if (context && open.call) {
    const std::string bytes =
        ReservationOf(*context, parts_.core.scheduler().catalog()).SerializeAsString();
    const auto send = [call = open.call, bytes, closed](const auto&... /*why*/) {
      call->SendBytes(bytes);
      if (closed) call->Finish(absl::OkStatus());
    };
    // A reservation that is on disk outlasts a crash of the broker, and so needs no recovery.
    if (std::exchange(open.sent, bytes) != bytes || closed) parts_.journal.WhenDurable(send, send);
  }
  if (!closed) return;
  SetCloseTime(key, open, absl::InfiniteFuture());
  open_.erase(key);
}

}  // namespace encke::broker
