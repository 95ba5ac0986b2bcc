#include "broker/cluster/follower.h"

#include <algorithm>

#include "base/clock.h"
#include "broker/access/authentication.h"
#include "broker/api/methods.h"
#include "broker/jobs/job_record.h"
#include "broker/store/tuples.h"
#include "rpc/broker_list.h"
#include "rpc/method_router.h"
#include "tuplespace/service/reply_stream.h"

namespace encke::broker {
namespace {

// How much of one call may be buffered here, in each direction.
constexpr size_t kRelayWindowBytes = 4 * kMiB;

bool OnlyReads(const v1::JobName& /*name*/) { return true; }

bool OnlyReads(const v1::Transaction& transaction) {
  const auto& operations = transaction.operations();
  return !operations.empty() && transaction.wait_seconds() == 0 &&
         std::ranges::all_of(operations, &v1::Operation::has_rd);
}

std::optional<v1::TransactionReply> ReadTuples(tuplespace::Space& space, const rpc::Identity& who,
                                               v1::Transaction transaction) {
  if (!who.is_admin()) return std::nullopt;
  for (v1::Operation& operation : *transaction.mutable_operations()) {
    operation.mutable_rd()->mutable_template_()->clear_owner();
  }
  const auto outcome = space.Attempt(transaction, tuplespace::kReplyBudget);
  if (!outcome.ok()) return std::nullopt;
  v1::TransactionReply reply;
  for (const std::vector<tuplespace::TuplePtr>& result : outcome->results) {
    v1::Tuples& tuples = *reply.add_results();
    for (const tuplespace::TuplePtr& tuple : result) *tuples.add_tuples() = *tuple;
  }
  for (const int cut : outcome->truncated) reply.mutable_results(cut)->set_truncated(true);
  return reply;
}

std::optional<v1::Job> FinishedJob(const tuplespace::Space& space, const rpc::Identity& who,
                                   const v1::JobName& name) {
  return FindBody<v1::Job>(space, schema::kResult, schema::JobKey(who.user, name.id()));
}

std::optional<v1::Explanation> ExplainFinished(const tuplespace::Space& space,
                                               const rpc::Identity& who, const v1::JobName& name) {
  std::optional<v1::Job> job = FinishedJob(space, who, name);
  if (!job) return std::nullopt;
  job->clear_outputs();
  v1::Explanation explanation;
  *explanation.mutable_job() = *std::move(job);
  const auto decisions = ReadDecisions(space, schema::JobKey(who.user, name.id()));
  explanation.mutable_decisions()->Add(decisions.begin(), decisions.end());
  return explanation;
}

rpc::ChannelOptions OptionsForLeader(const trust::Authority* authority) {
  rpc::ChannelOptions options{.fail_fast = true};
  if (authority == nullptr) return options;
  // The DER was made from a certificate, so the conversion cannot fail.
  options.tls = {.authorities = trust::CertificateFromDer(authority->certificate()).value_or(""),
                 .server_name = trust::kBrokerName};
  return options;
}

}  // namespace

Follower::Follower(rpc::Loop& loop, etcd::Replica& replica, const rpc::Address& leader,
                   const trust::Authority* authority, const Limits& limits)
    : replica_(replica),
      authority_(authority),
      calls_(limits, OpenCalls::Batches::kWhole),
      leader_(loop, leader, OptionsForLeader(authority)) {}

void Follower::Forward(const StreamPtr& from, const StreamPtr& to, const std::string& message) {
  to->SendBytes(message);
  const size_t bytes = to->backlog_bytes();
  if (bytes < kRelayWindowBytes) return;
  from->PauseReading();
  from->unhandled_bytes += bytes;
  stalls_.push_back({from, to, bytes});
}

// A backlog shrinks when a write or its call ends, and either starts a turn.
absl::Time Follower::Turn() {
  const absl::Time next = calls_.Turn();
  std::erase_if(stalls_, [](const Stall& stall) {
    if (stall.to->backlog_bytes() >= kRelayWindowBytes) return false;
    stall.from->unhandled_bytes -= stall.bytes;
    stall.from->ResumeReading();
    return true;
  });
  return next;
}

StreamPtr Follower::CallLeader(const std::string& method, const StreamPtr& caller) {
  rpc::Claim claim = caller->origin.claim;
  if (authority_ != nullptr && claim.token.empty()) {
    claim.token = authority_->local_credential().Bearer();
  }
  const auto self = std::make_shared<std::weak_ptr<rpc::Stream>>();
  const auto on_message = [=, this](const auto& bytes) { Forward(self->lock(), caller, bytes); };
  const auto on_close = [caller](const absl::Status& end) {
    const bool lost = absl::IsUnavailable(end) || absl::IsCancelled(end);
    caller->Finish(lost ? rpc::ChoosingLeader() : end);
  };
  StreamPtr upstream = leader_.Open(method, {on_message, on_close}, absl::InfiniteFuture(), &claim);
  *self = upstream;
  return upstream;
}

rpc::Stream::Handlers Follower::Relay(const std::string& method, const StreamPtr& caller) {
  const StreamPtr upstream = CallLeader(method, caller);
  return {.on_message = [=, this](const std::string& bytes) { Forward(caller, upstream, bytes); },
          .on_close = [upstream](const absl::Status&) { upstream->Cancel(); },
          .on_half_close = [upstream] { upstream->Finish(absl::OkStatus()); }};
}

template <typename Request, typename Answer>
void Follower::AddRead(rpc::Methods& methods, const std::string& method, Answer answer) {
  methods[method] = [=, this](const StreamPtr& caller) {
    // Only the handlers own this, so its expiry shows that the call or the follower has gone.
    const auto upstream = std::make_shared<StreamPtr>();
    const auto serve = [=, this, weak = std::weak_ptr(upstream)](const Request& request,
                                                                 bool locally) {
      const std::shared_ptr<StreamPtr> open = weak.lock();
      if (!open) return;
      const auto who = Authenticate(replica_.space(), authority_, caller->origin, Now());
      locally &= who.ok() && CheckRole(*who, method).ok() && caller->origin.claim.as_user.empty();
      if (const auto reply = locally ? answer(replica_.space(), *who, request) : std::nullopt) {
        caller->Send(*reply);
        return caller->Finish(absl::OkStatus());
      }
      *open = CallLeader(method, caller);
      (*open)->Send(request);
      (*open)->Finish(absl::OkStatus());
    };
    rpc::Stream::Handlers handlers =
        Receive<Request>(caller, /*streaming=*/false, [this, serve](const Request& request) {
          if (!OnlyReads(request)) return serve(request, false);
          replica_.WhenCurrent([=](const absl::Status& current) { serve(request, current.ok()); });
        });
    handlers.on_close = [upstream](const absl::Status&) {
      if (*upstream) (*upstream)->Cancel();
    };
    return handlers;
  };
}

void Follower::AddMethods(rpc::Methods& methods) {
  for (const char* service : kServices) {
    for (const std::string& method : rpc::MethodsOf(service)) {
      methods[method] = std::bind_front(&Follower::Relay, this, method);
    }
  }
  AddRead<v1::Transaction>(methods, "encke.v1.TupleSpace.Transact", ReadTuples);
  AddRead<v1::JobName>(methods, Method("GetJob"), FinishedJob);
  AddRead<v1::JobName>(methods, Method("Wait"), FinishedJob);
  AddRead<v1::JobName>(methods, Method("Explain"), ExplainFinished);
  const auto identify = [this](rpc::Stream& caller) {
    // A caller without a token is relayed with this broker's credential, so only the owner may be.
    if (authority_ != nullptr && caller.origin.claim.token.empty() && !caller.origin.is_owner()) {
      return TokenRequired();
    }
    caller.identity = PresumedIdentity(replica_.space(), authority_, caller.origin);
    return absl::OkStatus();
  };
  for (auto& [method, accept] : methods)
    accept = calls_.WithLimits(method, identify, std::move(accept));
}

}  // namespace encke::broker
