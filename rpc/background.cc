#include "rpc/background.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

namespace encke::rpc {

struct Background::State {
  explicit State(Loop& its_loop) : loop(its_loop) {}

  // Null once there is no more to do.
  std::function<Continuation()> NextJob() {
    std::unique_lock lock(mutex);
    changed.wait(lock, [this] { return stopping || !jobs.empty(); });
    if (jobs.empty()) return nullptr;
    std::function<Continuation()> job = std::move(jobs.front());
    jobs.pop_front();
    return job;
  }

  Loop& loop;
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<Continuation()>> jobs;
  bool stopping = false;
  std::vector<std::thread> threads;
};

Background::Background(Loop& loop, unsigned threads) : state_(std::make_shared<State>(loop)) {
  for (unsigned i = 0; i < threads; ++i) {
    state_->threads.emplace_back([this] {
      while (const std::function<Continuation()> job = state_->NextJob()) Post(job());
    });
  }
}

Background::~Background() {
  {
    const std::lock_guard lock(state_->mutex);
    state_->stopping = true;
  }
  state_->changed.notify_all();
  for (std::thread& thread : state_->threads) thread.join();
}

void Background::Run(std::function<Continuation()> job) {
  {
    const std::lock_guard lock(state_->mutex);
    state_->jobs.push_back(std::move(job));
  }
  state_->changed.notify_all();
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

bool Background::Rest(absl::Duration duration) {
  std::unique_lock lock(state_->mutex);
  return !state_->changed.wait_for(lock, absl::ToChronoMicroseconds(duration),
                                   [this] { return state_->stopping; });
}

}  // namespace encke::rpc
