// Simulates many processes on one thread and a virtual clock. Only the seed decides what happens.
#pragma once

#include <ucontext.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"

namespace encke::simulation {

using Action = std::function<void()>;

// One run of a program on a host. The record stays, even after a crash, as long as the world does.
struct Process {
  std::string host;
  bool dead = false;
  std::optional<absl::Time> paused_since;
  // The actions that came due during the pause.
  std::vector<Action> held;
};

// A thread of a process, which runs until it blocks.
class Fiber {
 public:
  Fiber(Process& process, Action body);
  ~Fiber();

  // Null on the world's own stack.
  static Fiber* Current();
  Process& process() const { return process_; }
  bool done() const { return done_; }

  // Yields until `ready` holds or the deadline has passed. Returns whether `ready` holds.
  bool Await(const std::function<bool()>& ready, absl::Time deadline);
  // The result makes Await check again. It does nothing once the fiber has gone.
  Action Waker();
  void Resume();
  // For joining a thread, which takes no simulated time: every deadline counts as passed.
  void RunToEnd();

 private:
  void SwitchOut();

  Process& process_;
  Action body_;
  bool done_ = false;
  bool joining_ = false;
  std::unique_ptr<char[]> stack_;
  ucontext_t own_{};
  ucontext_t outer_{};
  const void* outer_stack_ = nullptr;
  size_t outer_stack_bytes_ = 0;
  const std::shared_ptr<Fiber*> self_ = std::make_shared<Fiber*>(this);
};

class World {
 public:
  explicit World(uint64_t seed);
  ~World();
  // Null if there is none.
  static World* Current();

  absl::Time now() const { return now_; }
  size_t Below(size_t bound) { return random_() % bound; }
  bool OneIn(size_t count) { return Below(count) == 0; }
  absl::Duration UpTo(absl::Duration most);

  Process& Spawn(const std::string& host) { return processes_.emplace_back(Process{host}); }
  // The process whose code is running now.
  Process& process() const { return *running_; }
  void RunAs(Process& process, const Action& action);
  void Pause(Process& process);
  void Resume(Process& process);

  // A process's actions wait while it is paused, and are dropped once it is dead.
  void Schedule(Process& process, absl::Time when, Action action);
  void Schedule(absl::Duration delay, Action action);
  void RunFor(absl::Duration duration);

  // Everything that is noted goes into the digest, by which two runs are compared.
  void Note(absl::string_view line);
  void AddToDigest(absl::string_view bytes);
  uint64_t digest() const { return digest_; }
  const std::string& trace() const { return trace_; }

  // Records the first violated invariant, which ends the run.
  template <typename... Parts>
  void Require(bool holds, const Parts&... parts) {
    if (holds || !violation_.empty()) return;
    violation_ = absl::StrCat(parts...);
    Note("BROKEN: " + violation_);
  }
  const std::string& violation() const { return violation_; }

 private:
  std::mt19937_64 random_;
  const absl::Time start_ = absl::FromUnixSeconds(1'800'000'000);
  absl::Time now_ = start_;
  std::deque<Process> processes_;
  Process& environment_ = Spawn("nature");
  Process* running_ = &environment_;
  // Events with the same time run in the order in which they were scheduled.
  std::multimap<absl::Time, std::pair<Process*, Action>> events_;
  uint64_t digest_ = 0;
  std::string trace_;
  std::string violation_;
};

inline World& world() { return *World::Current(); }

}  // namespace encke::simulation
