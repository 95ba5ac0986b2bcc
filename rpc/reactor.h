// The implementation of Loop. Private to this folder.
//
// This folder uses gRPC's C interface. The C++ one cannot put a server on an existing completion
// queue, and its health service starts threads that poll the same sockets as the loop, which
// costs a hand-off for each message.
#pragma once

#include <grpc/grpc.h>
#ifdef ENCKE_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#endif

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/time/time.h"

namespace encke::rpc {

class Call;

// The tag of a gRPC operation.
using Completion = std::function<void(bool ok)>;

// These mark the hand-over of a tag for the thread sanitizer, which cannot see gRPC's locks.
#ifdef ENCKE_THREAD_SANITIZER
inline void NoteTagSent(void* tag) { __tsan_release(tag); }
inline void NoteTagReceived(void* tag) { __tsan_acquire(tag); }
#else
inline void NoteTagSent(void* /*tag*/) {}
inline void NoteTagReceived(void* /*tag*/) {}
#endif

class Reactor {
 public:
  Reactor();
  ~Reactor();

  void Run();
  void Stop();
  void Post(std::function<void()> task);
  void set_hook(std::function<absl::Time()> hook) { hook_ = std::move(hook); }

  // Timers that are due together run in the order in which they were set.
  using TimerKey = std::pair<absl::Time, uint64_t>;
  TimerKey AddTimer(absl::Time when, std::shared_ptr<std::function<void()>> callback);
  void RemoveTimer(const TimerKey& key) { timers_.erase(key); }

  void FlushAtEndOfTurn(std::shared_ptr<Call> call) { unflushed_.push_back(std::move(call)); }

  // An event that wakes the loop gets a turn to itself, so that its answer leaves soon. Events that
  // pile up while the loop works (a burst) share a turn, so that their answers leave together.
  bool in_burst() const { return in_burst_; }
  void ReadAfterFlush(std::shared_ptr<Call> call) { unread_.push_back(std::move(call)); }

  // Whether the caller is inside this reactor's Run.
  bool IsCurrent() const;
  grpc_completion_queue* queue() const { return queue_; }

 private:
  void WakeLocked();
  void HandleEvents(absl::Time deadline);
  bool RunTasks();
  void RunTimers();
  void Flush();
  absl::Time NextTurn(absl::Time wanted_by_hook);

  grpc_completion_queue* queue_;
  // Starting an empty batch on this dummy call queues an event at once, which wakes the loop.
  grpc_channel* wake_channel_;
  grpc_call* wake_call_;
  Completion woken_;

  std::mutex mutex_;
  std::vector<std::function<void()>> tasks_;
  bool waking_ = false;
  bool stopped_ = false;

  std::function<absl::Time()> hook_;
  std::map<TimerKey, std::shared_ptr<std::function<void()>>> timers_;
  uint64_t timers_set_ = 0;
  std::vector<std::shared_ptr<Call>> unflushed_;
  std::vector<std::shared_ptr<Call>> unread_;
  bool in_burst_ = false;
};

}  // namespace encke::rpc
