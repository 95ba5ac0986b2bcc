#include "client/client.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/ids.h"
#include "base/status.h"
#include "base/text.h"
#include "client/files/sources.h"
#include "client/internal/job_runner.h"
#include "client/internal/reply_stream.h"
#include "proto/schema.h"
#include "rpc/blocking_channel.h"
#include "rpc/destination.h"

namespace encke::client {
namespace {

template <typename Reply>
absl::StatusOr<Reply> AskAboutJob(Engine& engine, const std::string& method,
                                  const std::string& id) {
  ENCKE_TRY(CheckName("the job id", id));
  v1::JobName name;
  name.set_id(id);
  return Ask<Reply>(engine.link(), {BrokerMethod(method)}, std::move(name));
}

absl::StatusOr<std::vector<v1::Device>> DevicesIn(const absl::StatusOr<v1::DeviceList>& list) {
  ENCKE_TRY(list.status());
  return std::vector<v1::Device>(list->devices().begin(), list->devices().end());
}

absl::StatusOr<std::vector<v1::Device>> AskToDrain(Engine& engine, const std::string& name,
                                                   bool resume) {
  v1::DrainRequest request;
  request.set_name(ValidUtf8(name));
  request.set_resume(resume);
  return DevicesIn(Ask<v1::DeviceList>(engine.link(), {BrokerMethod("Drain")}, std::move(request)));
}

absl::Status StoreBinary(Engine& engine, const Sources& sources) {
  const auto put = [&](transport::Peer& store) {
    const std::string& name = sources.source().binary().content().buffer();
    const absl::Status status = store.Put(name, std::span(sources.binary_bytes())).status();
    return absl::IsAlreadyExists(status) ? absl::OkStatus() : status;
  };
  return engine.VisitStore(/*rdma_only=*/false, [&](auto& transfers, const v1::Endpoint& store) {
    return transfers.WithPeer(store, put);
  });
}

absl::StatusOr<rpc::BrokerList> BrokersOf(const Options& options) {
  ENCKE_ASSIGN(auto to, rpc::Destination::Of(options.brokers, options.token, options.insecure));
  if (!options.as_user.empty()) ENCKE_TRY(CheckName("the user", options.as_user));
  to.options.claim.as_user = options.as_user;
  return rpc::BrokerList(std::move(to.addresses), std::move(to.options));
}

}  // namespace

absl::StatusOr<v1::ClusterState> DescribeCluster(const Options& options) {
  constexpr absl::Duration kTimeout = absl::Seconds(10);
  ENCKE_ASSIGN(rpc::BrokerList brokers, BrokersOf(options));
  rpc::ChannelOptions channel = brokers.options();
  channel.fail_fast = true;
  std::vector<std::string> failures;
  std::optional<v1::ClusterState> with_outage;
  for (size_t tried = 0; tried < brokers.size(); ++tried, brokers.NoteFailure(absl::OkStatus())) {
    const rpc::Address& address = brokers.current();
    const absl::StatusOr<std::string> reply =
        rpc::BlockingChannel(address, channel).Call(BrokerMethod("Cluster"), "", After(kTimeout));
    if (rpc::MeansAccessDenied(reply.status())) return reply.status();
    v1::ClusterState state;
    if (!reply.ok() || !state.ParseFromString(*reply)) {
      failures.push_back(
          absl::StrCat(address.ToString(), " (", brokers.Explain(reply.status()), ")"));
    } else if (state.outage().empty()) {
      return state;
    } else if (!with_outage) {
      // It may be only this broker that is cut off.
      with_outage = std::move(state);
    }
  }
  if (with_outage) return *with_outage;
  return absl::UnavailableError("no broker answered at " + absl::StrJoin(failures, " or "));
}

absl::StatusOr<Client> Client::Connect(const Options& options) {
  ENCKE_ASSIGN(rpc::BrokerList brokers, BrokersOf(options));
  auto engine = std::make_unique<Engine>(options, std::move(brokers));
  ENCKE_TRY(engine->link().Connect());
  return Client(std::move(engine));
}

Client::Client(std::unique_ptr<Engine> engine) : engine_(std::move(engine)) {}
Client::Client(Client&&) noexcept = default;
Client& Client::operator=(Client&&) noexcept = default;
Client::~Client() = default;

absl::StatusOr<Kernel> Client::Load(const KernelOptions& options) {
  ENCKE_ASSIGN(Sources sources, Sources::Read(options, engine_->buffer_prefix()));
  bool sent_binary = false;
  while (true) {
    ENCKE_ASSIGN(auto prepared, Ask<v1::PreparedKernel>(engine_->link(), {BrokerMethod("Prepare")},
                                                        sources.source()));
    if (prepared.wants_binary()) {
      if (std::exchange(sent_binary, true))
        return absl::DataLossError("the broker lost the binary");
      ENCKE_TRY(Annotate(StoreBinary(*engine_, sources), "cannot send the binary to the broker"));
      continue;
    }
    if (prepared.wanted().empty()) return Kernel(sources.source(), std::move(prepared));
    for (const v1::WantedInclude& wanted : prepared.wanted()) ENCKE_TRY(sources.Answer(wanted));
  }
}

absl::StatusOr<Result> Client::Run(const Request& request, absl::Time deadline) {
  ENCKE_ASSIGN(const Job job, Submit(request, deadline));
  absl::StatusOr<Result> result = job.Wait(deadline);
  // Dropping the Job would leave a detached one, whose id the caller has not learnt.
  if (!result.ok() && !job.pending_->has_caller_id) job.Cancel();
  return result;
}

absl::StatusOr<Job> Client::Submit(const Request& request, absl::Time deadline) {
  ENCKE_ASSIGN(PreparedRequest plan, PreparedRequest::ForSubmit(request, engine_->buffer_prefix()));
  std::map<std::string, Buffer> kept = plan.kept;
  ENCKE_ASSIGN(std::shared_ptr<PendingJob> task, engine_->Admit(std::move(plan), deadline));
  return Job(std::move(task), std::move(kept));
}

std::vector<Job> Client::SubmitAll(std::span<const Request> requests, absl::Time deadline) {
  std::vector<Job> jobs;
  jobs.reserve(requests.size());
  for (const Request& request : requests) {
    absl::StatusOr<Job> job = Submit(request, deadline);
    jobs.push_back(job.ok() ? *std::move(job) : Job(engine_->Refused(job.status())));
  }
  return jobs;
}

absl::StatusOr<v1::Explanation> Client::DryRun(const Request& request) {
  ENCKE_ASSIGN(PreparedRequest plan, PreparedRequest::ForSubmit(request, engine_->buffer_prefix()));
  plan.AddSources(plan.mutable_submission());
  return Ask<v1::Explanation>(engine_->link(), {BrokerMethod("DryRun")}, plan.submission());
}

absl::StatusOr<Job> Client::Follow(const std::string& id, const std::vector<Output>& outputs,
                                   absl::Time deadline) {
  ENCKE_ASSIGN(PreparedRequest plan, PreparedRequest::ForFollow(id, outputs));
  ENCKE_ASSIGN(std::shared_ptr<PendingJob> task, engine_->Admit(std::move(plan), deadline));
  return Job(std::move(task));
}

absl::StatusOr<Result> Client::Wait(const std::string& id, const std::vector<Output>& outputs,
                                    absl::Time deadline) {
  ENCKE_ASSIGN(const Job job, Follow(id, outputs, deadline));
  return job.Wait(deadline);
}

absl::StatusOr<v1::Job> Client::GetJob(const std::string& id) {
  return AskAboutJob<v1::Job>(*engine_, "GetJob", id);
}

absl::StatusOr<v1::Job> Client::Cancel(const std::string& id) {
  return AskAboutJob<v1::Job>(*engine_, "Cancel", id);
}

absl::StatusOr<std::vector<std::string>> Client::Forget(const std::vector<std::string>& ids) {
  for (const std::string& id : ids) ENCKE_TRY(CheckName("the job id", id));
  std::vector<std::string> forgotten;
  for (auto next = ids.begin(); next != ids.end();) {
    v1::JobNames names;
    while (next != ids.end() && names.ids_size() < schema::kMaxNamesPerCall) names.add_ids(*next++);
    ENCKE_ASSIGN(names, Ask<v1::JobNames>(engine_->link(), {BrokerMethod("Forget")}, names));
    forgotten.insert(forgotten.end(), names.ids().begin(), names.ids().end());
  }
  return forgotten;
}

absl::StatusOr<v1::Explanation> Client::Explain(const std::string& id) {
  return AskAboutJob<v1::Explanation>(*engine_, "Explain", id);
}

absl::StatusOr<std::vector<v1::Job>> Client::ListJobs() {
  std::vector<v1::Job> jobs;
  absl::flat_hash_map<std::string, size_t> positions;
  ENCKE_TRY((AskPages<v1::ListJobsRequest, v1::JobList>(
      engine_->link(), "ListJobs", [&](v1::JobList& page) {
        for (v1::Job& job : *page.mutable_jobs()) {
          const auto [position, is_new] = positions.emplace(job.id(), jobs.size());
          (is_new ? jobs.emplace_back() : jobs[position->second]) = std::move(job);
        }
      })));
  std::stable_partition(jobs.begin(), jobs.end(), [](const v1::Job& job) {
    return job.state() == v1::Job::PENDING || job.state() == v1::Job::RUNNING;
  });
  return jobs;
}

absl::StatusOr<v1::JobList> Client::ListJobs(const v1::ListJobsRequest& request) {
  return Ask<v1::JobList>(engine_->link(), {BrokerMethod("ListJobs")}, request);
}

absl::StatusOr<v1::PoolOverview> Client::Overview() {
  return Ask<v1::PoolOverview>(engine_->link(), {BrokerMethod("Overview")}, v1::OverviewRequest());
}

absl::StatusOr<std::vector<v1::Device>> Client::ListDevices() {
  return DevicesIn(Ask<v1::DeviceList>(engine_->link(), {BrokerMethod("ListDevices")},
                                       v1::ListDevicesRequest()));
}

absl::StatusOr<std::vector<v1::Device>> Client::Drain(const std::string& name) {
  return AskToDrain(*engine_, name, false);
}

absl::StatusOr<std::vector<v1::Device>> Client::Resume(const std::string& name) {
  return AskToDrain(*engine_, name, true);
}

absl::StatusOr<std::vector<v1::ModelSummary>> Client::ListModels() {
  std::vector<v1::ModelSummary> models;
  ENCKE_TRY((AskPages<v1::ListModelsRequest, v1::ModelList>(
      engine_->link(), "ListModels", [&](const v1::ModelList& page) {
        models.insert(models.end(), page.models().begin(), page.models().end());
      })));
  return models;
}

absl::StatusOr<v1::ImportModelsReply> Client::ImportModels(v1::ImportModelsRequest request) {
  return Ask<v1::ImportModelsReply>(engine_->link(), {BrokerMethod("ImportModels")},
                                    std::move(request));
}

absl::StatusOr<v1::Token> Client::CreateToken(const v1::CreateTokenRequest& request) {
  return Ask<v1::Token>(engine_->link(),
                        {.method = BrokerMethod("CreateToken"), .idempotent = false}, request);
}

absl::StatusOr<v1::Token> Client::RevokeToken(const std::string& id) {
  v1::TokenName name;
  name.set_id(ValidUtf8(id));
  return Ask<v1::Token>(engine_->link(), {BrokerMethod("RevokeToken")}, std::move(name));
}

absl::StatusOr<std::vector<v1::Token>> Client::ListTokens() {
  std::vector<v1::Token> tokens;
  ENCKE_TRY((AskPages<v1::PageRequest, v1::TokenList>(
      engine_->link(), "ListTokens", [&](const v1::TokenList& page) {
        tokens.insert(tokens.end(), page.tokens().begin(), page.tokens().end());
      })));
  return tokens;
}

absl::StatusOr<std::vector<v1::AuditRecord>> Client::ListAudit() {
  std::vector<v1::AuditRecord> records;
  ENCKE_TRY((AskPages<v1::PageRequest, v1::AuditList>(
      engine_->link(), "ListAudit", [&](const v1::AuditList& page) {
        records.insert(records.end(), page.records().begin(), page.records().end());
      })));
  return records;
}

absl::StatusOr<v1::BrokerDescription> Client::Describe() {
  return Ask<v1::BrokerDescription>(engine_->link(), {BrokerMethod("Describe")},
                                    v1::DescribeRequest());
}

absl::StatusOr<v1::TransactionReply> Client::Transact(const v1::Transaction& transaction) {
  BrokerConnection::Call call{.method = "encke.v1.TupleSpace.Transact", .idempotent = false};
  if (transaction.wait_seconds() > 0) call.timeout += absl::Seconds(transaction.wait_seconds());
  return Ask<v1::TransactionReply>(engine_->link(), std::move(call), transaction);
}

absl::StatusOr<v1::LeaseReply> Client::Lease(const v1::LeaseRequest& request) {
  return Ask<v1::LeaseReply>(engine_->link(),
                             {.method = "encke.v1.TupleSpace.Lease", .idempotent = false}, request);
}

absl::Status Client::Watch(const v1::Subscription& subscription,
                           const std::function<bool(const v1::Change&)>& on_change,
                           absl::Time deadline) {
  ReplyStream replies(engine_->link(), {.method = "encke.v1.TupleSpace.Watch",
                                        .request = std::make_shared<v1::Subscription>(subscription),
                                        .idempotent = false});
  while (true) {
    ENCKE_ASSIGN(const std::string message, replies.Take(deadline));
    v1::Changes changes;
    if (!changes.ParseFromString(message)) return absl::InternalError("cannot read a change");
    for (const v1::Change& change : changes.changes()) {
      if (!on_change(change)) return absl::OkStatus();
    }
  }
}

}  // namespace encke::client
