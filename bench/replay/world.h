// Devices that join, leave, and take a trace's times, on a simulated clock.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "predictors/trace.h"

namespace encke::replay {

// What a worker spends on each job beside its run.
inline constexpr double kOverheadSeconds = 50e-6;

struct Scenario {
  struct Task {
    std::string kernel;
    v1::Workload workload;
    // On each device.
    std::vector<double> seconds;
  };
  struct Change {
    // When this many jobs have finished, the device joins or leaves.
    size_t finished;
    size_t device;
  };

  // Takes the workloads that have run on every device, leaving out devices with few runs. The
  // kernel with the widest launch stands in for the calibration, and is no job.
  static absl::StatusOr<Scenario> Draw(std::span<const predictors::TraceRow> rows, size_t jobs,
                                       uint64_t seed);

  std::vector<v1::Device> devices;
  std::vector<Task> tasks;
  // Positions in `tasks`.
  std::vector<size_t> jobs;
  std::vector<Change> changes;
};

class World;

class Policy {
 public:
  virtual ~Policy() = default;
  virtual void Join(size_t device) = 0;
  // Its queue has been emptied of these jobs.
  virtual void Leave(size_t device, const std::deque<size_t>& jobs) = 0;
  virtual void Submit(size_t job) = 0;
  virtual void Finish(size_t job, size_t device) = 0;
  // Follows every event. Returns when it next wants to act unprompted.
  virtual double Act() = 0;
};

class World {
 public:
  explicit World(const Scenario& scenario) : scenario_(scenario), lanes_(scenario.devices.size()) {}

  // Keeps four jobs unfinished for each device of the trace. Returns the makespan in seconds.
  absl::StatusOr<double> Run(Policy& policy);

  const Scenario& scenario() const { return scenario_; }
  const Scenario::Task& TaskOf(size_t job) const { return scenario_.tasks[scenario_.jobs[job]]; }
  double now() const { return now_; }
  bool present(size_t device) const { return lanes_[device].present; }
  const std::deque<size_t>& queue(size_t device) const { return lanes_[device].queue; }
  double RunningFor(size_t device) const { return now_ - lanes_[device].head_since; }

  void Assign(size_t job, size_t device);
  // Does nothing if the job is not there.
  void Recall(size_t job, size_t device);

 private:
  struct Lane {
    bool present = false;
    std::deque<size_t> queue;
    double head_since = 0;
  };

  void Toggle(size_t device, Policy& policy);

  const Scenario& scenario_;
  std::vector<Lane> lanes_;
  double now_ = 0;
};

}  // namespace encke::replay
