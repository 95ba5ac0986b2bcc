#include "client/internal/job_runner.h"

#include "base/text.h"
#include "client/internal/failure_kind.h"
#include "client/internal/job_transfers.h"
#include "client/internal/waiting.h"
#include "rpc/status.h"

namespace encke::client {
namespace {

constexpr int kMaxStoreRetries = 4;
constexpr absl::Duration kStorePause = absl::Milliseconds(500);
// The most that a broker accepts.
constexpr size_t kMaxRelayReasonBytes = 1024;
constexpr absl::Duration kRetryPause = absl::Milliseconds(20);
// The broker takes a holder for suspended, not dead, if its heartbeats stop before its stream ends.
constexpr absl::Duration kHeartbeatInterval = absl::Seconds(1);
constexpr absl::Duration kReceiptTimeout = absl::Seconds(5);
// How long Close waits for the broker to answer outstanding cancellations.
constexpr absl::Duration kCancelTimeout = absl::Seconds(2);
// Sources are not counted in max_submitted_bytes, so they wait while the stream is this far behind.
constexpr uint64_t kMaxBacklogForSource = 16 * kMiB;

using Phase = PendingJob::Phase;
using transport::IsPostponed;
using transport::IsUnreachable;
using transport::TransferClient;

void RestartStoreTransfer(const PendingJobPtr& job) {
  std::exchange(job->restart_store_transfer, nullptr)(job);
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

BrokerConnection::Observer JobRunner::observer() {
  return {.on_connected = std::bind_front(&JobRunner::OnConnected, this),
          .on_events = std::bind_front(&JobRunner::OnEvents, this),
          .on_give_up = std::bind_front(&JobRunner::OnGiveUp, this)};
}

void JobRunner::Close() {
  drops_->Disconnect();
  std::unique_lock lock(*table_.mutex());
  const auto cancelling = [](const auto& at) {
    return at.second->cancelling && !at.second->ending;
  };
  AwaitUntil(table_.changed(), lock, After(kCancelTimeout),
             [&] { return open_cancels_ == 0 && std::ranges::none_of(table_.jobs(), cancelling); });
  table_.EndAll(absl::CancelledError("the client was closed before the job ended"));
  direct_.Close(lock);
  chains_.Close(lock);
  table_.Close(std::move(lock));
}

void JobRunner::InformBroker() {
  std::unique_lock lock(*table_.mutex());
  direct_.Settle(lock);
  chains_.Settle(lock);
}

void JobRunner::InformBrokerOf(const Buffer& buffer) {
  if (!buffer.state().NamesProduct()) return;
  std::unique_lock lock(*table_.mutex());
  chains_.Settle(lock);
}

absl::StatusOr<PendingJobPtr> JobRunner::Submit(PreparedRequest request, absl::Time deadline) {
  if (request.needs_holder) request.mutable_submission().set_holder(BecomeHolder());
  for (const Buffer& input : request.pooled_inputs) InformBrokerOf(input);
  auto job = std::make_shared<PendingJob>(std::move(request), table_.mutex(), this);
  job->message_bytes = job->request.message.ByteSizeLong();
  for (const LargeInput& input : job->request.large_inputs)
    job->input_bytes += input.array.size_bytes();
  std::optional<DirectJob> direct = DirectJob::Of(job->request);
  std::unique_lock lock(*table_.mutex());
  if (direct) direct_.AwaitRoom(lock);
  ENCKE_TRY(table_.Add(job, lock, deadline));
  if (run_ == nullptr) connection_.ReconnectIfIdle();
  if (direct && direct_.TrySubmit(job, *std::move(direct))) return job;
  if (job->request.stages_inputs()) {
    Stage(job);
  } else if (!chains_.TryHold(job)) {
    Send(job);
  }
  return job;
}

PendingJobPtr JobRunner::MakeFailedJob(const absl::Status& error) {
  PreparedRequest empty;
  empty.message.add_requests();
  auto job = std::make_shared<PendingJob>(std::move(empty), table_.mutex(), nullptr);
  job->outcome.emplace(error);
  return job;
}

const std::string& JobRunner::BecomeHolder() {
  const std::lock_guard lock(*table_.mutex());
  if (!std::exchange(is_holder_, true)) SendHeartbeats();
  return holder_;
}

void JobRunner::SendHeartbeats() {
  SendHolder();
  connection_.RunAfter(kHeartbeatInterval, [this] {
    const std::lock_guard lock(*table_.mutex());
    SendHeartbeats();
  });
}

void JobRunner::SendHolder() {
  v1::RunRequests message;
  message.add_requests()->set_holder(holder_);
  if (run_ != nullptr) run_->SendBatched(message);
}

void JobRunner::Cancel(const PendingJobPtr& job) {
  if (!job->ending && job->phase == Phase::kHeld) chains_.Release(*job);
  if (job->ending || job->phase == Phase::kFetching || std::exchange(job->cancelling, true)) return;
  if (job->phase == Phase::kSent || job->ever_sent) SendCancel(job);
  if (job->phase != Phase::kSent) table_.End(job, CancelledResult(job->id));
}

// A job that was sent stays in the table until the broker has answered, so that the cancellation
// survives a lost broker and the outputs on a worker are released.
void JobRunner::Abandon(const PendingJobPtr& job) {
  if (job->ending) return;
  job->abandoned = true;
  job->restart_store_transfer = nullptr;
  job->request.large_inputs.clear();
  job->request.outputs.clear();
  job->request.on_blocked = nullptr;
  table_.SetTransfer(job, nullptr);
  if (job->has_dependents && job->phase != Phase::kFetching) return;
  const bool follows = job->request.follows();
  if (!follows && !job->request.submission().detached()) Cancel(job);
  if (follows || job->phase != Phase::kSent) table_.End(job, CancelledResult(job->id));
}

void JobRunner::OnConnected(std::shared_ptr<rpc::Stream> run, const v1::BrokerDescription& broker,
                            const rpc::Address& reached) {
  const std::lock_guard lock(*table_.mutex());
  run_ = std::move(run);
  const bool store_moved = store_.OnConnected(broker, reached);
  if (is_holder_) SendHolder();
  for (const auto& [tag, job] : table_.jobs()) {
    if (job->ending) continue;
    if (store_moved && job->restart_store_transfer) {
      // The old store may have hung, and would then stall the transfer for a long time.
      job->store_retries = 0;
      RestartStoreTransfer(job);
    }
    if (job->phase != Phase::kSent) continue;
    job->sent_before |= job->ever_sent;
    job->with_source = false;
    Send(job);
  }
}

void JobRunner::OnEvents(const std::string& bytes) {
  v1::RunEvents events;
  const bool parsed = events.ParseFromString(bytes);
  const std::lock_guard lock(*table_.mutex());
  if (!parsed) {
    for (const auto& [tag, job] : std::map(table_.jobs())) {
      Fail(job, absl::InternalError("cannot read the broker's answer"));
    }
    return;
  }
  for (v1::RunEvent& event : *events.mutable_events()) {
    const auto found = table_.jobs().find(event.tag());
    if (found == table_.jobs().end()) continue;
    const PendingJobPtr job = found->second;
    if (job->ending || job->phase == Phase::kFetching) continue;
    if (event.has_job()) {
      OnAnswer(job, std::move(*event.mutable_job()));
    } else if (event.has_refusal()) {
      OnRefusal(job, rpc::FromRefusal(event.refusal()));
    } else if (event.has_transfer()) {
      OnInputsWanted(job, event.transfer().to());
    } else if (event.has_blocked() && job->request.on_blocked) {
      job->request.on_blocked(event.blocked());
    }
  }
}

void JobRunner::OnGiveUp(const absl::Status& status) {
  const std::lock_guard lock(*table_.mutex());
  run_ = nullptr;
  table_.EndAll(status);
}

void JobRunner::Send(const PendingJobPtr& job) {
  for (const Buffer& input : job->request.pooled_inputs) {
    if (input.state().producer_unsent) return Defer(job);
    if (const auto made = input.state().outcome(); made && !made->ok()) {
      // The job cannot end at once, since the caller may be iterating over the table. Its buffers
      // fail now, so that the same pass reaches all its dependents.
      job->phase = Phase::kDeferred;
      job->FailKeptBuffers(*made);
      const auto end = [this, job, cause = *made] { table_.End(job, cause); };
      return connection_.RunAfter({}, table_.IfUnchanged(job, end));
    }
  }
  job->SetPhase(Phase::kSent);
  if (run_ == nullptr) return;
  job->ever_sent = true;
  job->request.message.mutable_requests(0)->set_tag(job->tag);
  if (!job->with_source) {
    run_->SendBatched(job->request.message);
  } else if (run_->backlog_bytes() < kMaxBacklogForSource) {
    v1::RunRequests message = job->request.message;
    job->request.AddSources(*message.mutable_requests(0)->mutable_submit());
    run_->SendBatched(message);
  } else {
    // If the stream has been replaced by then, OnConnected has sent the job already.
    return connection_.RunAfter(kRetryPause, table_.IfUnchanged(job, [this, job, run = run_] {
      if (run == run_) Send(job);
    }));
  }
  if (job->cancelling) SendCancel(job);
}

// Deferred jobs are retried in tag order, so a whole chain follows its first job in one pass.
void JobRunner::Defer(const PendingJobPtr& job) {
  job->SetPhase(Phase::kDeferred);
  if (std::exchange(resend_scheduled_, true)) return;
  connection_.RunAfter(kRetryPause, [this] {
    const std::lock_guard lock(*table_.mutex());
    resend_scheduled_ = false;
    for (const auto& [tag, deferred] : table_.jobs()) {
      if (deferred->phase == Phase::kDeferred && !deferred->ending) Send(deferred);
    }
  });
}

// Cancel may overtake the submission, which is on another stream, so it is repeated until the Run
// stream has answered for the job.
void JobRunner::SendCancel(const PendingJobPtr& job) {
  const auto name = std::make_shared<v1::JobName>();
  name->set_id(job->id);
  const auto again = table_.IfUnchanged(job, [this, job] { SendCancel(job); });
  const auto on_close = [this, again](const absl::Status& status) {
    if (status.ok() || absl::IsNotFound(status)) connection_.RunAfter(kRetryPause, again);
    const std::lock_guard lock(*table_.mutex());
    --open_cancels_;
    table_.changed().notify_all();
  };
  ++open_cancels_;
  connection_.Start({.method = "Cancel", .request = name, .on_close = on_close});
}

void JobRunner::OnRefusal(const PendingJobPtr& job, const absl::Status& refusal) {
  if (refusal.ok()) {
    table_.End(job, absl::InternalError("the broker refused without a reason"));
  } else if (absl::IsNotFound(refusal) && !job->request.follows() && !job->with_source) {
    job->with_source = true;
    if (job->phase == Phase::kSent) Send(job);
  } else if (absl::IsDataLoss(refusal) && job->request.stages_inputs() &&
             ++job->store_retries <= kMaxStoreRetries) {
    Stage(job);
  } else if (absl::IsFailedPrecondition(refusal) && job->request.HasUnconfirmedInput()) {
    // The input's producer may have been refused too, because the broker lacked its source.
    Defer(job);
  } else if (job->sent_before) {
    Fail(job, refusal);
  } else {
    table_.End(job, refusal);
  }
}

void JobRunner::OnAnswer(const PendingJobPtr& job, v1::Job answer) {
  job->request.ResolveKeptBuffers(answer, drops_);
  direct_.Learn(*job, answer);
  if (job->request.submission().detached()) {
    answer.clear_outputs();
    // A detached job runs on after this answer, and an earlier Cancel may have overtaken it.
    if (job->cancelling) SendCancel(job);
  }
  job->phase = Phase::kFetching;
  // A running transfer may still be reading memory that an output goes to.
  if (job->running_transfer != nullptr || WritingOutputsBlocks(answer, job->request.outputs)) {
    return Fetch(job, std::make_shared<const v1::Job>(std::move(answer)));
  }
  EndFetched(job, WriteOutputs(std::move(answer), {.outputs = job->request.outputs}));
}

void JobRunner::OnInputsWanted(const PendingJobPtr& job, const v1::Endpoint& worker) {
  if (job->request.submission().staged() || job->request.large_inputs.empty()) return;
  Transfer send = [this, job, worker, inputs = job->request.large_inputs](TransferClient& client) {
    return [this, job, status = SendInputsToWorker(client, worker, inputs)] {
      if (IsUnreachable(status)) return Relay(job, Annotate(status, "cannot send to the worker"));
      if (!status.ok()) Fail(job, WithFailureKind(status, v1::Failure::TRANSFER));
    };
  };
  // A worker that prefetches asks again once it is assigned the job. Do not interrupt its transfer.
  const bool same_worker = std::exchange(job->input_node, worker.node()) == worker.node();
  if (same_worker && job->running_transfer != nullptr) {
    job->next_transfer = std::move(send);
  } else {
    table_.SetTransfer(job, std::move(send));
  }
}

void JobRunner::Relay(const PendingJobPtr& job, const absl::Status& cause) {
  if (job->cancelling && job->phase == Phase::kSent) return;
  job->sent_before = true;
  v1::Submission& submission = job->request.mutable_submission();
  submission.set_staged(true);
  submission.set_relay_reason(ValidUtf8(cause.message().substr(0, kMaxRelayReasonBytes)));
  table_.Retag(job);
  if (job->request.large_inputs.empty()) return Send(job);
  Stage(job);
}

void JobRunner::Stage(const PendingJobPtr& job) {
  job->SetPhase(Phase::kStaging);
  job->restart_store_transfer = std::bind_front(&JobRunner::Stage, this);
  table_.SetTransfer(job, [this, job, store = store_.endpoint(),
                           inputs = job->request.large_inputs](TransferClient& client) mutable {
    const absl::Status status = SendInputsToStore(client, store, inputs);
    return [this, job, status, inputs] {
      job->request.large_inputs = inputs;
      if (!status.ok()) return RetryStoreTransfer(job, status);
      job->restart_store_transfer = nullptr;
      job->request.UseStagedInputs();
      Send(job);
    };
  });
}

void JobRunner::Fetch(const PendingJobPtr& job, const std::shared_ptr<const v1::Job>& answer) {
  const PreparedRequest& request = job->request;
  const bool direct = !request.follows() && !request.submission().staged();
  const OutputOptions options{
      .outputs = request.outputs,
      .all_outputs = (!request.follows() || request.peeks) && !job->abandoned};
  const v1::Endpoint from = answer->has_outputs_at() ? answer->outputs_at() : store_.endpoint();
  job->restart_store_transfer = nullptr;
  if (!answer->has_outputs_at() && HasLargeOutput(*answer)) {
    job->restart_store_transfer = [this, answer](const auto& again) { Fetch(again, answer); };
  }
  table_.SetTransfer(job, [this, job, answer, direct, options, from](TransferClient& client) {
    FetchedOutputs fetched = FetchOutputs(client, from, *answer, options);
    if (direct && !fetched.lost && answer->has_outputs_at()) ReleaseOutputs(client, *answer);
    return [this, job, answer, direct, fetched = std::move(fetched)]() mutable {
      if (fetched.lost && !answer->has_outputs_at()) {
        RetryStoreTransfer(job, fetched.result.status());
      } else if (!fetched.lost || !direct) {
        EndFetched(job, std::move(fetched.result));
      } else if (fetched.started && job->request.OverwritesInput()) {
        table_.End(job,
                   absl::DataLossError(absl::StrCat(
                       fetched.result.status().message(),
                       "; the job cannot run again, since an output was going over its input")));
      } else {
        Relay(job, Annotate(fetched.result.status(), "cannot fetch from the worker"));
      }
    };
  });
}

void JobRunner::EndFetched(const PendingJobPtr& job, absl::StatusOr<Result> result) {
  const std::optional<v1::Receipts> receipts =
      result.ok() && !job->abandoned ? job->request.ReceiptsFor(result->job) : std::nullopt;
  if (!receipts) return table_.End(job, std::move(result));
  // If MarkFetched fails, the broker merely keeps the result for longer.
  job->fetched_result = *std::move(result);
  const auto end = table_.IfUnchanged(job, [this, job] { table_.End(job, *job->fetched_result); });
  connection_.Start({.method = "MarkFetched",
                     .request = std::make_shared<v1::Receipts>(*receipts),
                     .timeout = kReceiptTimeout,
                     .idempotent = false,
                     .on_close = [end](const absl::Status&) { end(); }});
}

// Asks where the store is first, since a restarted broker serves it at another endpoint.
void JobRunner::RetryStoreTransfer(const PendingJobPtr& job, const absl::Status& cause) {
  const absl::Status reachable = store_.CheckReachable(store_.endpoint());
  if (!reachable.ok()) return Fail(job, WithFailureKind(reachable, v1::Failure::TRANSFER));
  if ((!IsUnreachable(cause) && !IsPostponed(cause)) || ++job->store_retries > kMaxStoreRetries) {
    const bool refused = IsPostponed(cause) && job->phase == Phase::kStaging;
    return Fail(job, refused ? absl::ResourceExhaustedError(cause.message())
                             : WithFailureKind(cause, v1::Failure::TRANSFER));
  }
  const auto broker = std::make_shared<v1::BrokerDescription>();
  const auto resume = table_.IfUnchanged(job, [this, job, broker, ended = job->transfers_ended] {
    // OnConnected may have restarted the transfer meanwhile.
    if (job->transfers_ended != ended || job->running_transfer || job->next_transfer) return;
    if (!job->restart_store_transfer) return;
    if (broker->has_store()) store_.set_endpoint(broker->store());
    RestartStoreTransfer(job);
  });
  const absl::Duration pause = IsPostponed(cause) ? kStorePause : absl::ZeroDuration();
  connection_.Start(
      {.method = "Describe",
       .request = std::make_shared<v1::DescribeRequest>(),
       .on_message = [broker](const std::string& bytes) { broker->ParseFromString(bytes); },
       .on_close = [this, pause, resume](const auto&) { connection_.RunAfter(pause, resume); }});
}

void JobRunner::Fail(const PendingJobPtr& job, const absl::Status& error) {
  // An id that the caller chose is not cancelled: it may be another job's, and the caller can
  // submit it again.
  if (!job->ending && job->ever_sent && job->phase != Phase::kFetching && !job->request.follows() &&
      !job->has_caller_id) {
    SendCancel(job);
  }
  table_.End(job, error);
}

}  // namespace encke::client
