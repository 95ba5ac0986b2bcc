// Simulates a scenario's devices and clients, while a Policy places the jobs.
#pragma once

#include <deque>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "bench/replay/noise.h"
#include "bench/replay/scenario.h"

namespace encke::replay {

// What a worker spends on each job beside its run.
inline constexpr double kOverheadSeconds = 50e-6;

// In seconds.
struct Times {
  double build = 0;
  double run = 0;
};

struct Outcome {
  // The makespan.
  double seconds;
  // How many jobs each device finished.
  std::vector<size_t> jobs;
};

class Policy {
 public:
  virtual ~Policy() = default;
  virtual void Join(size_t device) = 0;
  // `jobs` were in the device's queue, and must be placed again.
  virtual void Leave(size_t device, const std::deque<size_t>& jobs) = 0;
  virtual void Submit(size_t job) = 0;
  virtual void Finish(size_t job, size_t device, Times times) = 0;
  // Called after every event. Returns when to call it next if no event comes first.
  virtual double Act() = 0;
};

class World {
 public:
  explicit World(const Scenario& scenario);

  absl::StatusOr<Outcome> Run(Policy& policy);

  const Scenario& scenario() const { return scenario_; }
  const Scenario::Task& TaskOf(size_t job) const { return scenario_.tasks[scenario_.jobs[job]]; }
  double now() const { return now_; }
  bool present(size_t device) const { return devices_[device].present; }
  const std::deque<size_t>& queue(size_t device) const { return devices_[device].queue; }
  // What the device's current job has taken so far.
  Times Spent(size_t device) const;

  void Assign(size_t job, size_t device);
  // Does nothing if the job is not there.
  void Recall(size_t job, size_t device);

 private:
  struct DeviceState {
    bool present = false;
    std::deque<size_t> queue;
    double head_since = 0;
    Times head;
    std::set<std::string> built;
  };

  void Toggle(size_t device, Policy& policy);
  void StartHead(size_t device);

  const Scenario& scenario_;
  std::optional<Noise> noise_;
  std::vector<DeviceState> devices_;
  double now_ = 0;
};

}  // namespace encke::replay
