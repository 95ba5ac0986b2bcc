#include "client/internal/job_runner.h"

#include "absl/strings/match.h"
#include "base/ids.h"
#include "base/status.h"
#include "base/text.h"
#include "client/internal/job_transfers.h"
#include "client/internal/outputs.h"
#include "client/internal/reply_stream.h"
#include "client/internal/waiting.h"
#include "rpc/status.h"

namespace encke::client {
namespace {

constexpr size_t kMaxMovers = 4;
constexpr int kMaxStoreRetries = 4;
constexpr absl::Duration kStorePause = absl::Milliseconds(500);
// The most that a broker accepts.
constexpr size_t kMaxRelayReasonBytes = 1024;
constexpr absl::Duration kRetryPause = absl::Milliseconds(20);
// The broker tells a suspended holder from a dead one by whether it fell silent before it went.
constexpr absl::Duration kHeartbeatEvery = absl::Seconds(1);
constexpr absl::Duration kReceiptTimeout = absl::Seconds(5);
// How long a client that closes waits for the broker to hear of its cancellations.
constexpr absl::Duration kCancelTimeout = absl::Seconds(2);
// Sources are not counted in max_submitted_bytes, so they wait while the stream is this far behind.
constexpr uint64_t kMaxBacklogForSource = 16 * kMiB;

using Phase = PendingJob::Phase;
using transport::IsPostponed;
using transport::IsUnreachable;
using transport::TransferClient;

bool IsLarge(const v1::Output& output) { return output.array().has_buffer(); }

void SetPhase(PendingJob& task, Phase phase) {
  task.phase = phase;
  for (const auto& [name, buffer] : task.plan.kept)
    buffer.state().producer_unsent = phase != Phase::kSent;
}

void RepeatAtStore(const Engine::PendingJobPtr& task) {
  std::exchange(task->at_store, nullptr)(task);
}

bool TakesUnsettledBuffer(const PreparedRequest& plan) {
  return std::ranges::any_of(plan.pooled_inputs, [](const Buffer& input) {
    const std::optional<absl::Status> outcome = input.state().outcome();
    return !outcome || !outcome->ok();
  });
}

// It names the first job that went wrong, however long the chain since.
absl::Status CauseForDependants(const std::string& id, const absl::Status& error) {
  constexpr absl::string_view kPrefix = "an input was never made: job ";
  if (absl::StartsWith(error.message(), kPrefix)) return error;
  return Annotate(error, kPrefix, id);
}

Result CancelledResult(const std::string& id) {
  Result result;
  result.job.set_id(id);
  result.job.set_state(v1::Job::CANCELLED);
  result.job.mutable_failure()->set_kind(v1::Failure::CANCELLED);
  result.job.mutable_failure()->set_message("cancelled before the broker had it");
  return result;
}

}  // namespace

Engine::Engine(const Options& options, rpc::BrokerList brokers)
    : options_(options),
      movers_(std::in_place, kMaxMovers),
      connection_(std::move(brokers), options.reconnect_timeout,
                  {.on_connected = std::bind_front(&Engine::OnConnected, this),
                   .on_events = std::bind_front(&Engine::OnEvents, this),
                   .on_give_up = std::bind_front(&Engine::OnGivenUp, this)}) {
  dropper_->SetConnection(&connection_);
}

Engine::~Engine() {
  dropper_->SetConnection(nullptr);
  std::unique_lock lock(*mutex_);
  AwaitUntil(changed_, lock, After(kCancelTimeout), [this] {
    return open_cancels_ == 0 && std::ranges::none_of(tasks_, [](const auto& entry) {
             return entry.second->cancelling && !entry.second->ending;
           });
  });
  EndAll(absl::CancelledError("the client was closed before the job ended"));
  stopping_ = true;
  lock.unlock();
  movers_.reset();
}

absl::StatusOr<Engine::PendingJobPtr> Engine::Admit(PreparedRequest plan, absl::Time deadline) {
  if (plan.needs_holder) plan.mutable_submission().set_holder(BecomeHolder());
  auto task = std::make_shared<PendingJob>(std::move(plan), mutex_, *this);
  task->message_bytes = task->plan.message.ByteSizeLong();
  std::unique_lock lock(*mutex_);
  const auto has_room = [this] {
    return tasks_.empty() ||
           (tasks_.size() < options_.max_jobs && submitted_bytes_ < options_.max_submitted_bytes);
  };
  if (!AwaitUntil(room_, lock, deadline, has_room)) {
    return absl::DeadlineExceededError(
        absl::StrCat("there was no room for another job beside this client's ", tasks_.size(),
                     " unfinished ones"));
  }
  task->tag = ++last_tag_;
  tasks_.emplace_hint(tasks_.end(), task->tag, task);
  submitted_bytes_ += task->message_bytes;
  if (run_ == nullptr) connection_.ReconnectIfIdle();
  if (task->plan.submission().staged() && !task->plan.large_inputs.empty()) {
    Stage(task);
  } else {
    Send(task);
  }
  return task;
}

Engine::PendingJobPtr Engine::Refused(const absl::Status& error) {
  PreparedRequest plan;
  plan.message.add_requests();
  auto task = std::make_shared<PendingJob>(std::move(plan), mutex_, *this);
  task->engine = nullptr;
  task->outcome.emplace(error);
  return task;
}

const std::string& Engine::BecomeHolder() {
  const std::lock_guard lock(*mutex_);
  if (!std::exchange(is_holder_, true)) KeepHolding();
  return holder_;
}

void Engine::KeepHolding() {
  SendHolder();
  connection_.RunAfter(kHeartbeatEvery, [this] {
    const std::lock_guard lock(*mutex_);
    KeepHolding();
  });
}

void Engine::SendHolder() {
  v1::RunRequests message;
  message.add_requests()->set_holder(holder_);
  if (run_ != nullptr) run_->SendBatched(message);
}

absl::Status Engine::CheckReaches(const v1::Endpoint& store) const {
  if (!options_.tcp_only || !store.addresses().empty()) return absl::OkStatus();
  return Invalid("this broker serves buffers on no TCP port; leave out --tcp-only");
}

absl::StatusOr<v1::Endpoint> Engine::FindStore() {
  ENCKE_ASSIGN(
      const auto broker,
      Ask<v1::BrokerDescription>(connection_, {BrokerMethod("Describe")}, v1::DescribeRequest()));
  ENCKE_TRY(CheckReaches(broker.store()));
  return broker.store();
}

TransferClient Engine::MakeTransferClient(bool rdma_only) {
  const std::lock_guard lock(*mutex_);
  return {peers_, PeerOptionsFor(rdma_only)};
}

absl::Status Engine::VisitStore(bool rdma_only, const StoreVisit& visit) {
  ENCKE_ASSIGN(v1::Endpoint store, FindStore());
  for (int retries = 0;; ++retries) {
    TransferClient transfers = MakeTransferClient(rdma_only);
    std::unique_lock lock(*mutex_);
    const auto entry = store_visits_.emplace(store.node(), &transfers);
    lock.unlock();
    absl::Status status = visit(transfers, store);
    lock.lock();
    store_visits_.erase(entry);
    const bool replaced = transfers.interrupted() && store_.node() != store.node();
    lock.unlock();
    if (status.ok() || (!replaced && !IsUnreachable(status)) || retries == kMaxStoreRetries) {
      return status;
    }
    const std::string failed = store.node();
    ENCKE_ASSIGN(store, FindStore());
    if (!replaced && store.node() == failed) return status;
  }
}

transport::PeerOptions Engine::PeerOptionsFor(bool rdma_only) const {
  return {.default_host = broker_host_,
          .tcp_only = options_.tcp_only,
          .rdma_only = rdma_only,
          .no_rdma = options_.no_rdma,
          .trusts_fabric = store_.trusted_fabric()};
}

void Engine::Cancel(const PendingJobPtr& task) {
  if (task->ending || task->phase == Phase::kFetching || std::exchange(task->cancelling, true)) {
    return;
  }
  if (task->phase == Phase::kSent || task->ever_sent) SendCancel(task);
  if (task->phase != Phase::kSent) End(task, CancelledResult(task->id));
}

// The task stays until the broker has answered, so that the cancellation survives a lost broker
// and outputs on a worker are released.
void Engine::Abandon(const PendingJobPtr& task) {
  if (task->ending) return;
  task->abandoned = true;
  task->at_store = nullptr;
  task->plan.large_inputs.clear();
  task->plan.outputs.clear();
  task->plan.on_blocked = nullptr;
  SetStep(task, nullptr);
  if (task->has_dependents && task->phase != Phase::kFetching) return;
  const bool follows = task->plan.follows();
  if (!follows && !task->plan.submission().detached()) Cancel(task);
  if (follows || task->phase != Phase::kSent) End(task, CancelledResult(task->id));
}

void Engine::OnConnected(std::shared_ptr<rpc::Stream> run, const v1::BrokerDescription& broker,
                         const std::string& host) {
  const std::lock_guard lock(*mutex_);
  run_ = std::move(run);
  if (broker_host_.empty()) buffer_prefix_ = broker.buffer_prefix();
  const bool moved = std::exchange(store_, broker.store()).node() != broker.store().node();
  broker_host_ = host;
  for (const auto& [node, transfers] : store_visits_) {
    if (node != store_.node()) transfers->Interrupt();
  }
  if (is_holder_) SendHolder();
  for (const auto& [tag, task] : tasks_) {
    if (task->ending) continue;
    if (moved && task->at_store) {
      // The old store may have hung, and would hold the transfer for long.
      task->store_retries = 0;
      RepeatAtStore(task);
    }
    if (task->phase != Phase::kSent) continue;
    task->sent_before |= task->ever_sent;
    task->with_source = false;
    Send(task);
  }
}

void Engine::OnEvents(const std::string& bytes) {
  v1::RunEvents events;
  if (!events.ParseFromString(bytes)) {
    const std::lock_guard lock(*mutex_);
    for (const auto& [tag, task] : std::map(tasks_)) {
      Fail(task, absl::InternalError("cannot read the broker's answer"));
    }
    return;
  }
  const std::lock_guard lock(*mutex_);
  for (v1::RunEvent& event : *events.mutable_events()) {
    const auto found = tasks_.find(event.tag());
    if (found == tasks_.end()) continue;
    const PendingJobPtr task = found->second;
    if (task->ending || task->phase == Phase::kFetching) continue;
    if (event.has_job()) {
      OnJob(task, std::move(*event.mutable_job()));
    } else if (event.has_refusal()) {
      OnRefusal(task, rpc::FromRefusal(event.refusal()));
    } else if (event.has_transfer()) {
      Supply(task, event.transfer().to());
    } else if (event.has_blocked() && task->plan.on_blocked) {
      task->plan.on_blocked(event.blocked());
    }
  }
}

void Engine::OnGivenUp(const absl::Status& status) {
  const std::lock_guard lock(*mutex_);
  run_ = nullptr;
  EndAll(status);
}

void Engine::Send(const PendingJobPtr& task) {
  for (const Buffer& input : task->plan.pooled_inputs) {
    if (input.state().producer_unsent) return Defer(task);
    if (const auto outcome = input.state().outcome(); outcome && !outcome->ok()) {
      // Not at once, since the caller may be going through the tasks.
      task->phase = Phase::kDeferred;
      return connection_.RunAfter(
          {}, IfUnchanged(task, [this, task, cause = *outcome] { End(task, cause); }));
    }
  }
  SetPhase(*task, Phase::kSent);
  if (run_ == nullptr) return;
  task->ever_sent = true;
  task->plan.message.mutable_requests(0)->set_tag(task->tag);
  if (!task->with_source) {
    run_->SendBatched(task->plan.message);
  } else if (run_->backlog_bytes() < kMaxBacklogForSource) {
    v1::RunRequests message = task->plan.message;
    task->plan.AddSources(*message.mutable_requests(0)->mutable_submit());
    run_->SendBatched(message);
  } else {
    // A new stream carries the task anyway.
    return connection_.RunAfter(kRetryPause, IfUnchanged(task, [this, task, run = run_] {
                                  if (run == run_) Send(task);
                                }));
  }
  if (task->cancelling) SendCancel(task);
}

// In the order of their tags, so that a whole chain follows its first job in one pass.
void Engine::Defer(const PendingJobPtr& task) {
  SetPhase(*task, Phase::kDeferred);
  if (std::exchange(resend_due_, true)) return;
  connection_.RunAfter(kRetryPause, [this] {
    const std::lock_guard lock(*mutex_);
    resend_due_ = false;
    for (const auto& [tag, deferred] : tasks_) {
      if (deferred->phase == Phase::kDeferred && !deferred->ending) Send(deferred);
    }
  });
}

void Engine::SendCancel(const PendingJobPtr& task) {
  const auto name = std::make_shared<v1::JobName>();
  name->set_id(task->id);
  // The call may overtake the submission, which is on another stream, so it is repeated until the
  // task has its answer.
  const auto on_close = [this, again = IfUnchanged(task, [this, task] { SendCancel(task); })](
                            const absl::Status& status) {
    if (status.ok() || absl::IsNotFound(status)) connection_.RunAfter(kRetryPause, again);
    const std::lock_guard lock(*mutex_);
    --open_cancels_;
    changed_.notify_all();
  };
  ++open_cancels_;
  connection_.Start({.method = BrokerMethod("Cancel"), .request = name, .on_close = on_close});
}

void Engine::OnRefusal(const PendingJobPtr& task, const absl::Status& refusal) {
  if (refusal.ok()) return End(task, absl::InternalError("the broker refused without a reason"));
  if (absl::IsNotFound(refusal) && !task->plan.follows() && !task->with_source) {
    task->with_source = true;
    if (task->phase == Phase::kSent) Send(task);
  } else if (absl::IsDataLoss(refusal) && task->plan.submission().staged() &&
             !task->plan.large_inputs.empty() && ++task->store_retries <= kMaxStoreRetries) {
    Stage(task);
  } else if (absl::IsFailedPrecondition(refusal) && TakesUnsettledBuffer(task->plan)) {
    // The job that makes it may have been refused too, for want of its source.
    Defer(task);
  } else if (task->sent_before) {
    Fail(task, refusal);
  } else {
    End(task, refusal);
  }
}

void Engine::OnJob(const PendingJobPtr& task, v1::Job job) {
  task->plan.ResolveKeptBuffers(job, dropper_);
  if (task->plan.submission().detached()) {
    job.clear_outputs();
    // The job goes on after its task, and an earlier cancellation may have overtaken it.
    if (task->cancelling) SendCancel(task);
  }
  task->phase = Phase::kFetching;
  // A running step may still be reading memory that an output goes to.
  if (task->transfers != nullptr || WritingOutputsBlocks(job, task->plan.outputs)) {
    return Fetch(task, std::make_shared<const v1::Job>(std::move(job)));
  }
  EndDelivered(task, WriteOutputs(std::move(job), {.outputs = task->plan.outputs}));
}

void Engine::Supply(const PendingJobPtr& task, const v1::Endpoint& worker) {
  if (task->plan.submission().staged() || task->plan.large_inputs.empty()) return;
  Step step = [this, task, worker, inputs = task->plan.large_inputs](TransferClient& transfers) {
    const absl::Status status = transfers.WithPeer(
        worker, [&](transport::Peer& peer) { return PutToWorker(peer, inputs); });
    return [this, task, status] {
      if (status.ok()) return;
      if (IsUnreachable(status)) return Relay(task, Annotate(status, "cannot send to the worker"));
      Fail(task, status);
    };
  };
  // A worker that asked early asks again when the job is its own, and what is on its way counts.
  if (std::exchange(task->supplied_node, worker.node()) == worker.node() &&
      task->transfers != nullptr) {
    task->next_step = std::move(step);
  } else {
    SetStep(task, std::move(step));
  }
}

void Engine::Relay(const PendingJobPtr& task, const absl::Status& cause) {
  if (task->cancelling && task->phase == Phase::kSent) return;
  task->sent_before = true;
  task->plan.mutable_submission().set_staged(true);
  task->plan.mutable_submission().set_relay_reason(
      ValidUtf8(cause.message().substr(0, kMaxRelayReasonBytes)));
  // Whatever the broker still says of the direct submission no longer counts.
  tasks_.erase(task->tag);
  task->tag = ++last_tag_;
  tasks_.emplace(task->tag, task);
  if (task->plan.large_inputs.empty()) return Send(task);
  Stage(task);
}

void Engine::Stage(const PendingJobPtr& task) {
  SetPhase(*task, Phase::kStaging);
  task->at_store = std::bind_front(&Engine::Stage, this);
  SetStep(task, [this, task, store = store_,
                 inputs = task->plan.large_inputs](TransferClient& transfers) mutable {
    const absl::Status status = Annotate(
        transfers.WithPeer(store, [&](transport::Peer& to) { return PutToStore(to, inputs); }),
        "cannot send to the broker's store");
    return [this, task, status, inputs] {
      task->plan.large_inputs = inputs;
      if (!status.ok()) return RetryAtStore(task, status);
      task->at_store = nullptr;
      for (const LargeInput& input : inputs) {
        v1::Array& array =
            *task->plan.mutable_submission().mutable_arguments(input.argument)->mutable_array();
        array.set_buffer(input.buffer);
        array.set_checksum(input.checksum);
      }
      Send(task);
    };
  });
}

void Engine::Fetch(const PendingJobPtr& task, const std::shared_ptr<const v1::Job>& job) {
  const PreparedRequest& plan = task->plan;
  const bool direct = !plan.follows() && !plan.submission().staged();
  OutputOptions delivery{.outputs = plan.outputs,
                         .all_outputs = !plan.follows() && !task->abandoned};
  const v1::Endpoint from = job->has_outputs_at() ? job->outputs_at() : store_;
  task->at_store = nullptr;
  if (!job->has_outputs_at() &&
      std::any_of(job->outputs().begin(), job->outputs().end(), IsLarge)) {
    task->at_store = [this, job](const PendingJobPtr& again) { Fetch(again, job); };
  }
  SetStep(task, [this, task, job, direct, delivery, from](TransferClient& transfers) mutable {
    bool reached = false;
    bool lost = false;
    delivery.interrupted = [&] { return transfers.interrupted(); };
    delivery.fetch = [&](const v1::Array& array, const transport::Sink& sink) {
      absl::Status status = transfers.WithPeer(from, [&](transport::Peer& peer) {
        reached = true;
        return peer.Get(array.buffer(), sink, array.checksum());
      });
      lost = IsUnreachable(status) || absl::IsNotFound(status) || IsPostponed(status);
      return status;
    };
    absl::StatusOr<Result> result = WriteOutputs(*job, delivery);
    if (direct && !lost && job->has_outputs_at()) ReleaseOutputs(transfers, *job);
    return [this, task, job, direct, reached, lost, result = std::move(result)]() mutable {
      if (lost && !job->has_outputs_at()) {
        RetryAtStore(task, result.status());
      } else if (!lost || !direct) {
        EndDelivered(task, std::move(result));
      } else if (reached && task->plan.OverwritesInput()) {
        End(task, absl::DataLossError(absl::StrCat(
                      result.status().message(),
                      "; the job cannot run again, since an output was going over its input")));
      } else {
        Relay(task, Annotate(result.status(), "cannot fetch from the worker"));
      }
    };
  });
}

void Engine::EndDelivered(const PendingJobPtr& task, absl::StatusOr<Result> result) {
  const std::optional<v1::Receipts> receipts =
      result.ok() && !task->abandoned ? task->plan.ReceiptsFor(result->job) : std::nullopt;
  if (!receipts) return End(task, std::move(result));
  // If the broker does not hear of it, the result only stays longer.
  task->delivered = *std::move(result);
  const auto end = IfUnchanged(task, [this, task] { End(task, *task->delivered); });
  connection_.Start({.method = BrokerMethod("MarkFetched"),
                     .request = std::make_shared<v1::Receipts>(*receipts),
                     .timeout = kReceiptTimeout,
                     .idempotent = false,
                     .on_close = [end](const absl::Status&) { end(); }});
}

// A broker that has started again serves its store at another endpoint.
void Engine::RetryAtStore(const PendingJobPtr& task, const absl::Status& cause) {
  if (const absl::Status way = CheckReaches(store_); !way.ok()) return Fail(task, way);
  if ((!IsUnreachable(cause) && !IsPostponed(cause)) || ++task->store_retries > kMaxStoreRetries) {
    const bool refused = IsPostponed(cause) && task->phase == Phase::kStaging;
    return Fail(task, refused ? absl::ResourceExhaustedError(cause.message()) : cause);
  }
  const auto description = std::make_shared<v1::BrokerDescription>();
  const auto resume = IfUnchanged(task, [this, task, description, steps = task->steps_ended] {
    // A new connection has begun it again already.
    if (!task->at_store || task->steps_ended != steps || task->transfers || task->next_step) return;
    if (description->has_store()) store_ = description->store();
    RepeatAtStore(task);
  });
  const absl::Duration pause = IsPostponed(cause) ? kStorePause : absl::ZeroDuration();
  connection_.Start({
      .method = BrokerMethod("Describe"),
      .request = std::make_shared<v1::DescribeRequest>(),
      .on_message =
          [description](const std::string& bytes) { description->ParseFromString(bytes); },
      .on_close = [this, pause,
                   resume](const absl::Status&) { connection_.RunAfter(pause, resume); },
  });
}

void Engine::SetStep(const PendingJobPtr& task, Step step) {
  const bool queued = task->next_step != nullptr;
  task->next_step = std::move(step);
  if (task->transfers != nullptr) return task->transfers->Interrupt();
  if (queued || task->next_step == nullptr) return;
  QueueStep(task);
}

void Engine::QueueStep(const PendingJobPtr& task) {
  if (!stopping_) movers_->Add([this, task] { RunStep(task); });
}

void Engine::RunStep(const PendingJobPtr& task) {
  std::unique_lock lock(*mutex_);
  if (stopping_ || task->next_step == nullptr || task->transfers != nullptr) return;

  TransferClient transfers(peers_, PeerOptionsFor(/*rdma_only=*/false));
  task->transfers = &transfers;
  const Step step = std::exchange(task->next_step, nullptr);
  lock.unlock();
  const std::function<void()> consequence = step(transfers);
  lock.lock();
  task->transfers = nullptr;
  ++task->steps_ended;
  task->step_ended.notify_all();

  if (task->ending) {
    Publish(*task);
  } else if (task->next_step != nullptr) {
    QueueStep(task);
  } else if (!transfers.interrupted()) {
    consequence();
  }
}

void Engine::End(const PendingJobPtr& task, absl::StatusOr<Result> outcome) {
  if (task->ending) return;
  if (task->delivered) outcome = *std::exchange(task->delivered, std::nullopt);
  for (const auto& [name, buffer] : task->plan.kept) {
    buffer.state().Fail(outcome.ok() ? absl::CancelledError("job " + task->id + " was cancelled")
                                     : CauseForDependants(task->id, outcome.status()));
  }
  task->ending = std::move(outcome);
  task->step_ended.notify_all();
  SetStep(task, nullptr);
  if (task->transfers == nullptr) Publish(*task);
}

void Engine::Fail(const PendingJobPtr& task, const absl::Status& error) {
  // An id that the caller chose may be another job's, and lets the caller submit this one again.
  if (!task->ending && task->ever_sent && task->phase != Phase::kFetching &&
      !task->plan.follows() && !task->has_caller_id) {
    SendCancel(task);
  }
  End(task, error);
}

void Engine::EndAll(const absl::Status& status) {
  for (const auto& entry : std::map(tasks_)) End(entry.second, status);
}

void Engine::Publish(PendingJob& task) {
  tasks_.erase(task.tag);
  submitted_bytes_ -= task.message_bytes;
  task.engine = nullptr;
  {
    const std::lock_guard lock(task.outcome_mutex);
    task.outcome = std::move(*task.ending);
  }
  task.outcome_set.notify_all();
  room_.notify_all();
  changed_.notify_all();
  // The Job may be kept for long, and needs none of the inputs.
  const PreparedRequest spent = std::move(task.plan);
}

std::function<void()> Engine::IfUnchanged(const PendingJobPtr& task, std::function<void()> action) {
  return [this, task, phase = task->phase, tag = task->tag, action = std::move(action)] {
    const std::lock_guard lock(*mutex_);
    if (!task->ending && task->phase == phase && task->tag == tag) action();
  };
}

}  // namespace encke::client
