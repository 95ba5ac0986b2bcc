#include "broker/api/job_queries.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "base/ids.h"
#include "base/status.h"
#include "base/units.h"
#include "broker/api/context_queries.h"
#include "broker/jobs/job_record.h"
#include "broker/jobs/results.h"
#include "broker/store/tuples.h"

namespace encke::broker {
namespace {

constexpr uint32_t kJobsPerPage = 1000;
// This bounds a page's cost, so a page may have few or no jobs if most tuples are filtered out.
constexpr size_t kExaminedPerPage = 4000;
// Below the 4 MiB that gRPC clients accept unless told otherwise.
constexpr uint64_t kJobPageBytes = 1 * kMiB;

// The bodies of the examined tuples may have to be read from the disk, so they are bounded too.
constexpr uint64_t kExaminedBytesPerPage = 64 * kMiB;

v1::Job JobOf(const Core& core, const v1::Tuple& request_or_result) {
  return request_or_result.type() == schema::kResult
             ? schema::Body<v1::Job>(request_or_result)
             : core.scheduler().explainer().Describe(request_or_result.key());
}

void AddToReceipt(Core& core, const std::string& key, const v1::Receipt& given) {
  const tuplespace::TuplePtr result = core.space().Find(schema::kResult, key);
  if (!result || !schema::HasField(*result, schema::kStagedField)) return;
  const auto job = schema::Body<v1::Job>(*result);
  const auto before =
      FindBody<v1::Receipt>(core.space(), schema::kReceipt, key).value_or(v1::Receipt());
  if (AwaitsRetry(job)) return;
  if (job.finished_unix_us() != given.finished_unix_us() || before.completed_unix_us() != 0) return;
  v1::Receipt receipt;
  absl::flat_hash_set<absl::string_view> fetched(given.outputs().begin(), given.outputs().end());
  fetched.insert(before.outputs().begin(), before.outputs().end());
  for (const v1::Output& output : job.outputs()) {
    if (fetched.contains(output.name())) receipt.add_outputs(output.name());
  }
  if (receipt.outputs_size() == job.outputs_size()) {
    receipt.clear_outputs();
    receipt.set_completed_unix_us(absl::ToUnixMicros(Now()));
  } else if (receipt.outputs_size() == before.outputs_size()) {
    return;
  }
  PutTuple(core, schema::kReceipt, key, receipt);
}

// A page token is TYPE:ID of the last tuple examined.
struct PageCursor {
  std::string type = schema::kRequest;
  uint64_t id = 0;
};

absl::StatusOr<PageCursor> ParsePageToken(const std::string& token) {
  PageCursor cursor;
  if (token.empty()) return cursor;
  const std::pair<std::string, std::string> parts = absl::StrSplit(token, ':');
  cursor.type = parts.first;
  if ((parts.first == schema::kRequest || parts.first == schema::kResult) &&
      absl::SimpleAtoi(parts.second, &cursor.id)) {
    return cursor;
  }
  return Invalid("the page's token is not one that an earlier page gave");
}

std::vector<tuplespace::TupleRef> TuplesAfter(const tuplespace::Space& space,
                                              const std::string& user, const PageCursor& from,
                                              const v1::ListJobsRequest& request) {
  std::vector<tuplespace::TupleRef> tuples;
  for (const std::string type : {schema::kRequest, schema::kResult}) {
    const auto is_of_type = [&](int state) {
      return (state >= v1::Job::SUCCEEDED) == (type == schema::kResult);
    };
    if (type == schema::kRequest && from.type != type) continue;
    if (!request.states().empty() && std::ranges::none_of(request.states(), is_of_type)) continue;
    const uint64_t last_id = type == from.type ? from.id : 0;
    const size_t room = kExaminedPerPage - tuples.size();
    v1::Template pattern;
    pattern.set_type(type);
    pattern.set_after_id(last_id);
    if (!request.batch().empty() && !request.all_users()) {
      v1::Condition& in_batch = *pattern.add_conditions();
      in_batch.set_field(schema::kBatchField);
      in_batch.mutable_equals()->set_text(schema::JobKey(user, request.batch()));
    }
    std::ranges::move(request.newest_first()
                          ? space.Newest(type, last_id == 0 ? UINT64_MAX : last_id, room)
                          : space.ReadRefs(pattern, room),
                      std::back_inserter(tuples));
  }
  return tuples;
}

bool PassesFilters(const v1::Job& job, const v1::ListJobsRequest& request) {
  const std::string& place = request.worker();
  return (request.states().empty() || std::ranges::count(request.states(), job.state()) > 0) &&
         (request.kernel_name().empty() || request.kernel_name() == job.kernel_name()) &&
         (request.batch().empty() || request.batch() == job.batch()) &&
         (place.empty() || place == job.worker() || place == job.device()) &&
         job.submitted_unix_us() >= request.since_unix_us();
}

std::vector<v1::Decision> DecisionsOf(const tuplespace::Space& space, const std::string& key,
                                      const v1::Job& job) {
  if (job.placed_as().empty()) return ReadDecisions(space, key);
  return {DecisionOfDirectJob(space, schema::UserOf(key), job)};
}

// Returns how many bytes it added.
size_t AddToPage(const tuplespace::Space& space, const std::string& key, v1::Job job,
                 const v1::ListJobsRequest& request, v1::JobList& list) {
  if (request.batch().empty()) job.clear_outputs();
  for (v1::Output& output : *job.mutable_outputs()) {
    v1::Array& array = *output.mutable_array();
    if (array.has_data()) array.set_size_bytes(array.data().size());
    array.clear_content();
  }
  if (!request.with_attempts()) return (*list.add_jobs() = std::move(job)).ByteSizeLong();
  v1::Explanation& history = *list.add_histories();
  job.clear_printed();
  job.mutable_failure()->clear_log();
  if (job.failure().ByteSizeLong() == 0) job.clear_failure();
  *history.mutable_job() = std::move(job);
  for (v1::Decision& decision : DecisionsOf(space, key, history.job())) {
    if (decision.chosen().empty()) continue;
    KeepOnlyTheChoice(decision);
    if (decision.has_failure()) decision.mutable_failure()->clear_log();
    *history.add_decisions() = std::move(decision);
  }
  return history.ByteSizeLong();
}

}  // namespace

absl::StatusOr<tuplespace::TuplePtr> FindJob(Core& core, const std::string& user,
                                             const std::string& id) {
  ENCKE_TRY(CheckName("a job's id", id));
  core.Settle(Now());
  for (const char* type : {schema::kRequest, schema::kResult}) {
    if (auto tuple = core.space().Find(type, schema::JobKey(user, id))) return tuple;
  }
  if (core.space().Find(schema::kContext, schema::JobKey(user, id))) {
    return absl::NotFoundError(
        absl::StrCat(id, " is a context, not a job; `encke contexts` shows its state"));
  }
  return absl::NotFoundError(absl::StrCat(
      "there is no job ", id,
      "; it may have expired or been forgotten, and `encke jobs` lists those that remain"));
}

absl::StatusOr<v1::Job> GetJob(Core& core, const std::string& user, const v1::JobName& name) {
  ENCKE_ASSIGN(const auto tuple, FindJob(core, user, name.id()));
  return JobOf(core, *tuple);
}

absl::StatusOr<v1::Job> CancelJob(Core& core, const std::string& user, const v1::JobName& name,
                                  const char* why) {
  const absl::StatusOr<tuplespace::TuplePtr> found = FindJob(core, user, name.id());
  if (absl::IsNotFound(found.status())) {
    if (auto context = CancelContext(core, user, name.id(), why)) return *std::move(context);
  }
  ENCKE_ASSIGN(const auto tuple, found);
  if (tuple->type() == schema::kRequest) {
    core.Commit(core.scheduler().tracker().Cancel(tuple->key(), why, Now()));
  }
  return GetJob(core, user, name);
}

absl::StatusOr<v1::Explanation> ExplainJob(Core& core, const std::string& user,
                                           const v1::JobName& name) {
  const absl::StatusOr<tuplespace::TuplePtr> found = FindJob(core, user, name.id());
  if (absl::IsNotFound(found.status())) {
    if (auto context = ExplainContext(core, user, name.id())) return *std::move(context);
  }
  ENCKE_ASSIGN(const auto tuple, found);
  v1::Explanation explanation;
  *explanation.mutable_job() = JobOf(core, *tuple);
  explanation.mutable_job()->clear_outputs();
  explanation.mutable_job()->set_user(user);
  const std::vector<v1::Decision> decisions =
      tuple->type() == schema::kRequest
          ? core.scheduler().explainer().Explain(tuple->key(), Now())
          : DecisionsOf(core.space(), tuple->key(), explanation.job());
  explanation.mutable_decisions()->Add(decisions.begin(), decisions.end());
  return explanation;
}

absl::StatusOr<v1::JobList> ListJobs(Core& core, const rpc::Identity& caller,
                                     const v1::ListJobsRequest& request) {
  if (request.all_users() && !caller.is_admin()) {
    return absl::PermissionDeniedError("only an admin may list all users' jobs");
  }
  if (request.states_size() > 64) return Invalid("name each state at most once");
  if (!request.batch().empty()) ENCKE_TRY(CheckName("a batch's name", request.batch()));
  ENCKE_ASSIGN(const PageCursor from, ParsePageToken(request.page_token()));
  core.Settle(Now());
  const std::vector<tuplespace::TupleRef> tuples =
      TuplesAfter(core.space(), caller.user, from, request);
  uint32_t room = request.limit() == 0 ? kJobsPerPage : std::min(request.limit(), kJobsPerPage);
  v1::JobList list;
  uint64_t bytes = 0;
  uint64_t examined_bytes = 0;
  for (const tuplespace::TupleRef& listed : tuples) {
    const tuplespace::TuplePtr tuple = listed.Load();
    examined_bytes += tuple->body().value().size();
    const std::string& key = tuple->key();
    const std::string user = schema::UserOf(key);
    if ((request.all_users() || user == caller.user) &&
        absl::StartsWith(key.substr(key.find('/') + 1), request.id_prefix())) {
      v1::Job job = JobOf(core, *tuple);
      job.set_user(user);
      if (PassesFilters(job, request) &&
          (!request.unfetched() || IsUnfetched(core.space(), key, job))) {
        bytes += AddToPage(core.space(), key, std::move(job), request, list);
        --room;
      }
    }
    const bool last = &listed == &tuples.back();
    const bool full =
        bytes >= kJobPageBytes || examined_bytes >= kExaminedBytesPerPage || room == 0;
    if (last ? tuples.size() < kExaminedPerPage : !full) continue;
    list.set_next_page_token(absl::StrCat(tuple->type(), ":", tuple->id()));
    return list;
  }
  if (!request.newest_first()) {
    list.set_resume_token(absl::StrCat(schema::kResult, ":", core.space().last_id()));
  }
  return list;
}

absl::Status MarkFetched(Core& core, const std::string& user, const v1::Receipts& receipts) {
  if (receipts.receipts_size() > schema::kMaxNamesPerCall) {
    return Invalid("mark at most ", schema::kMaxNamesPerCall, " jobs at once");
  }
  for (const v1::Receipt& receipt : receipts.receipts()) {
    ENCKE_TRY(CheckName("a job's id", receipt.id()));
    AddToReceipt(core, schema::JobKey(user, receipt.id()), receipt);
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::JobNames> ForgetJobs(Core& core, const std::string& user,
                                        const v1::JobNames& names) {
  if (names.ids_size() > schema::kMaxNamesPerCall) {
    return Invalid("forget at most ", schema::kMaxNamesPerCall, " jobs at once");
  }
  core.Settle(Now());
  for (const std::string& id : names.ids()) {
    ENCKE_TRY(CheckName("a job's id", id));
    if (!core.space().Find(schema::kRequest, schema::JobKey(user, id))) continue;
    return absl::FailedPreconditionError(
        absl::StrCat("job ", id, " has not ended; wait for it, or cancel it first"));
  }
  v1::JobNames forgotten;
  for (const std::string& id : names.ids()) {
    const std::string key = schema::JobKey(user, id);
    if (!core.space().FindRef(schema::kResult, key)) continue;
    core.Commit(ForgetTransaction(core.space(), key));
    core.Settle(Now());
    forgotten.add_ids(id);
  }
  return forgotten;
}

v1::DeviceList ListDevices(Core& core) {
  const DevicePool& pool = core.Settle(Now()).pool();
  v1::DeviceList list;
  for (const auto& [id, device] : pool.devices()) *list.add_devices() = pool.Describe(device);
  return list;
}

absl::StatusOr<v1::DeviceList> SelectDevices(Core& core, const v1::ListDevicesRequest& request) {
  ENCKE_TRY(CheckSelectors("--require", request.require()));
  ENCKE_TRY(CheckSelectors("--prefer", request.prefer()));
  v1::DeviceList list = ListDevices(core);
  const auto matching = [&list](const Selector& selector) {
    v1::DeviceList kept;
    for (const v1::Device& device : list.devices()) {
      const auto matches = [&](const v1::Runtime& runtime) {
        return !selector.Mismatch(device, runtime);
      };
      if (device.state() == v1::Device::READY && std::ranges::any_of(device.runtimes(), matches)) {
        *kept.add_devices() = device;
      }
    }
    return kept;
  };
  for (const std::string& text : request.require()) {
    ENCKE_ASSIGN(const Selector selector, Selector::Parse(text));
    list = matching(selector);
  }
  for (const std::string& text : request.prefer()) {
    ENCKE_ASSIGN(const Selector selector, Selector::Parse(text));
    if (v1::DeviceList preferred = matching(selector); !preferred.devices().empty())
      return preferred;
  }
  return list;
}

bool HasWorkerWithoutDevice(Core& core) {
  const Scheduler& scheduler = core.Settle(Now());
  std::set<std::string> offering;
  for (const auto& [id, device] : scheduler.pool().devices())
    offering.insert(device.description.worker());
  return std::ranges::any_of(scheduler.catalog().workers(), [&](const auto& worker) {
    return !worker.second.leaving() && !offering.contains(worker.first);
  });
}

absl::StatusOr<v1::DeviceList> DrainDevices(Core& core, const v1::DrainRequest& request) {
  const std::string& name = request.name();
  const auto named = [&] {
    v1::DeviceList list;
    const v1::DeviceList all = ListDevices(core);
    for (const v1::Device& device : all.devices()) {
      if (device.id() == name || device.worker() == name) *list.add_devices() = device;
    }
    return list;
  };
  const v1::DeviceList concerned = named();
  // A drain stays in force while its worker is away, so it can be lifted then too.
  if (concerned.devices().empty() && (name.empty() || !core.space().Find(schema::kDrain, name))) {
    return absl::NotFoundError(absl::StrCat("no worker or device is named ", name.substr(0, 200),
                                            "; `encke devices` lists them"));
  }
  v1::Transaction transaction;
  if (request.resume()) {
    schema::AddRemove(transaction, schema::kDrain, name);
    for (const v1::Device& device : concerned.devices()) {
      if (device.worker() != name && core.space().Find(schema::kDrain, device.worker())) {
        return absl::FailedPreconditionError(absl::StrCat(
            "all of ", device.worker(), " is drained; use `encke resume ", device.worker(), "`"));
      }
      schema::AddRemove(transaction, schema::kDrain, device.id());
    }
  } else {
    schema::AddPut(transaction, schema::kDrain, name, request);
  }
  core.Commit(std::move(transaction));
  return named();
}

}  // namespace encke::broker
