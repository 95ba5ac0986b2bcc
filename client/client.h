// Runs kernels on a pool.
//
//   ENCKE_ASSIGN(Client pool, Client::Connect());
//   ENCKE_ASSIGN(Kernel saxpy, pool.Load({.path = "saxpy.cl"}));
//   ENCKE_ASSIGN(Result result, pool.Run(Request(saxpy).Global({x.size()}).Arg("a", 2.5)
//                                            .Arg("x", Array::View(x)).Arg("y", Array::View(y))));
//   ENCKE_ASSIGN(std::span<const float> sum, result.Get<float>("y"));
//
// A job that fails is a Result, not an error. Errors are UNAVAILABLE if no broker answers, ABORTED
// if the source does not compile, and otherwise mostly say what is wrong with the request.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/array.h"
#include "client/buffer.h"
#include "client/context.h"
#include "client/job.h"
#include "client/kernel.h"
#include "client/request.h"
#include "client/shared_array.h"
#include "encke/v1/broker.pb.h"
#include "encke/v1/tuples.pb.h"

namespace encke::client {

struct Options {
  // HOST:PORT or unix:PATH, comma-separated. Defaults to ENCKE_BROKER, then to the default socket.
  std::string brokers;
  // Allows TCP without credentials.
  bool insecure = false;
  // Moves buffers over TCP even on one host.
  bool tcp_only = false;
  // A token from `encke token create`, or @FILE. Defaults to ENCKE_TOKEN, if that is set.
  std::string token;
  // Lets an admin act as this user.
  std::string as_user;
  // Moves buffers by shared memory or TCP alone.
  bool no_rdma = false;
  // How long to try to reconnect after losing a broker, before calls and jobs end with UNAVAILABLE.
  absl::Duration reconnect_timeout = absl::Seconds(30);
  // Submit waits while this many jobs are unfinished, or their messages come to this many bytes.
  size_t max_jobs = 4096;
  uint64_t max_submitted_bytes = uint64_t{64} << 20;
  // It also waits while their large inputs come to this many, for a program that copies those.
  uint64_t max_input_bytes = UINT64_MAX;
};

// The state of the brokers and of etcd, from the first broker that answers. It needs no leader.
absl::StatusOr<v1::ClusterState> DescribeCluster(const Options& options = {});

struct TuneOptions {
  // For each kind of device.
  uint64_t runs = 50;
  // Called on the calling thread, also while no run ends. Returning false ends the call with
  // CANCELLED. What has been learned stays.
  std::function<bool(uint64_t done_runs, uint64_t total_runs)> on_progress;
};

// What Client::Tune found on one kind of device.
struct TuneResult {
  std::vector<std::string> devices;
  // Why the search did not finish there.
  absl::Status status;
  // Has only the request's own problem, and none if nothing ran.
  v1::TuningModel model;
};

// Some of a batch's finished jobs, in the order in which they ended.
struct BatchPage {
  v1::Batch counts;
  // Their outputs have a type, a shape and a size, but no data.
  std::vector<v1::Job> jobs;
  // Give this to the next ReadBatch.
  std::string token;
  // No other job has ended so far. If none is unfinished either, the batch has been read whole.
  bool caught_up = false;
};

// Thread-safe. Deadlines are on the clock of encke::Now, which absl::Now is close to.
class Client {
 public:
  // Fails at once if no broker answers.
  static absl::StatusOr<Client> Connect(const Options& options = {});
  Client(Client&&) noexcept;
  Client& operator=(Client&&) noexcept;
  // Unfinished Jobs end with CANCELLED, and the broker soon cancels those that are not detached.
  // Contexts are closed.
  ~Client();

  // Reads the source, and sends the headers and the binary that the broker asks for.
  absl::StatusOr<Kernel> Load(const KernelOptions& options);
  // For a source that Load has completed, with another entry, target or linked sources.
  absl::StatusOr<Kernel> Prepare(v1::KernelSource source);

  // The context asks for a device once it has a launch, or once the program waits for it.
  absl::StatusOr<Context> OpenContext(ContextOptions options = {});
  absl::StatusOr<std::vector<v1::Context>> ListContexts(
      const v1::ListContextsRequest& request = {});

  // Submits a job and waits for it. At the deadline it is cancelled.
  absl::StatusOr<Result> Run(const Request& request, absl::Time deadline = absl::InfiniteFuture());
  // Blocks only at the limits in Options, until the deadline. A refusal comes from Job::Wait.
  absl::StatusOr<Job> Submit(const Request& request, absl::Time deadline = absl::InfiniteFuture());
  // Returns a Job for each request. If one could not be submitted, Job::Wait gives the error.
  std::vector<Job> SubmitAll(std::span<const Request> requests,
                             absl::Time deadline = absl::InfiniteFuture());
  // Checks a request and tells where it would run, without queueing it.
  absl::StatusOr<v1::Explanation> DryRun(const Request& request);

  // Returns a Job for an id that any client submitted. Large outputs are fetched only if named. A
  // detached job's result stays until each output has been named here, or until Forget is called.
  absl::StatusOr<Job> Follow(const std::string& id, const std::vector<Output>& outputs = {},
                             absl::Time deadline = absl::InfiniteFuture());
  // Like Follow, but the Result has all the outputs, and none counts as fetched until MarkFetched.
  absl::StatusOr<Job> Peek(const std::string& id, absl::Time deadline = absl::InfiniteFuture());
  absl::Status MarkFetched(const v1::Receipts& receipts);
  // Follows a job and waits for it.
  absl::StatusOr<Result> Wait(const std::string& id, const std::vector<Output>& outputs = {},
                              absl::Time deadline = absl::InfiniteFuture());

  // Buffers in the pool. These calls wait for a buffer that a job has yet to make, and have a lost
  // buffer recomputed. Errors are FAILED_PRECONDITION if there is no such buffer, and ABORTED if it
  // is gone or could not be moved.
  absl::StatusOr<Buffer> Put(const Array& array, const PutOptions& options = {});
  // Copies the buffer to a worker. There is no traffic if the worker has a copy already.
  absl::StatusOr<v1::Traffic> Copy(const Buffer& buffer, const std::string& worker,
                                   const MoveOptions& options = {});
  // With a range, only those bytes move. They keep the buffer's type if they are whole elements.
  absl::StatusOr<Array> Get(const Buffer& buffer, std::optional<ByteRange> range = std::nullopt,
                            const MoveOptions& options = {});
  // Like Get, but writes a file as Output::ToFile does. Returns the number of bytes.
  absl::StatusOr<uint64_t> Save(const Buffer& buffer, const std::filesystem::path& path,
                                std::optional<ByteRange> range = std::nullopt,
                                const MoveOptions& options = {});
  absl::StatusOr<std::vector<v1::Buffer>> ListBuffers(const v1::ListBuffersRequest& request = {});
  // Jobs that are already submitted still get the buffer, but its handles are no longer valid.
  absl::StatusOr<v1::Buffer> Drop(const Buffer& buffer);

  // Completes a prefix of a generated id, if exactly one job has it, or else one context. Any other
  // text is returned as it is. Ids that users chose are never completed: run1 must not mean run10.
  absl::StatusOr<std::string> CompleteId(const std::string& typed);
  absl::StatusOr<v1::Job> GetJob(const std::string& id);
  // Cancel and Explain take a context's id too.
  absl::StatusOr<v1::Job> Cancel(const std::string& id);
  // Frees finished jobs, fetched or not, and drops the buffers that they keep. Returns the ids of
  // those that existed. Stops with FAILED_PRECONDITION at a job that has not ended.
  absl::StatusOr<std::vector<std::string>> Forget(const std::vector<std::string>& ids);
  absl::StatusOr<v1::Explanation> Explain(const std::string& id);
  // Lists each job once, with the unfinished ones first.
  absl::StatusOr<std::vector<v1::Job>> ListJobs();
  // Returns one page of the list.
  absl::StatusOr<v1::JobList> ListJobs(const v1::ListJobsRequest& request);

  // These three give NOT_FOUND if the batch has no jobs.
  absl::StatusOr<v1::Batch> GetBatch(const std::string& name);
  // Does not wait for jobs to end. A job that is retried comes again once it has ended again.
  absl::StatusOr<BatchPage> ReadBatch(const std::string& name, const std::string& token = {});
  // Cancels, retries or forgets the batch's jobs, and returns how many it has changed.
  absl::StatusOr<uint64_t> ChangeBatch(const std::string& name,
                                       v1::ChangeBatchRequest::Action action);
  absl::StatusOr<std::vector<v1::Batch>> ListBatches();

  absl::StatusOr<std::vector<v1::Device>> ListDevices();
  // The devices, and the workers that were lost lately.
  absl::StatusOr<v1::DeviceList> DescribeDevices(const v1::ListDevicesRequest& request = {});
  absl::StatusOr<v1::UsageReport> Usage(absl::Time since);
  absl::StatusOr<v1::PoolOverview> Overview();
  // Stop and resume placing jobs on a worker or a device. They return the devices concerned.
  absl::StatusOr<std::vector<v1::Device>> Drain(const std::string& name);
  absl::StatusOr<std::vector<v1::Device>> Resume(const std::string& name);
  absl::StatusOr<v1::BrokerDescription> Describe();
  // Saves the pool's jobs, kernels, models and tuples, with their large buffers, as they are at one
  // moment. The file is replaced only once all of it is on disk.
  absl::StatusOr<v1::BackupContents> Backup(const std::filesystem::path& path);
  // Restores all of a backup or none of it. The pool must have no jobs, buffers or users' tuples.
  absl::StatusOr<v1::BackupContents> Restore(const std::filesystem::path& path);
  absl::StatusOr<std::vector<v1::ModelSummary>> ListModels();
  // Tries configurations of a kernel that was loaded with `tune`, on each kind of device that the
  // request may use. Identical devices work at the same time. Nothing is returned or kept.
  absl::StatusOr<std::vector<TuneResult>> Tune(const Request& request,
                                               const TuneOptions& options = {});
  absl::StatusOr<std::vector<v1::TuningModel>> ListTuningModels();
  absl::StatusOr<v1::ImportModelsReply> ImportModels(v1::ImportModelsRequest request);
  // Only this answer contains the token's secret `text`.
  absl::StatusOr<v1::Token> CreateToken(const v1::CreateTokenRequest& request);
  absl::StatusOr<v1::Token> RevokeToken(const std::string& id);
  absl::StatusOr<std::vector<v1::Token>> ListTokens();
  // What admins have done, oldest first.
  absl::StatusOr<std::vector<v1::AuditRecord>> ListAudit();
  // Has each worker fetch from each other on every rail. `on_progress` sees the findings so far.
  absl::StatusOr<v1::RailFindings> CheckRails(
      const v1::RailCheck& check,
      const std::function<void(const v1::RailFindings&)>& on_progress = nullptr);

  // Calls to the tuple space are never retried: after UNAVAILABLE, they may have taken effect.
  absl::StatusOr<v1::TransactionReply> Transact(const v1::Transaction& transaction);
  absl::StatusOr<v1::LeaseReply> Lease(const v1::LeaseRequest& request);
  // Passes each change to `on_change`, on the calling thread, until that returns false (OK), the
  // deadline passes (DEADLINE_EXCEEDED) or the broker goes (UNAVAILABLE).
  absl::Status Watch(const v1::Subscription& subscription,
                     const std::function<bool(const v1::Change&)>& on_change,
                     absl::Time deadline = absl::InfiniteFuture());

 private:
  struct Parts;
  explicit Client(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace encke::client
