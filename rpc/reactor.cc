#include "rpc/reactor.h"

#include <algorithm>

#include "base/clock.h"
#include "rpc/call.h"
#include "rpc/settings.h"

namespace encke::rpc {
namespace {

// This bound keeps a flood of messages from starving timers and replies.
constexpr int kMaxEventsInTurn = 128;
// Shutdown needs a timeout: gRPC cannot cancel a write into the full socket of a frozen peer.
constexpr absl::Duration kDrainTimeout = absl::Seconds(2);

thread_local const Reactor* current_reactor = nullptr;

grpc_completion_type HandleOneEvent(grpc_completion_queue* queue, absl::Time deadline) {
  const grpc_event event = grpc_completion_queue_next(queue, GrpcDeadline(deadline), nullptr);
  if (event.type == GRPC_OP_COMPLETE) {
    NoteTagReceived(event.tag);
    // The completion is copied, since running it may destroy its owner.
    const Completion completion = *static_cast<Completion*>(event.tag);
    completion(event.success != 0);
  }
  return event.type;
}

}  // namespace

Reactor::Reactor() {
  StartGrpc();
  queue_ = grpc_completion_queue_create_for_next(nullptr);
  wake_channel_ = grpc_lame_client_channel_create("wake", GRPC_STATUS_UNAVAILABLE, "");
  wake_call_ = grpc_channel_create_call(wake_channel_, nullptr, 0, queue_,
                                        grpc_slice_from_static_string("/wake"), nullptr,
                                        GrpcDeadline(absl::InfiniteFuture()), nullptr);
  woken_ = [this](bool) {
    const std::lock_guard lock(mutex_);
    waking_ = false;
  };
}

Reactor::~Reactor() {
  Stop();
  tasks_.clear();
  hook_ = nullptr;
  grpc_call_unref(wake_call_);
  grpc_channel_destroy(wake_channel_);
  grpc_completion_queue_shutdown(queue_);
  // Cancelled calls and closed servers free themselves as their last events arrive.
  const absl::Time deadline = After(kDrainTimeout);
  grpc_completion_type type = GRPC_OP_COMPLETE;
  while (type == GRPC_OP_COMPLETE) type = HandleOneEvent(queue_, deadline);
  if (type == GRPC_QUEUE_SHUTDOWN) grpc_completion_queue_destroy(queue_);
}

bool Reactor::IsCurrent() const { return current_reactor == this; }

void Reactor::Run() {
  const Reactor* outer = std::exchange(current_reactor, this);
  absl::Time next_turn = absl::InfinitePast();
  for (bool running = true; running;) {
    HandleEvents(next_turn);
    running = RunTasks();
    RunTimers();
    const absl::Time wanted_by_hook = hook_ ? hook_() : absl::InfiniteFuture();
    Flush();
    next_turn = NextTurn(wanted_by_hook);
  }
  current_reactor = outer;
}

void Reactor::Stop() {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(stopped_, true)) WakeLocked();
}

void Reactor::Post(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  if (stopped_) return;
  tasks_.push_back(std::move(task));
  WakeLocked();
}

void Reactor::WakeLocked() {
  if (IsCurrent() || std::exchange(waking_, true)) return;
  grpc_call_start_batch(wake_call_, nullptr, 0, &woken_, nullptr);
}

Reactor::TimerKey Reactor::AddTimer(absl::Time when,
                                    std::shared_ptr<std::function<void()>> callback) {
  return timers_.emplace(TimerKey(when, ++timers_set_), std::move(callback)).first->first;
}

void Reactor::HandleEvents(absl::Time deadline) {
  int count = 0;
  while (in_burst_ && count < kMaxEventsInTurn &&
         HandleOneEvent(queue_, absl::InfinitePast()) == GRPC_OP_COMPLETE) {
    ++count;
  }
  in_burst_ = count == kMaxEventsInTurn;
  if (count == 0) HandleOneEvent(queue_, deadline);
}

// Returns whether there will be another turn.
bool Reactor::RunTasks() {
  std::unique_lock lock(mutex_);
  const std::vector<std::function<void()>> tasks = std::exchange(tasks_, {});
  const bool running = !stopped_;
  lock.unlock();
  for (const auto& task : tasks) task();
  return running;
}

void Reactor::RunTimers() {
  // The due timers are listed first, so that one which sets itself again waits for the next turn.
  std::vector<TimerKey> due;
  const absl::Time now = Now();
  for (const auto& [key, callback] : timers_) {
    if (key.first > now) break;
    due.push_back(key);
  }
  for (const TimerKey& key : due) {
    if (const auto timer = timers_.extract(key)) (*timer.mapped())();
  }
}

void Reactor::Flush() {
  in_burst_ |= !unflushed_.empty() || !unread_.empty();
  for (const std::shared_ptr<Call>& call : unflushed_) call->Flush();
  unflushed_.clear();
  for (const std::shared_ptr<Call>& call : unread_) call->ContinueReading();
  unread_.clear();
}

absl::Time Reactor::NextTurn(absl::Time wanted_by_hook) {
  const std::lock_guard lock(mutex_);
  if (stopped_ || !tasks_.empty()) return absl::InfinitePast();
  return timers_.empty() ? wanted_by_hook : std::min(wanted_by_hook, timers_.begin()->first.first);
}

}  // namespace encke::rpc
