#include "broker/api/batches.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/clock.h"
#include "base/ids.h"
#include "base/status.h"
#include "broker/changes.h"
#include "broker/jobs/results.h"
#include "broker/jobs/submission.h"
#include "broker/requests.h"
#include "broker/store/tuples.h"
#include "proto/names.h"

namespace encke::broker {
namespace {

constexpr int kBatchesPerPage = 2000;
// A call stops early once it has changed this much, so that the journal keeps up.
constexpr uint64_t kChangedBytesPerCall = 8 * kMiB;

}  // namespace

Batches::Batches(Core& core, UserQuotas& quotas, OutputBudget& outputs)
    : core_(core), quotas_(quotas), outputs_(outputs) {
  core_.Replay([this](const tuplespace::Change& change) { Observe(change); });
}

void Batches::Observe(const tuplespace::Change& change) {
  const v1::Tuple& tuple = *change.tuple;
  const bool finished = tuple.type() == schema::kResult;
  if ((!finished && tuple.type() != schema::kRequest) || (!Written(change) && !Left(change)))
    return;
  const std::string key = schema::TextField(tuple, schema::kBatchField);
  if (key.empty()) return;
  Members& members = batches_[key];
  const std::string state = schema::TextField(tuple, schema::kStateField);
  Jobs& jobs = !finished                                   ? members.unfinished
               : state == schema::Name(v1::Job::SUCCEEDED) ? members.succeeded
                                                           : members.unsuccessful;
  if (state == schema::Name(v1::Job::CANCELLED)) members.cancelled += Written(change) ? 1 : -1;
  if (Written(change)) jobs.emplace(tuple.id(), tuple.key());
  if (Left(change)) jobs.erase(tuple.id());
  if (members.unfinished.empty() && members.succeeded.empty() && members.unsuccessful.empty()) {
    batches_.erase(key);
  }
}

absl::Status Batches::CheckExists(const std::string& user, const std::string& name) const {
  ENCKE_TRY(CheckName("a batch's name", name));
  if (batches_.contains(schema::JobKey(user, name))) return absl::OkStatus();
  return absl::NotFoundError(
      absl::StrCat("you have no batch ", name, "; `encke batches` lists those that have jobs"));
}

absl::StatusOr<v1::BatchList> Batches::List(const std::string& user,
                                            const v1::ListBatchesRequest& request) {
  core_.Settle(Now());
  const bool only_one = !request.name().empty();
  if (only_one) ENCKE_TRY(CheckExists(user, request.name()));
  const std::string prefix = schema::JobKey(user, "");
  v1::BatchList list;
  for (auto entry = only_one ? batches_.find(prefix + request.name())
                             : batches_.upper_bound(prefix + request.page_token());
       entry != batches_.end() && entry->first.starts_with(prefix); ++entry) {
    const Members& members = entry->second;
    v1::Batch& batch = *list.add_batches();
    batch.set_name(entry->first.substr(prefix.size()));
    batch.set_unfinished(members.unfinished.size());
    batch.set_succeeded(members.succeeded.size());
    batch.set_failed(members.unsuccessful.size() - members.cancelled);
    batch.set_cancelled(members.cancelled);
    if (list.batches_size() == kBatchesPerPage) list.set_next_page_token(batch.name());
    if (only_one || list.batches_size() == kBatchesPerPage) break;
  }
  return list;
}

absl::StatusOr<std::vector<std::string>> Batches::NextJobs(const std::string& batch_key,
                                                           v1::ChangeBatchRequest::Action action,
                                                           uint64_t last_id) const {
  std::vector<std::string> keys;
  const auto found = batches_.find(batch_key);
  if (found == batches_.end()) return keys;
  const Members& members = found->second;
  const auto add = [&keys](auto first, const auto& end) {
    for (; first != end && std::ssize(keys) < schema::kMaxNamesPerCall; ++first) {
      keys.push_back(first->second);
    }
  };
  if (action == v1::ChangeBatchRequest::CANCEL) {
    // Newest first, or each job would start as the one before it is stopped.
    add(members.unfinished.rbegin(), members.unfinished.rend());
  } else if (action == v1::ChangeBatchRequest::RETRY) {
    add(members.unsuccessful.begin(), members.unsuccessful.upper_bound(last_id));
  } else if (action != v1::ChangeBatchRequest::FORGET) {
    return Invalid("a batch can be cancelled, retried or forgotten");
  } else if (!members.unfinished.empty()) {
    return absl::FailedPreconditionError(
        absl::StrCat(members.unfinished.size(),
                     " of the batch's jobs have not ended; wait for them, or cancel them first"));
  } else {
    for (const Jobs* jobs : {&members.succeeded, &members.unsuccessful}) {
      add(jobs->begin(), jobs->end());
    }
  }
  return keys;
}

absl::Status Batches::Retry(const rpc::Identity& caller, const std::string& job_key) {
  const tuplespace::Space& space = core_.space();
  std::optional<v1::Request> request = FindBody<v1::Request>(space, schema::kRetry, job_key);
  const auto exists = [&](const std::string& key) {
    return space.FindRef(schema::kBuffer, key).has_value();
  };
  if (!request || !std::ranges::all_of(InputsOf(*request), exists)) {
    return absl::FailedPreconditionError(
        absl::StrCat("the inputs of job ", job_key.substr(job_key.find('/') + 1),
                     " are gone; `encke forget` it, and submit it again"));
  }
  UserQuotas::Amounts cost = UserQuotas::CostOf(*request);
  // The request takes the place of the copy that was kept.
  cost.space_bytes = 0;
  ENCKE_TRY(quotas_.CheckQuota(caller, cost));
  ENCKE_TRY(outputs_.CheckRoom(*request));
  return core_.space().Apply(Readmit(space, *std::move(request), Now())).status();
}

absl::StatusOr<v1::ChangeBatchReply> Batches::Change(const rpc::Identity& caller,
                                                     const v1::ChangeBatchRequest& request,
                                                     const char* why_cancelled) {
  const tuplespace::Space& space = core_.space();
  core_.Settle(Now());
  // The token is the last tuple id before the first call. It keeps a job that fails again at once
  // from being retried for ever.
  uint64_t last_id = space.last_id();
  if (request.page_token().empty()) {
    ENCKE_TRY(CheckExists(caller.user, request.name()));
  } else if (!absl::SimpleAtoi(request.page_token(), &last_id)) {
    return Invalid("page_token must be the next_page_token of an earlier reply");
  }
  ENCKE_ASSIGN(const std::vector<std::string> keys,
               NextJobs(schema::JobKey(caller.user, request.name()), request.action(), last_id));
  v1::ChangeBatchReply reply;
  if (!keys.empty()) reply.set_next_page_token(absl::StrCat(last_id));
  const uint64_t max_dirty_bytes = space.dirty_bytes() + kChangedBytesPerCall;
  const bool cancels = request.action() == v1::ChangeBatchRequest::CANCEL;
  for (const std::string& key : keys) {
    // A change to one job may have ended another.
    if (!space.FindRef(cancels ? schema::kRequest : schema::kResult, key)) continue;
    if (cancels) {
      core_.Commit(core_.scheduler().tracker().Cancel(key, why_cancelled, Now()));
    } else if (request.action() == v1::ChangeBatchRequest::RETRY) {
      ENCKE_TRY(Retry(caller, key));
    } else {
      core_.Commit(ForgetTransaction(space, key));
    }
    core_.Settle(Now());
    reply.set_jobs(reply.jobs() + 1);
    if (space.dirty_bytes() > max_dirty_bytes) break;
  }
  return reply;
}

}  // namespace encke::broker
