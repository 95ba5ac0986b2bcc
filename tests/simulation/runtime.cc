// The simulation's substitutes for the clock, the log and background threads.
#include "absl/strings/match.h"
#include "base/clock.h"
#include "base/log.h"
#include "rpc/background.h"
#include "tests/simulation/world.h"

namespace encke {

using simulation::Fiber;
using simulation::World;

// Outside a world, as while the kernel is read, this is the real clock.
absl::Time Now() { return World::Current() != nullptr ? World::Current()->now() : absl::Now(); }

void PauseFor(absl::Duration duration) {
  Fiber::Current()->Await([] { return false; }, After(duration));
}

void LogLine(absl::string_view line, const LogSubject& /*subject*/) {
  World* world = World::Current();
  if (world == nullptr) return;
  world->Note(line);
  // JobTracker logs this when a job changes state in a way that its table does not allow.
  world->Require(!absl::StrContains(line, "which is a bug in Encke"), line);
}

namespace rpc {

// One fiber runs the jobs in sequence, which is a valid order for any number of threads.
struct Background::State {
  Loop& loop;
  std::deque<std::function<Continuation()>> jobs;
  bool stopping = false;
  std::unique_ptr<Fiber> fiber;
};

Background::Background(Loop& loop, unsigned /*threads*/) : state_(new State{loop}) {}

Background::~Background() {
  state_->stopping = true;
  state_->fiber.reset();
}

void Background::Run(std::function<Continuation()> job) {
  World& world = simulation::world();
  state_->jobs.push_back(std::move(job));
  if (!state_->fiber) {
    state_->fiber = std::make_unique<Fiber>(world.process(), [this, &jobs = state_->jobs] {
      while (Fiber::Current()->Await([&] { return !jobs.empty(); }, absl::InfiniteFuture())) {
        Post(jobs.front()());
        jobs.pop_front();
      }
    });
  }
  world.Schedule(world.process(), After(world.UpTo(absl::Microseconds(300))),
                 state_->fiber->Waker());
}

void Background::Post(Continuation continuation) {
  if (!continuation) return;
  state_->loop.Post([weak = std::weak_ptr(state_), continuation = std::move(continuation)] {
    if (!weak.expired()) continuation();
  });
}

bool Background::stopping() const { return state_->stopping; }

bool Background::Sleep(absl::Duration duration) {
  return !Fiber::Current()->Await([this] { return stopping(); }, After(duration));
}

}  // namespace rpc
}  // namespace encke
