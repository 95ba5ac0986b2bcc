// Takes each of a client's jobs from its request to its outputs. Private to this folder.
//
// A job with no large buffer touches two threads: the caller's writes its request to the stream,
// and the link's reads the answer and wakes the caller. Mover threads do whatever blocks.
#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/ids.h"
#include "base/thread_pool.h"
#include "client/client.h"
#include "client/internal/broker_connection.h"
#include "client/internal/pending_job.h"

namespace encke::client {

class Engine {
 public:
  using PendingJobPtr = std::shared_ptr<PendingJob>;

  Engine(const Options& options, rpc::BrokerList brokers);
  ~Engine();

  BrokerConnection& link() { return connection_; }
  // How the names of this user's buffers start. It is set by the first connection, for good.
  const std::string& buffer_prefix() const { return buffer_prefix_; }

  // Waits for room until the deadline.
  absl::StatusOr<PendingJobPtr> Admit(PreparedRequest plan, absl::Time deadline);
  // A task that has ended with `error`.
  PendingJobPtr Refused(const absl::Status& error);

  // The name under which buffers last as long as this client does.
  const std::string& BecomeHolder();
  const std::shared_ptr<DropBatcher>& dropper() const { return dropper_; }
  // Asks where the broker's store is now. An error if this client's options rule out every way
  // there.
  absl::StatusOr<v1::Endpoint> FindStore();
  transport::TransferClient MakeTransferClient(bool rdma_only);
  // Calls `visit` with the broker's store. If another broker takes over meanwhile, it interrupts
  // the courier and starts again with that one's store, since the first may have hung.
  using StoreVisit =
      std::function<absl::Status(transport::TransferClient&, const v1::Endpoint& store)>;
  absl::Status VisitStore(bool rdma_only, const StoreVisit& visit);

  // These need the task's `engine_mutex` held.
  void Cancel(const PendingJobPtr& task);
  void Abandon(const PendingJobPtr& task);

 private:
  absl::Status CheckReaches(const v1::Endpoint& store) const;

  // The link's callbacks.
  void OnConnected(std::shared_ptr<rpc::Stream> run, const v1::BrokerDescription& broker,
                   const std::string& host);
  void OnEvents(const std::string& bytes);
  void OnGivenUp(const absl::Status& status);
  void RunStep(const PendingJobPtr& task);

  // The rest need the mutex held.
  transport::PeerOptions PeerOptionsFor(bool rdma_only) const;
  void Send(const PendingJobPtr& task);
  void Defer(const PendingJobPtr& task);
  void SendHolder();
  void KeepHolding();
  void SendCancel(const PendingJobPtr& task);
  void OnRefusal(const PendingJobPtr& task, const absl::Status& refusal);
  void OnJob(const PendingJobPtr& task, v1::Job job);
  void Supply(const PendingJobPtr& task, const v1::Endpoint& worker);
  void Relay(const PendingJobPtr& task, const absl::Status& cause);
  void Stage(const PendingJobPtr& task);
  void Fetch(const PendingJobPtr& task, const std::shared_ptr<const v1::Job>& job);
  // Ends the task, after telling the broker which outputs of a stored result have been fetched.
  void EndDelivered(const PendingJobPtr& task, absl::StatusOr<Result> result);
  void RetryAtStore(const PendingJobPtr& task, const absl::Status& cause);
  // Interrupts the step that is running, and replaces the one that waits. `step` may be null.
  void SetStep(const PendingJobPtr& task, Step step);
  void QueueStep(const PendingJobPtr& task);
  void End(const PendingJobPtr& task, absl::StatusOr<Result> outcome);
  // Ends the task with an error of this client's, and cancels the job that would go on unseen.
  void Fail(const PendingJobPtr& task, const absl::Status& error);
  void EndAll(const absl::Status& status);
  void Publish(PendingJob& task);
  // Wraps `action` to run under the mutex, unless the task has ended or left its phase or tag.
  std::function<void()> IfUnchanged(const PendingJobPtr& task, std::function<void()> action);

  const Options options_;
  const std::shared_ptr<std::mutex> mutex_ = std::make_shared<std::mutex>();
  // Null once the link has given up. Sending on one that has closed does nothing.
  std::shared_ptr<rpc::Stream> run_;
  v1::Endpoint store_;
  // By the node that each is visiting.
  std::multimap<std::string, transport::TransferClient*> store_visits_;
  std::string broker_host_;
  std::string buffer_prefix_;
  // Unfinished tasks by their tags, which is the order in which they are sent again.
  std::map<uint64_t, PendingJobPtr> tasks_;
  uint64_t last_tag_ = 0;
  uint64_t submitted_bytes_ = 0;
  std::condition_variable room_;
  bool resend_due_ = false;
  size_t open_cancels_ = 0;
  // A cancellation has been answered, or a task has ended.
  std::condition_variable changed_;

  const std::string holder_ = RandomId();
  bool is_holder_ = false;
  const std::shared_ptr<DropBatcher> dropper_ = std::make_shared<DropBatcher>();

  transport::PeerCache peers_;
  std::optional<ThreadPool> movers_;
  bool stopping_ = false;

  // Last, so that its thread ends first.
  BrokerConnection connection_;
};

}  // namespace encke::client
