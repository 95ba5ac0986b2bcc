#include "client/internal/job_calls.h"

#include "absl/container/flat_hash_map.h"
#include "client/files/sources.h"
#include "proto/schema.h"

namespace encke::client {

absl::StatusOr<Kernel> LoadKernel(BrokerConnection& connection, StoreAccess& store,
                                  const KernelOptions& options) {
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

}  // namespace encke::client
