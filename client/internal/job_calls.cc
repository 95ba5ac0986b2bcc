#include "client/internal/job_calls.h"

#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "client/files/sources.h"
#include "proto/schema.h"
#include "tuning/space.h"

namespace encke::client {

namespace {

// Adds the macros of the first configuration to `options`.
absl::StatusOr<v1::TuningSpace> TakeTuningSpace(KernelOptions& options) {
  v1::TuningSpace given;
  for (const auto& [name, values] : options.tune) {
    v1::TuningSpace::Parameter& parameter = *given.add_parameters();
    parameter.set_name(ValidUtf8(name));
    for (const std::string& value : values) parameter.add_values(value);
    for (const std::string& define : options.defines) {
      if (define.substr(0, define.find('=')) != name) continue;
      return Invalid(Printable(name), " is both defined and tuned; leave one out");
    }
  }
  for (const std::string& condition : options.tune_if) given.add_conditions(condition);
  if (options.tune_tolerance) given.set_tolerance(*options.tune_tolerance);
  ENCKE_ASSIGN(const tuning::Space space, tuning::Space::Parse(given));
  std::ranges::copy(space.DefinesOf(space.first()), std::back_inserter(options.defines));
  return given;
}

}  // namespace

absl::StatusOr<Kernel> LoadKernel(BrokerConnection& connection, StoreAccess& store,
                                  KernelOptions options) {
  std::optional<v1::TuningSpace> space;
  if (!options.tune.empty() || !options.tune_if.empty() || options.tune_tolerance) {
    ENCKE_ASSIGN(space, TakeTuningSpace(options));
  }
  ENCKE_ASSIGN(Sources sources, Sources::Read(options, store.buffer_prefix()));
  const auto put_binary = [&](transport::TransferClient& client, const v1::Endpoint& node) {
    return PutIfAbsent(client, node, sources.source().binary().content().buffer(),
                       std::span(sources.binary_bytes()));
  };
  bool sent_binary = false;
  while (true) {
    ENCKE_ASSIGN(auto reply, connection.Invoke<v1::PreparedKernel>({"Prepare"}, sources.source()));
    if (reply.wants_binary()) {
      if (std::exchange(sent_binary, true))
        return absl::DataLossError("the broker lost the binary");
      ENCKE_TRY(Annotate(store.WithStore(put_binary), "cannot send the binary to the broker"));
      continue;
    }
    if (space) *reply.mutable_tuning() = *space;
    if (reply.wanted().empty()) return Kernel(sources.source(), std::move(reply));
    for (const v1::WantedInclude& wanted : reply.wanted()) ENCKE_TRY(sources.Answer(wanted));
  }
}

absl::StatusOr<std::vector<std::string>> ForgetJobs(BrokerConnection& connection,
                                                    const std::vector<std::string>& ids) {
  for (const std::string& id : ids) ENCKE_TRY(CheckName("the job id", id));
  std::vector<std::string> forgotten;
  for (auto next = ids.begin(); next != ids.end();) {
    v1::JobNames names;
    while (next != ids.end() && names.ids_size() < schema::kMaxNamesPerCall) names.add_ids(*next++);
    ENCKE_ASSIGN(names, connection.Invoke<v1::JobNames>({"Forget"}, names));
    forgotten.insert(forgotten.end(), names.ids().begin(), names.ids().end());
  }
  return forgotten;
}

absl::StatusOr<std::vector<v1::Job>> ListAllJobs(BrokerConnection& connection) {
  ENCKE_ASSIGN(std::vector<v1::Job> listed,
               connection.ListAll<v1::ListJobsRequest>("ListJobs", &v1::JobList::mutable_jobs));
  // A job that ends between two pages is listed twice, and the later entry counts.
  std::vector<v1::Job> jobs;
  absl::flat_hash_map<std::string, size_t> positions;
  for (v1::Job& job : listed) {
    const auto [position, is_new] = positions.emplace(job.id(), jobs.size());
    (is_new ? jobs.emplace_back() : jobs[position->second]) = std::move(job);
  }
  std::stable_partition(jobs.begin(), jobs.end(), [](const v1::Job& job) {
    return job.state() == v1::Job::PENDING || job.state() == v1::Job::RUNNING;
  });
  return jobs;
}

absl::StatusOr<std::string> CompleteJobOrContextId(BrokerConnection& connection,
                                                   const std::string& typed) {
  constexpr size_t kShortestId = 4;
  constexpr size_t kNamedIds = 5;
  if (!absl::IsNotFound(InvokeForJob<v1::Job>(connection, "GetJob", typed).status())) return typed;
  v1::ListContextsRequest all_contexts;
  all_contexts.set_ended(true);
  ENCKE_ASSIGN(
      const auto contexts,
      connection.ListAll("ListContexts", &v1::ContextList::mutable_contexts, all_contexts));
  if (std::ranges::count(contexts, typed, &v1::Context::id) > 0) return typed;
  if (typed.size() < kShortestId) {
    return absl::NotFoundError(absl::StrCat("there is no job ", typed,
                                            "; if that is the start of an id, give ", kShortestId,
                                            " characters"));
  }
  std::set<std::string> ids;
  const auto add_matches = [&](const auto& records) {
    for (const auto& record : records) {
      const std::string& id = record.id();
      if (IsRandomId(id) && id.starts_with(typed) && ids.size() < kNamedIds) ids.insert(id);
    }
  };
  v1::ListJobsRequest by_prefix;
  by_prefix.set_id_prefix(typed);
  ENCKE_ASSIGN(const auto jobs,
               connection.ListAll("ListJobs", &v1::JobList::mutable_jobs, by_prefix));
  add_matches(jobs);
  const char* several = ids.empty() ? "several contexts" : "several jobs";
  if (ids.empty()) add_matches(contexts);
  if (ids.size() <= 1) return ids.empty() ? typed : *ids.begin();
  return Invalid(several, " start with ", typed, ", such as ", absl::StrJoin(ids, ", "),
                 "; type more of the id");
}

}  // namespace encke::client
