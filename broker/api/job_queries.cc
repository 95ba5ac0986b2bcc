#include "broker/api/job_queries.h"

#include "base/clock.h"
#include "base/ids.h"
#include "base/status.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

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
      "there is no job ", id,
      "; it may have expired or been forgotten, and `encke jobs` lists those that remain"));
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

v1::DeviceList ListDevices(Core& core) {
  const DevicePool& pool = core.Settle(Now()).pool();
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
