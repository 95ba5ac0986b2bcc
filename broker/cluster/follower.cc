#include "broker/cluster/follower.h"

#include <algorithm>

#include "broker/ledger.h"
#include "broker/methods.h"
#include "proto/schema.h"
#include "rpc/rota.h"
#include "rpc/switchboard.h"
#include "tuplespace/caller.h"

namespace encke::broker {
namespace {

bool OnlyReads(const v1::JobName& /*name*/) { return true; }

bool OnlyReads(const v1::Transaction& transaction) {
  const auto& operations = transaction.operations();
  return !operations.empty() && transaction.wait_seconds() == 0 &&
         std::all_of(operations.begin(), operations.end(), std::mem_fn(&v1::Operation::has_rd));
}

std::optional<v1::TransactionReply> ReadTuples(tuplespace::Space& space,
                                               v1::Transaction transaction) {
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

std::optional<v1::Job> FinishedJob(const tuplespace::Space& space, const v1::JobName& name) {
  const tuplespace::TuplePtr result = space.Find(schema::kResult, schema::JobKey(kUser, name.id()));
  return result ? std::optional(schema::Body<v1::Job>(*result)) : std::nullopt;
}

std::optional<v1::Explanation> ExplainFinished(const tuplespace::Space& space,
                                               const v1::JobName& name) {
  std::optional<v1::Job> job = FinishedJob(space, name);
  if (!job) return std::nullopt;
  job->clear_outputs();
  v1::Explanation explanation;
  *explanation.mutable_job() = *std::move(job);
  const auto decisions = ReadDecisions(space, schema::JobKey(kUser, name.id()));
  explanation.mutable_decisions()->Add(decisions.begin(), decisions.end());
  return explanation;
}

}  // namespace

StreamPtr Follower::CallLeader(const std::string& method, const StreamPtr& caller) {
  return leader_.Open(method,
                      {.on_message = [caller](const auto& bytes) { caller->SendBytes(bytes); },
                       .on_close =
                           [caller](const absl::Status& end) {
                             const bool lost = absl::IsUnavailable(end) || absl::IsCancelled(end);
                             caller->Finish(lost ? rpc::ChoosingLeader() : end);
                           }});
}

rpc::Acceptor Follower::Relaying(const std::string& method) {
  return [this, method](const StreamPtr& caller) -> rpc::Stream::Handlers {
    const StreamPtr onward = CallLeader(method, caller);
    return {.on_message = [onward](const std::string& bytes) { onward->SendBytes(bytes); },
            .on_close = [onward](const absl::Status&) { onward->Cancel(); },
            .on_half_close = [onward] { onward->Finish(absl::OkStatus()); }};
  };
}

template <typename Request, typename Answer>
void Follower::AddRead(rpc::Methods& methods, const std::string& method, Answer answer) {
  methods[method] = [=, this](const StreamPtr& caller) {
    // Only the handlers own it, so it also tells whether the call and this follower still exist.
    const auto onward = std::make_shared<StreamPtr>();
    const auto settle = [=, this, weak = std::weak_ptr(onward)](const Request& request, bool here) {
      const std::shared_ptr<StreamPtr> open = weak.lock();
      if (!open) return;
      if (const auto reply = here ? answer(replica_.space(), request) : std::nullopt) {
        caller->Send(*reply);
        return caller->Finish(absl::OkStatus());
      }
      *open = CallLeader(method, caller);
      (*open)->Send(request);
      (*open)->Finish(absl::OkStatus());
    };
    rpc::Stream::Handlers handlers =
        Receive<Request>(caller, /*streaming=*/false, [this, settle](const Request& request) {
          if (!OnlyReads(request)) return settle(request, false);
          replica_.WhenCurrent([=](const absl::Status& current) { settle(request, current.ok()); });
        });
    handlers.on_close = [onward](const absl::Status&) {
      if (*onward) (*onward)->Cancel();
    };
    return handlers;
  };
}

void Follower::AddMethods(rpc::Methods& methods) {
  for (const char* service : kServices) {
    for (const std::string& method : rpc::MethodsOf(service)) methods[method] = Relaying(method);
  }
  AddRead<v1::Transaction>(methods, "encke.v1.TupleSpace.Transact", ReadTuples);
  AddRead<v1::JobName>(methods, Method("GetJob"), FinishedJob);
  AddRead<v1::JobName>(methods, Method("Wait"), FinishedJob);
  AddRead<v1::JobName>(methods, Method("Explain"), ExplainFinished);
}

}  // namespace encke::broker
