#include "broker/queries.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "base/ids.h"
#include "base/status.h"
#include "base/units.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

constexpr int kJobsPerPage = 1000;
// Among other users' jobs, a page may have few or none of the caller's.
constexpr size_t kExaminedPerPage = 4000;
// Below the 4 MiB that gRPC clients accept unless told otherwise.
constexpr uint64_t kPageBytes = 1 * kMiB;

v1::Job JobOf(const Core& core, const v1::Tuple& request_or_result) {
  return request_or_result.type() == schema::kResult
             ? schema::Body<v1::Job>(request_or_result)
             : core.matchmaker().Describe(request_or_result.key());
}

absl::StatusOr<tuplespace::TuplePtr> JobTuple(Core& core, const std::string& user,
                                              const std::string& id) {
  ENCKE_TRY(CheckName("a job's id", id));
  core.Settle(Now());
  for (const char* type : {schema::kRequest, schema::kResult}) {
    if (auto tuple = core.space().Find(type, schema::JobKey(user, id))) return tuple;
  }
  return absl::NotFoundError(absl::StrCat(
      "there is no job ", id, "; it may have expired, and `encke jobs` lists those that remain"));
}

// A page token is TYPE:ID of the last tuple listed.
absl::StatusOr<v1::Template> PageStart(const std::string& token) {
  v1::Template pattern;
  pattern.set_type(schema::kRequest);
  if (token.empty()) return pattern;
  const std::pair<std::string, std::string> parts = absl::StrSplit(token, ':');
  uint64_t after_id = 0;
  if ((parts.first != schema::kRequest && parts.first != schema::kResult) ||
      !absl::SimpleAtoi(parts.second, &after_id)) {
    return Invalid("page_token must be the next_page_token of an earlier page");
  }
  pattern.set_type(parts.first);
  pattern.set_after_id(after_id);
  return pattern;
}

}  // namespace

absl::StatusOr<std::string> FindJob(Core& core, const std::string& user, const std::string& id) {
  ENCKE_ASSIGN(const auto tuple, JobTuple(core, user, id));
  return tuple->key();
}

absl::StatusOr<v1::Job> GetJob(Core& core, const std::string& user, const v1::JobName& name) {
  ENCKE_ASSIGN(const auto tuple, JobTuple(core, user, name.id()));
  return JobOf(core, *tuple);
}

absl::StatusOr<v1::Job> CancelJob(Core& core, const std::string& user, const v1::JobName& name,
                                  const char* why) {
  ENCKE_ASSIGN(const auto tuple, JobTuple(core, user, name.id()));
  if (tuple->type() == schema::kRequest) {
    core.Commit(core.matchmaker().Cancel(tuple->key(), why, Now()));
  }
  return GetJob(core, user, name);
}

absl::StatusOr<v1::Explanation> ExplainJob(Core& core, const std::string& user,
                                           const v1::JobName& name) {
  ENCKE_ASSIGN(const auto tuple, JobTuple(core, user, name.id()));
  v1::Explanation explanation;
  *explanation.mutable_job() = JobOf(core, *tuple);
  explanation.mutable_job()->clear_outputs();
  const std::vector<v1::Decision> decisions = tuple->type() == schema::kRequest
                                                  ? core.matchmaker().Explain(tuple->key(), Now())
                                                  : ReadDecisions(core.space(), tuple->key());
  explanation.mutable_decisions()->Add(decisions.begin(), decisions.end());
  return explanation;
}

absl::StatusOr<v1::JobList> ListJobs(Core& core, const std::string& user,
                                     const v1::ListJobsRequest& request) {
  ENCKE_ASSIGN(v1::Template pattern, PageStart(request.page_token()));
  core.Settle(Now());
  std::vector<tuplespace::TuplePtr> tuples = core.space().Read(pattern, kExaminedPerPage);
  if (pattern.type() == schema::kRequest && tuples.size() < kExaminedPerPage) {
    pattern.set_type(schema::kResult);
    pattern.clear_after_id();
    for (auto& result : core.space().Read(pattern, kExaminedPerPage - tuples.size())) {
      tuples.push_back(std::move(result));
    }
  }
  const std::string own = schema::JobKey(user, "");
  v1::JobList list;
  uint64_t bytes = 0;
  for (const tuplespace::TuplePtr& tuple : tuples) {
    if (tuple->key().starts_with(own)) {
      v1::Job& job = *list.add_jobs() = JobOf(core, *tuple);
      job.clear_outputs();
      bytes += job.ByteSizeLong();
    }
    const bool last_examined = tuples.size() == kExaminedPerPage && tuple == tuples.back();
    if (bytes < kPageBytes && list.jobs_size() < kJobsPerPage && !last_examined) continue;
    list.set_next_page_token(absl::StrCat(tuple->type(), ":", tuple->id()));
    break;
  }
  return list;
}

v1::DeviceList ListDevices(Core& core) {
  const Pool& pool = core.Settle(Now()).pool();
  v1::DeviceList list;
  for (const auto& [id, device] : pool.devices()) *list.add_devices() = pool.Describe(device);
  return list;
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
  // A drain outlasts its worker's absence, so it can be lifted then too.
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
