// Threads that hash, copy and encrypt a transfer's chunks, so that the engine's own thread only
// handles frames. One core can checksum less than one fast rail carries. Private to transport/.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <utility>

#include "base/thread_pool.h"
#include "transport/engine/poller.h"

namespace encke::transport {

// Destroying a task fences it: work that has not begun is skipped, and running work is waited for.
template <typename Result>
class ChunkTask {
 public:
  ChunkTask(ChunkTask&&) noexcept = default;
  ChunkTask& operator=(ChunkTask&& other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }
  ~ChunkTask() {
    if (state_ && !state_->Claim()) state_->stage.wait(Stage::kClaimed);
  }

  bool done() const { return state_->stage == Stage::kDone; }
  // Only once it is done.
  Result& result() { return state_->result; }

 private:
  friend class ChunkWorkers;
  enum class Stage { kQueued, kClaimed, kDone };
  struct State {
    bool Claim() {
      Stage queued = Stage::kQueued;
      return stage.compare_exchange_strong(queued, Stage::kClaimed);
    }

    std::atomic<Stage> stage = Stage::kQueued;
    Result result{};
  };

  ChunkTask() = default;

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

// For the engine's thread. The links' windows bound the number of tasks.
class ChunkWorkers {
 public:
  explicit ChunkWorkers(EventFd wake);

  // If `workers` is null, the work is done before this returns.
  template <typename Work>
  static auto Start(ChunkWorkers* workers, Work work) {
    using Task = ChunkTask<decltype(work())>;
    Task task;
    if (workers == nullptr) {
      task.state_->result = work();
      task.state_->stage = Task::Stage::kDone;
      return task;
    }
    ++workers->queued_;
    workers->threads_.Add([workers, state = task.state_, work = std::move(work)] {
      --workers->queued_;
      if (state->Claim()) {
        state->result = work();
        state->stage = Task::Stage::kDone;
        state->stage.notify_one();
      }
      workers->NoteEnded();
    });
    return task;
  }

  // The poller wakes soon after a task has ended since the last Rearm. Look at the tasks after that
  // call.
  void Watch(Poller& poller) { wake_.Watch(poller); }
  void Rearm() {
    if (wake_.Consume()) signaled_ = false;
  }

 private:
  void NoteEnded();

  EventFd wake_;
  std::atomic<int> queued_ = 0;
  std::atomic<unsigned> ended_ = 0;
  std::atomic<bool> signaled_ = false;
  ThreadPool threads_;
};

}  // namespace encke::transport
