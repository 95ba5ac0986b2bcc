// A method that is one plain RPC goes straight to the BrokerConnection. Each of the others is
// handed to internal/ (jobs, buffers and contexts) or to admin/.
#include "client/client.h"

#include "base/clock.h"
#include "base/ids.h"
#include "base/text.h"
#include "client/admin/admin.h"
#include "client/admin/backup.h"
#include "client/internal/batch_calls.h"
#include "client/internal/buffer_operations.h"
#include "client/internal/contexts/context_engine.h"
#include "client/internal/job_calls.h"
#include "client/internal/job_runner.h"
#include "client/internal/tuning_search.h"
#include "rpc/destination.h"

namespace encke::client {
namespace {

absl::StatusOr<rpc::BrokerList> BrokersOf(const Options& options) {
  ENCKE_ASSIGN(auto to, rpc::Destination::Of(options.brokers, options.token, options.insecure));
  if (!options.as_user.empty()) ENCKE_TRY(CheckName("the user", options.as_user));
  to.options.claim.as_user = options.as_user;
  return rpc::BrokerList(std::move(to.addresses), std::move(to.options));
}

}  // namespace

struct Client::Parts {
  Parts(const Options& options, rpc::BrokerList brokers)
      : store(options, broker),
        jobs(options, broker, store),
        broker(std::move(brokers), options.reconnect_timeout, jobs.observer()) {}
  ~Parts() {
    for (const std::weak_ptr<ContextEngine>& context : contexts) {
      if (const auto open = context.lock()) open->Close();
    }
    jobs.Close();
  }

  // For questions about jobs, of which the broker learns late if they go direct or are fused.
  BrokerConnection& InformedBroker() {
    jobs.InformBroker();
    return broker;
  }

  std::mutex contexts_mutex;
  std::vector<std::weak_ptr<ContextEngine>> contexts;
  StoreAccess store;
  JobRunner jobs;
  BufferOperations buffers{broker, store, jobs};
  // Declared last, so that its thread, which calls back into the others, ends first.
  BrokerConnection broker;
};

absl::StatusOr<v1::ClusterState> DescribeCluster(const Options& options) {
  ENCKE_ASSIGN(rpc::BrokerList brokers, BrokersOf(options));
  return QueryClusterState(std::move(brokers));
}

absl::StatusOr<Client> Client::Connect(const Options& options) {
  ENCKE_ASSIGN(rpc::BrokerList brokers, BrokersOf(options));
  auto parts = std::make_unique<Parts>(options, std::move(brokers));
  ENCKE_TRY(parts->broker.Connect());
  return Client(std::move(parts));
}

Client::Client(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
Client::Client(Client&&) noexcept = default;
Client& Client::operator=(Client&&) noexcept = default;
Client::~Client() = default;

absl::StatusOr<Kernel> Client::Load(const KernelOptions& options) {
  return LoadKernel(parts_->broker, parts_->store, options);
}

absl::StatusOr<Kernel> Client::Prepare(v1::KernelSource source) {
  ENCKE_ASSIGN(auto reply, parts_->broker.Invoke<v1::PreparedKernel>({"Prepare"}, source));
  if (reply.hash().empty())
    return Invalid("the broker lacks a header or the binary; Load it again");
  return Kernel(std::move(source), std::move(reply));
}

absl::StatusOr<Context> Client::OpenContext(ContextOptions options) {
  ENCKE_ASSIGN(auto engine,
               ContextEngine::Create(std::move(options), parts_->broker, parts_->store));
  const std::lock_guard lock(parts_->contexts_mutex);
  std::erase_if(parts_->contexts, std::mem_fn(&std::weak_ptr<ContextEngine>::expired));
  parts_->contexts.push_back(engine);
  return Context(std::move(engine));
}

absl::StatusOr<std::vector<v1::Context>> Client::ListContexts(
    const v1::ListContextsRequest& request) {
  return parts_->broker.ListAll("ListContexts", &v1::ContextList::mutable_contexts, request);
}

absl::StatusOr<Result> Client::Run(const Request& request, absl::Time deadline) {
  ENCKE_ASSIGN(const Job job, Submit(request, deadline));
  absl::StatusOr<Result> result = job.Wait(deadline);
  // Destroying the Job would not cancel a detached job, and the caller would never learn its id.
  if (!result.ok() && !job.pending_->has_caller_id) job.Cancel();
  return result;
}

absl::StatusOr<Job> Client::Submit(const Request& request, absl::Time deadline) {
  ENCKE_ASSIGN(auto prepared, PreparedRequest::ForSubmit(request, parts_->store.buffer_prefix()));
  std::map<std::string, Buffer> kept = prepared.kept;
  ENCKE_ASSIGN(PendingJobPtr pending, parts_->jobs.Submit(std::move(prepared), deadline));
  return Job(std::move(pending), std::move(kept));
}

std::vector<Job> Client::SubmitAll(std::span<const Request> requests, absl::Time deadline) {
  std::vector<Job> jobs;
  jobs.reserve(requests.size());
  for (const Request& request : requests) {
    absl::StatusOr<Job> job = Submit(request, deadline);
    jobs.push_back(job.ok() ? *std::move(job) : Job(parts_->jobs.MakeFailedJob(job.status())));
  }
  return jobs;
}

absl::StatusOr<v1::Explanation> Client::DryRun(const Request& request) {
  ENCKE_ASSIGN(auto prepared, PreparedRequest::ForSubmit(request, parts_->store.buffer_prefix()));
  prepared.AddSources(prepared.mutable_submission());
  return parts_->InformedBroker().Invoke<v1::Explanation>({"DryRun"}, prepared.submission());
}

absl::StatusOr<Job> Client::Follow(const std::string& id, const std::vector<Output>& outputs,
                                   absl::Time deadline) {
  ENCKE_ASSIGN(auto prepared, PreparedRequest::ForFollow(id, outputs));
  parts_->jobs.InformBroker();
  ENCKE_ASSIGN(PendingJobPtr pending, parts_->jobs.Submit(std::move(prepared), deadline));
  return Job(std::move(pending));
}

absl::StatusOr<Job> Client::Peek(const std::string& id, absl::Time deadline) {
  ENCKE_ASSIGN(auto prepared, PreparedRequest::ForFollow(id, {}));
  prepared.peeks = true;
  parts_->jobs.InformBroker();
  ENCKE_ASSIGN(PendingJobPtr pending, parts_->jobs.Submit(std::move(prepared), deadline));
  return Job(std::move(pending));
}

absl::Status Client::MarkFetched(const v1::Receipts& receipts) {
  // If this fails, the broker merely keeps the results for longer, so it is not worth a long wait.
  return parts_->broker
      .Invoke<v1::MarkFetchedReply>(
          {.method = "MarkFetched", .timeout = absl::Seconds(5), .idempotent = false}, receipts)
      .status();
}

absl::StatusOr<Result> Client::Wait(const std::string& id, const std::vector<Output>& outputs,
                                    absl::Time deadline) {
  ENCKE_ASSIGN(const Job job, Follow(id, outputs, deadline));
  return job.Wait(deadline);
}

absl::StatusOr<Buffer> Client::Put(const Array& array, const PutOptions& options) {
  return parts_->buffers.Put(array, options);
}

absl::StatusOr<v1::Traffic> Client::Copy(const Buffer& buffer, const std::string& worker,
                                         const MoveOptions& options) {
  return parts_->buffers.Copy(buffer, worker, options);
}

absl::StatusOr<Array> Client::Get(const Buffer& buffer, std::optional<ByteRange> range,
                                  const MoveOptions& options) {
  const Output output(buffer.id());
  ENCKE_ASSIGN(const Result result, parts_->buffers.Fetch(buffer, output, range, options));
  return result.Find(output.name);
}

absl::StatusOr<uint64_t> Client::Save(const Buffer& buffer, const std::filesystem::path& path,
                                      std::optional<ByteRange> range, const MoveOptions& options) {
  const Output output = Output::ToFile(buffer.id(), path);
  ENCKE_ASSIGN(const Result result, parts_->buffers.Fetch(buffer, output, range, options));
  return result.job.outputs(0).array().size_bytes();
}

absl::StatusOr<std::vector<v1::Buffer>> Client::ListBuffers(const v1::ListBuffersRequest& request) {
  return parts_->InformedBroker().ListAll("ListBuffers", &v1::BufferList::mutable_buffers, request);
}

absl::StatusOr<v1::Buffer> Client::Drop(const Buffer& buffer) {
  // The broker keeps a dropped buffer only for the jobs that it has. It takes this client's jobs in
  // order, so once it has refused a wait for a made-up id, it has all that were submitted before.
  const absl::Status refusal = Wait(RandomId(), {}, After(absl::Minutes(2))).status();
  if (!absl::IsNotFound(refusal)) ENCKE_TRY(refusal);
  return parts_->buffers.Drop(buffer);
}

absl::StatusOr<std::string> Client::CompleteId(const std::string& typed) {
  return IsRandomId(typed) ? typed : CompleteJobOrContextId(parts_->InformedBroker(), typed);
}

absl::StatusOr<v1::Job> Client::GetJob(const std::string& id) {
  return InvokeForJob<v1::Job>(parts_->InformedBroker(), "GetJob", id);
}

absl::StatusOr<v1::Job> Client::Cancel(const std::string& id) {
  return InvokeForJob<v1::Job>(parts_->InformedBroker(), "Cancel", id);
}

absl::StatusOr<std::vector<std::string>> Client::Forget(const std::vector<std::string>& ids) {
  return ForgetJobs(parts_->InformedBroker(), ids);
}

absl::StatusOr<v1::Explanation> Client::Explain(const std::string& id) {
  return InvokeForJob<v1::Explanation>(parts_->InformedBroker(), "Explain", id);
}

absl::StatusOr<std::vector<v1::Job>> Client::ListJobs() {
  return ListAllJobs(parts_->InformedBroker());
}

absl::StatusOr<v1::JobList> Client::ListJobs(const v1::ListJobsRequest& request) {
  return parts_->InformedBroker().Invoke<v1::JobList>({"ListJobs"}, request);
}

absl::StatusOr<v1::Batch> Client::GetBatch(const std::string& name) {
  return CountBatch(parts_->broker, name);
}

absl::StatusOr<BatchPage> Client::ReadBatch(const std::string& name, const std::string& token) {
  return ReadBatchPage(parts_->broker, name, token);
}

absl::StatusOr<uint64_t> Client::ChangeBatch(const std::string& name,
                                             v1::ChangeBatchRequest::Action action) {
  return ChangeWholeBatch(parts_->broker, name, action);
}

absl::StatusOr<std::vector<v1::Batch>> Client::ListBatches() {
  return parts_->broker.ListAll<v1::ListBatchesRequest>("ListBatches",
                                                        &v1::BatchList::mutable_batches);
}

absl::StatusOr<std::vector<v1::Device>> Client::ListDevices() {
  ENCKE_ASSIGN(const v1::DeviceList list, DescribeDevices());
  return std::vector(list.devices().begin(), list.devices().end());
}

absl::StatusOr<v1::DeviceList> Client::DescribeDevices(const v1::ListDevicesRequest& request) {
  return parts_->broker.Invoke<v1::DeviceList>({"ListDevices"}, request);
}

absl::StatusOr<v1::UsageReport> Client::Usage(absl::Time since) {
  v1::UsageRequest request;
  request.set_since_unix_us(absl::ToUnixMicros(since));
  return parts_->InformedBroker().Invoke<v1::UsageReport>({"Usage"}, request);
}

absl::StatusOr<v1::PoolOverview> Client::Overview() {
  return parts_->InformedBroker().Invoke<v1::PoolOverview>({"Overview"}, v1::OverviewRequest());
}

absl::StatusOr<std::vector<v1::Device>> Client::Drain(const std::string& name) {
  return SetDraining(parts_->broker, name, true);
}

absl::StatusOr<std::vector<v1::Device>> Client::Resume(const std::string& name) {
  return SetDraining(parts_->broker, name, false);
}

absl::StatusOr<v1::BrokerDescription> Client::Describe() {
  return parts_->broker.Invoke<v1::BrokerDescription>({"Describe"}, v1::DescribeRequest());
}

absl::StatusOr<v1::BackupContents> Client::Backup(const std::filesystem::path& path) {
  return BackUpPool(parts_->broker, parts_->store, path);
}

absl::StatusOr<v1::BackupContents> Client::Restore(const std::filesystem::path& path) {
  return RestorePool(parts_->broker, parts_->store, path);
}

absl::StatusOr<std::vector<TuneResult>> Client::Tune(const Request& request,
                                                     const TuneOptions& options) {
  return TuningSearch(*this, parts_->InformedBroker(), parts_->store.buffer_prefix(), request,
                      options)
      .Run();
}

absl::StatusOr<std::vector<v1::TuningModel>> Client::ListTuningModels() {
  return parts_->broker.ListAll<v1::ListTuningModelsRequest>("ListTuningModels",
                                                             &v1::TuningModelList::mutable_models);
}

absl::StatusOr<std::vector<v1::ModelSummary>> Client::ListModels() {
  return parts_->broker.ListAll<v1::ListModelsRequest>("ListModels",
                                                       &v1::ModelList::mutable_models);
}

absl::StatusOr<v1::ImportModelsReply> Client::ImportModels(v1::ImportModelsRequest request) {
  return parts_->broker.Invoke<v1::ImportModelsReply>({"ImportModels"}, std::move(request));
}

absl::StatusOr<v1::Token> Client::CreateToken(const v1::CreateTokenRequest& request) {
  return parts_->broker.Invoke<v1::Token>({.method = "CreateToken", .idempotent = false}, request);
}

absl::StatusOr<v1::Token> Client::RevokeToken(const std::string& id) {
  v1::TokenName name;
  name.set_id(ValidUtf8(id));
  return parts_->broker.Invoke<v1::Token>({"RevokeToken"}, std::move(name));
}

absl::StatusOr<std::vector<v1::Token>> Client::ListTokens() {
  return parts_->broker.ListAll<v1::PageRequest>("ListTokens", &v1::TokenList::mutable_tokens);
}

absl::StatusOr<std::vector<v1::AuditRecord>> Client::ListAudit() {
  return parts_->broker.ListAll<v1::PageRequest>("ListAudit", &v1::AuditList::mutable_records);
}

absl::StatusOr<v1::RailFindings> Client::CheckRails(
    const v1::RailCheck& check, const std::function<void(const v1::RailFindings&)>& on_progress) {
  return RunRailCheck(parts_->broker, check, on_progress);
}

absl::StatusOr<v1::TransactionReply> Client::Transact(const v1::Transaction& transaction) {
  BrokerConnection::Call call{.method = "Transact", .service = "TupleSpace", .idempotent = false};
  if (transaction.wait_seconds() > 0) call.timeout += absl::Seconds(transaction.wait_seconds());
  return parts_->broker.Invoke<v1::TransactionReply>(std::move(call), transaction);
}

absl::StatusOr<v1::LeaseReply> Client::Lease(const v1::LeaseRequest& request) {
  return parts_->broker.Invoke<v1::LeaseReply>(
      {.method = "Lease", .service = "TupleSpace", .idempotent = false}, request);
}

absl::Status Client::Watch(const v1::Subscription& subscription,
                           const std::function<bool(const v1::Change&)>& on_change,
                           absl::Time deadline) {
  return WatchTuples(parts_->broker, subscription, on_change, deadline);
}

}  // namespace encke::client
