#include "broker/api/context_queries.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/ids.h"
#include "base/status.h"
#include "broker/contexts/context_planner.h"
#include "broker/contexts/context_record.h"
#include "broker/jobs/job_record.h"
#include "broker/jobs/submission.h"
#include "broker/store/tuples.h"
#include "proto/names.h"

namespace encke::broker {
namespace {

constexpr uint64_t kContextPageBytes = 1 * kMiB;
constexpr uint64_t kMaxCommonBytes = 4 * kKiB;

// Takes from a client only the fields that such a job has.
absl::StatusOr<v1::Job> CommonPart(const v1::Job& given) {
  if (given.ByteSizeLong() > kMaxCommonBytes) return Invalid("the jobs' common part is too large");
  ENCKE_TRY(CheckName("a kernel's hash", given.kernel()));
  if (!given.reservation().empty()) ENCKE_TRY(CheckName("a context's id", given.reservation()));
  ENCKE_TRY(CheckName("a job's id", given.placed_as()));
  v1::Job job;
  job.set_state(v1::Job::SUCCEEDED);
  job.set_attempts(1);
  job.set_kernel(given.kernel());
  job.set_kernel_name(given.kernel_name());
  job.set_device(given.device());
  job.set_worker(given.device().substr(0, given.device().find('/')));
  job.set_reservation(given.reservation());
  job.set_placed_as(given.placed_as());
  if (given.has_implementation()) *job.mutable_implementation() = given.implementation();
  return job;
}

}  // namespace

absl::StatusOr<v1::ContextList> ListContexts(Core& core, const rpc::Identity& caller,
                                             const v1::ListContextsRequest& request) {
  if (request.all_users() && !caller.is_admin()) {
    return absl::PermissionDeniedError("only an admin may list all users' contexts");
  }
  core.Settle(Now());
  std::vector<tuplespace::TuplePtr> tuples = AllOfType(core.space(), schema::kContext);
  // The page's token is the last key that was listed.
  std::erase_if(tuples, [&](const tuplespace::TuplePtr& tuple) {
    return tuple->key() <= request.page_token() || !tuple->body().Is<v1::Context>() ||
           (!request.all_users() && schema::UserOf(tuple->key()) != caller.user);
  });
  std::ranges::sort(
      tuples, {}, [](const auto& tuple) -> auto& { return tuple->key(); });
  v1::ContextList list;
  uint64_t bytes = 0;
  for (const tuplespace::TuplePtr& tuple : tuples) {
    auto context = schema::Body<v1::Context>(*tuple);
    if (!request.ended() && !IsOpen(context)) continue;
    auto decisions = std::move(*context.mutable_decisions());
    v1::Context& listed = *list.add_contexts() = Describe(std::move(context));
    if (request.with_decisions()) {
      std::ranges::for_each(*listed.mutable_decisions() = std::move(decisions), KeepOnlyTheChoice);
    }
    bytes += listed.ByteSizeLong();
    if (bytes < kContextPageBytes) continue;
    list.set_next_page_token(tuple->key());
    break;
  }
  return list;
}

std::optional<v1::Explanation> ExplainContext(Core& core, const std::string& user,
                                              const std::string& id) {
  const std::optional<v1::Context> context = FindContext(core.space(), schema::JobKey(user, id));
  if (!context) return std::nullopt;
  v1::Explanation explanation;
  *explanation.mutable_context() = Describe(*context);
  *explanation.mutable_decisions() = context->decisions();
  if (!context->blocked().empty()) {
    const Scheduler& scheduler = core.scheduler();
    *explanation.add_decisions() =
        ContextPlanner(scheduler.matchmaker(), scheduler.catalog(), *context, Now()).Place();
  }
  return explanation;
}

std::optional<v1::Job> CancelContext(Core& core, const std::string& user, const std::string& id,
                                     const char* why) {
  std::optional<v1::Context> context = FindContext(core.space(), schema::JobKey(user, id));
  if (!context) return std::nullopt;
  if (IsOpen(*context) || context->abandoned()) {
    Close(schema::MakeFailure(v1::Failure::CANCELLED, absl::StrCat("cancelled: ", why)), Now(),
          *context);
    context->clear_abandoned();
    PutTuple(core, schema::kContext, KeyOf(*context), *context);
  }
  v1::Job job;
  job.set_id(id);
  job.set_state(context->state() == v1::Context::CANCELLED ? v1::Job::CANCELLED
                : context->has_failure()                   ? v1::Job::FAILED
                                                           : v1::Job::SUCCEEDED);
  if (context->has_failure()) *job.mutable_failure() = context->failure();
  job.set_kernel_name(absl::StrJoin(context->kernel_names(), "+"));
  job.set_worker(context->worker());
  job.set_device(context->device());
  job.set_attempts(context->decisions_size());
  job.set_submitted_unix_us(context->opened_unix_us());
  job.set_finished_unix_us(context->closed_unix_us());
  return job;
}

absl::Status RecordDirectJobs(Core& core, const std::string& user, const v1::DirectJobs& jobs) {
  if (jobs.records_size() > schema::kMaxNamesPerCall) {
    return Invalid("record at most ", schema::kMaxNamesPerCall, " jobs at once");
  }
  tuplespace::Space& space = core.space();
  ENCKE_TRY(CheckRoom(space));
  ENCKE_ASSIGN(v1::Job job, CommonPart(jobs.common()));
  const int64_t now_unix_us = absl::ToUnixMicros(Now());
  const std::string state = schema::Name(job.state());
  v1::Transaction transaction;
  for (const v1::DirectJobs::Record& record : jobs.records()) {
    ENCKE_TRY(CheckName("a job's id", record.id()));
    if (!(record.run_seconds() >= 0 && std::isfinite(record.run_seconds()))) {
      return Invalid("a job's time is positive and finite");
    }
    const std::string key = schema::JobKey(user, record.id());
    if (space.FindRef(schema::kResult, key) || space.FindRef(schema::kRequest, key)) continue;
    // The client's clock may be wrong, and a record's age decides when it is removed.
    job.set_finished_unix_us(
        std::clamp(record.finished_unix_us(), now_unix_us - 60'000'000, now_unix_us));
    job.set_submitted_unix_us(job.finished_unix_us() - record.elapsed_us());
    job.set_id(record.id());
    job.mutable_times()->set_run(record.run_seconds());
    v1::Tuple& result = schema::AddOut(transaction, schema::kResult, key, job);
    schema::SetField(result, schema::kKernelField, job.kernel());
    schema::SetField(result, schema::kStateField, state);
  }
  return space.Apply(std::move(transaction)).status();
}

v1::Decision DecisionOfDirectJob(const tuplespace::Space& space, const std::string& user,
                                 const v1::Job& job) {
  v1::Decision decision;
  decision.set_reason("its record has expired");
  for (const v1::Decision& like : ReadDecisions(space, schema::JobKey(user, job.placed_as()))) {
    if (like.chosen() != job.device()) continue;
    decision.set_reason(like.reason());
    decision.mutable_attempt()->set_term(like.attempt().term());
    // A sequence's predictions are for all its steps together.
    if (job.reservation().empty()) continue;
    *decision.mutable_candidates() = like.candidates();
    *decision.mutable_omitted() = like.omitted();
  }
  if (decision.candidates().empty()) decision.add_candidates()->set_device(job.device());
  const std::string how =
      job.reservation().empty()
          ? absl::StrCat("fused it with its neighbours in a chain, into job ", job.placed_as())
          : absl::StrCat("sent it straight to the device, under reservation ", job.reservation(),
                         ", as the broker had placed job ", job.placed_as(), " of the same kind");
  decision.set_reason(absl::StrCat("its client ", how, ": ", decision.reason()));
  decision.mutable_attempt()->set_number(1);
  decision.set_verdict(v1::Decision::PLACED);
  decision.set_chosen(job.device());
  if (job.has_implementation()) *decision.mutable_implementation() = job.implementation();
  decision.set_decided_unix_us(job.submitted_unix_us());
  decision.set_actual_seconds(
      static_cast<double>(job.finished_unix_us() - job.submitted_unix_us()) / 1e6);
  decision.mutable_actual()->set_run(job.times().run());
  decision.mutable_actual()->set_wait(std::max(0.0, decision.actual_seconds() - job.times().run()));
  return decision;
}

}  // namespace encke::broker
