#include "rpc/background.h"

#include <condition_variable>
#include <mutex>
#include <optional>

#include "base/thread_pool.h"

namespace encke::rpc {

struct Background::State {
  explicit State(Loop& its_loop) : loop(its_loop) {}

  Loop& loop;
  std::mutex mutex;
  std::condition_variable changed;
  bool stopping = false;
  std::optional<ThreadPool> threads;
};

Background::Background(Loop& loop, unsigned threads) : state_(std::make_shared<State>(loop)) {
  state_->threads.emplace(threads);
}

Background::~Background() {
  {
    const std::lock_guard lock(state_->mutex);
    state_->stopping = true;
  }
  state_->changed.notify_all();
  state_->threads.reset();
}

void Background::Run(std::function<Continuation()> job) {
  state_->threads->Add([this, job = std::move(job)] { Post(job()); });
}

void Background::Post(Continuation continuation) {
  if (!continuation) return;
  state_->loop.Post([weak = std::weak_ptr(state_), continuation = std::move(continuation)] {
    if (!weak.expired()) continuation();
  });
}

bool Background::stopping() const {
  const std::lock_guard lock(state_->mutex);
  return state_->stopping;
}

bool Background::Sleep(absl::Duration duration) {
  std::unique_lock lock(state_->mutex);
  return !state_->changed.wait_for(lock, absl::ToChronoMicroseconds(duration),
                                   [this] { return state_->stopping; });
}

}  // namespace encke::rpc
