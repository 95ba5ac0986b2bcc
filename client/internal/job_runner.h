// Takes each job from its request to its outputs: staging, submission on the broker's Run stream,
// resubmission, cancellation and fetching. A short job may skip the broker (direct/), or be fused
// with others (chains/).
//
// A job with no large buffer touches two threads: the caller's writes the request, and the
// connection's reads the answer and wakes the caller. The table's threads do whatever blocks.
#pragma once

#include "base/ids.h"
#include "client/internal/chains/chain_fuser.h"
#include "client/internal/direct/direct_jobs.h"
#include "client/internal/job_table.h"

namespace encke::client {

class JobRunner {
 public:
  // Does not use `connection` yet, since that is constructed afterwards from observer().
  JobRunner(const Options& options, BrokerConnection& connection, StoreAccess& store)
      : connection_(connection), store_(store), table_(options, store) {}
  BrokerConnection::Observer observer();
  // Ends every job. The connection must still be running.
  void Close();

  // Waits until the deadline for room in the table.
  absl::StatusOr<PendingJobPtr> Submit(PreparedRequest request, absl::Time deadline);
  // Returns a job that has already ended with `error`.
  PendingJobPtr MakeFailedJob(const absl::Status& error);

  // Starts the holder's heartbeats on the Run stream, and returns the holder's name. Buffers that
  // are made under that name last as long as this client does.
  const std::string& BecomeHolder();
  const std::shared_ptr<DropBatcher>& drops() const { return drops_; }

  // Waits until the broker can answer questions about all the jobs so far.
  void InformBroker();
  // The same, if the broker could otherwise fail to know this buffer.
  void InformBrokerOf(const Buffer& buffer);
  // Needs the table's mutex.
  DirectJobs& direct() { return direct_; }

  // The caller holds the job's `table_mutex`. Abandon is for a Job that is being destroyed.
  void Cancel(const PendingJobPtr& job);
  void Abandon(const PendingJobPtr& job);

 private:
  // The connection's callbacks, which lock the table's mutex.
  void OnConnected(std::shared_ptr<rpc::Stream> run, const v1::BrokerDescription& broker,
                   const rpc::Address& reached);
  void OnEvents(const std::string& bytes);
  void OnGiveUp(const absl::Status& status);

  // The rest are called with the table's mutex held.
  void SendHeartbeats();
  void SendHolder();
  void Send(const PendingJobPtr& job);
  void Defer(const PendingJobPtr& job);
  void SendCancel(const PendingJobPtr& job);
  void OnRefusal(const PendingJobPtr& job, const absl::Status& refusal);
  void OnAnswer(const PendingJobPtr& job, v1::Job answer);
  void OnInputsWanted(const PendingJobPtr& job, const v1::Endpoint& worker);
  // Resubmits a job whose worker is out of reach, with its large buffers going through the store.
  void Relay(const PendingJobPtr& job, const absl::Status& cause);
  // Copies the large inputs to the broker's store, and then sends the request.
  void Stage(const PendingJobPtr& job);
  void Fetch(const PendingJobPtr& job, const std::shared_ptr<const v1::Job>& answer);
  // Ends the job, after telling the broker which outputs of a stored result have been fetched.
  void EndFetched(const PendingJobPtr& job, absl::StatusOr<Result> result);
  void RetryStoreTransfer(const PendingJobPtr& job, const absl::Status& cause);
  // Ends the job with a client-side error, and cancels it so that it does not run on unobserved.
  void Fail(const PendingJobPtr& job, const absl::Status& error);

  BrokerConnection& connection_;
  StoreAccess& store_;
  const std::string holder_ = RandomId();
  const std::shared_ptr<DropBatcher> drops_ = std::make_shared<DropBatcher>(&connection_);
  // Null once the connection has given up. Sending on a closed stream does nothing.
  std::shared_ptr<rpc::Stream> run_;
  bool is_holder_ = false;
  bool resend_scheduled_ = false;
  size_t open_cancels_ = 0;
  // Its mutex also guards the four members above.
  JobTable table_;
  DirectJobs direct_{connection_, store_, table_, [this](const auto& job) { Send(job); }};
  ChainFuser chains_{connection_,
                     table_,
                     {.send = [this](const auto& job) { Send(job); },
                      .cancel = [this](const auto& job) { Cancel(job); }}};
};

}  // namespace encke::client
