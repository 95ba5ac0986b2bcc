#include "tuplespace/journal.h"

#include <algorithm>
#include <chrono>
#include <iterator>

#include "base/clock.h"
#include "base/log.h"
#include "base/status.h"

namespace encke::tuplespace {
namespace {

constexpr std::chrono::seconds kFlushTimeout(60);
constexpr absl::Duration kFailureTimeout = absl::Seconds(5);

}  // namespace

Journal::Journal(Space& space, Committer& store, rpc::Loop& loop,
                 std::function<void(const absl::Status&)> on_fatal)
    : space_(space),
      store_(store),
      on_fatal_(std::move(on_fatal)),
      last_durable_id_(space.dirty() ? 0 : space.last_id()),
      background_(loop) {}

void Journal::WhenDurable(std::function<void()> callback, GiveUp give_up) {
  if (state_ != State::kDead)
    after_next_batch_.push_back({std::move(callback), std::move(give_up)});
}

void Journal::RunAll(const Callbacks& callbacks) {
  for (const Callback& callback : callbacks) callback.on_durable();
}

void Journal::GiveUpWaiting() {
  const absl::Status why = absl::UnknownError(absl::StrCat(
      failure_.message(), ". This request is not acknowledged, but may take effect later"));
  for (Callbacks* callbacks : {&after_this_batch_, &after_next_batch_}) {
    for (Callback& callback : std::exchange(*callbacks, {})) {
      callback.give_up ? callback.give_up(why) : callbacks->push_back(std::move(callback));
    }
  }
}

absl::Time Journal::Pump(absl::Time now) {
  if (state_ == State::kDead) return absl::InfiniteFuture();
  if (!space_.dirty()) {
    std::move(after_next_batch_.begin(), after_next_batch_.end(),
              std::back_inserter(after_this_batch_));
    after_next_batch_.clear();
  }
  if (state_ == State::kCommitting) return absl::InfiniteFuture();

  if (state_ == State::kIdle && !space_.dirty()) {
    due_.reset();
    if (after_this_batch_.empty()) return absl::InfiniteFuture();
    RunAll(std::exchange(after_this_batch_, {}));
    // What the callbacks changed needs a turn of its own.
    return now;
  }

  const bool retry = state_ == State::kFailed;
  const absl::Time due = due_.value_or(now + (retry ? backoff_.current() : kLazyDelay));
  due_ = due;
  if (now < due && (retry || after_next_batch_.empty())) return due;
  if (!retry) BeginBatch();
  StartCommit();
  return absl::InfiniteFuture();
}

absl::Status Journal::health() const {
  if (!failure_.ok()) return failure_;
  const uint64_t backlog_bytes = batch_bytes_ + space_.dirty_bytes();
  if (backlog_bytes <= kMaxBacklogBytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("the broker's disk is ",
                                                   FormatBytes(backlog_bytes),
                                                   " behind; try again when it has caught up"));
}

absl::Status Journal::Flush() {
  if (state_ == State::kCommitting) ENCKE_TRY(AwaitCommit());
  while (state_ != State::kDead) {
    if (state_ == State::kIdle && !space_.dirty()) {
      if (after_next_batch_.empty()) return absl::OkStatus();
      RunAll(std::exchange(after_next_batch_, {}));
      continue;
    }
    if (state_ == State::kIdle) BeginBatch();
    StartCommit();
    ENCKE_TRY(AwaitCommit());
    if (state_ == State::kFailed) break;
  }
  return failure_;
}

void Journal::BeginBatch() {
  batch_bytes_ = space_.dirty_bytes();
  last_batch_id_ = space_.last_id();
  batch_ = space_.TakeBatch();
  after_this_batch_ = std::exchange(after_next_batch_, {});
}

void Journal::StartCommit() {
  state_ = State::kCommitting;
  due_.reset();
  const auto promise = std::make_shared<std::promise<absl::Status>>();
  outcome_ = promise->get_future();
  background_.Run([this, promise] {
    absl::Status status = store_.Commit(batch_);
    if (status.ok()) batch_ = {};
    promise->set_value(std::move(status));
    return [this] { HandleOutcome(); };
  });
}

absl::Status Journal::AwaitCommit() {
  if (outcome_.wait_for(kFlushTimeout) != std::future_status::ready) {
    return absl::DeadlineExceededError("the store does not finish a commit; check its disk");
  }
  HandleOutcome();
  return absl::OkStatus();
}

void Journal::HandleOutcome() {
  // Flush may have handled this commit already, and even have started another.
  if (!outcome_.valid()) return;
  if (outcome_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
  const absl::Status status = outcome_.get();

  if (status.ok()) {
    if (!failure_.ok()) Log("the state is being saved again");
    state_ = State::kIdle;
    failure_ = absl::OkStatus();
    batch_bytes_ = 0;
    last_durable_id_ = last_batch_id_;
    RunAll(std::exchange(after_this_batch_, {}));
  } else if (absl::IsFailedPrecondition(status) || absl::IsDataLoss(status)) {
    state_ = State::kDead;
    failure_ = status;
    after_this_batch_.clear();
    after_next_batch_.clear();
    on_fatal_(status);
  } else {
    if (failure_.ok()) {
      Log("cannot save the state, and will keep trying: ", status.message());
      failing_since_ = Now();
      backoff_.Reset();
    }
    backoff_.Next();
    state_ = State::kFailed;
    // The store's code is not passed on: to a client, UNAVAILABLE means that no broker answered.
    failure_ = absl::ResourceExhaustedError(
        absl::StrCat("the broker cannot save its state: ", status.message()));
    if (Now() - failing_since_ >= kFailureTimeout) GiveUpWaiting();
  }
}

}  // namespace encke::tuplespace
