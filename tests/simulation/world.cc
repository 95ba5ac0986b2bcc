#include "tests/simulation/world.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

#include "absl/strings/str_format.h"
#include "base/ids.h"
#include "base/units.h"

namespace encke::simulation {
namespace {

constexpr size_t kStackBytes = 256 * kKiB;
// More actions than this at one instant mean that a loop is spinning.
constexpr int kMaxActionsAtOnce = 100'000;

World* current_world = nullptr;
Fiber* current_fiber = nullptr;

// The address sanitizer must be told which stack is in use.
#ifdef __SANITIZE_ADDRESS__
void StartStackSwitch(const void* stack, size_t bytes) {
  __sanitizer_start_switch_fiber(nullptr, stack, bytes);
}
void FinishStackSwitch(const void** from, size_t* bytes) {
  __sanitizer_finish_switch_fiber(nullptr, from, bytes);
}
#else
void StartStackSwitch(const void* /*stack*/, size_t /*bytes*/) {}
void FinishStackSwitch(const void** /*from*/, size_t* /*bytes*/) {}
#endif

}  // namespace

Fiber::Fiber(Process& process, Action body)
    : process_(process),
      body_(std::move(body)),
      stack_(std::make_unique_for_overwrite<char[]>(kStackBytes)) {
  getcontext(&own_);
  own_.uc_stack = {.ss_sp = stack_.get(), .ss_size = kStackBytes};
  const auto begin = [] {
    Fiber& self = *current_fiber;
    FinishStackSwitch(&self.outer_stack_, &self.outer_stack_bytes_);
    self.body_();
    self.done_ = true;
    self.SwitchOut();
  };
  makecontext(&own_, begin, 0);
}

Fiber::~Fiber() { RunToEnd(); }

Fiber* Fiber::Current() { return current_fiber; }

void Fiber::Resume() {
  if (done_) return;
  Fiber* outer = std::exchange(current_fiber, this);
  StartStackSwitch(stack_.get(), kStackBytes);
  swapcontext(&outer_, &own_);
  FinishStackSwitch(nullptr, nullptr);
  current_fiber = outer;
}

void Fiber::SwitchOut() {
  StartStackSwitch(outer_stack_, outer_stack_bytes_);
  swapcontext(&own_, &outer_);
  FinishStackSwitch(&outer_stack_, &outer_stack_bytes_);
}

void Fiber::RunToEnd() {
  joining_ = true;
  Resume();
}

Action Fiber::Waker() {
  return [weak = std::weak_ptr(self_)] {
    if (const auto self = weak.lock()) (*self)->Resume();
  };
}

bool Fiber::Await(const std::function<bool()>& ready, absl::Time deadline) {
  if (deadline != absl::InfiniteFuture()) world().Schedule(process_, deadline, Waker());
  while (!ready()) {
    if (joining_ || world().now() >= deadline) return false;
    SwitchOut();
  }
  return true;
}

World::World(uint64_t seed) : random_(seed) { current_world = this; }

World::~World() {
  events_.clear();
  processes_.clear();
  current_world = nullptr;
}

World* World::Current() { return current_world; }

absl::Duration World::UpTo(absl::Duration most) {
  return absl::Microseconds(1 + Below(absl::ToInt64Microseconds(most)));
}

void World::RunAs(Process& process, const Action& action) {
  Process* outer = std::exchange(running_, &process);
  action();
  running_ = outer;
}

void World::Pause(Process& process) {
  if (!process.paused_since) process.paused_since = now_;
}

// The process's threads wake in any order, so each may see the others' stale state.
void World::Resume(Process& process) {
  process.paused_since.reset();
  for (Action& action : std::exchange(process.held, {})) {
    Schedule(process, now_ + UpTo(absl::Milliseconds(1)), std::move(action));
  }
}

void World::Schedule(Process& process, absl::Time when, Action action) {
  if (!process.dead) events_.emplace(std::max(when, now_), std::pair(&process, std::move(action)));
}

void World::Schedule(absl::Duration delay, Action action) {
  Schedule(environment_, now_ + delay, std::move(action));
}

void World::RunFor(absl::Duration duration) {
  const absl::Time end = now_ + duration;
  int at_once = 0;
  while (violation_.empty() && !events_.empty() && events_.begin()->first <= end) {
    auto next = events_.extract(events_.begin());
    at_once = std::exchange(now_, next.key()) == next.key() ? at_once + 1 : 0;
    auto& [process, action] = next.mapped();
    Require(at_once < kMaxActionsAtOnce, process->host, " spins");
    if (process->paused_since) {
      process->held.push_back(std::move(action));
    } else if (!process->dead) {
      RunAs(*process, action);
    }
  }
  if (violation_.empty()) now_ = end;
}

void World::Note(absl::string_view line) {
  AddToDigest(line);
  absl::StrAppendFormat(&trace_, "%9.6f %-7s %s\n", absl::ToDoubleSeconds(now_ - start_),
                        running_->host, line);
}

void World::AddToDigest(absl::string_view bytes) {
  digest_ = (digest_ + absl::ToUnixMicros(now_)) * 0x100000001b3 + Checksum(bytes);
}

}  // namespace encke::simulation
