// The devices, jobs and clients of a simulation.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "predictors/trace.h"

namespace encke::replay {

struct Scenario {
  struct Task {
    std::string kernel;
    v1::Workload workload;
    // The run time on each device.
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
  // Two runtimes on a busy host, of which the first is 15 times as fast, and two clients that each
  // wait for eight like jobs at a time. The calibrations are as noisy as the runs.
  static Scenario NoisyHost(size_t jobs, uint64_t seed);

  std::vector<v1::Device> devices;
  std::vector<Task> tasks;
  // Positions in `tasks`.
  std::vector<size_t> jobs;
  std::vector<Change> changes;
  // Each client submits a batch of jobs, and the next when all of those have finished.
  size_t clients = 1;
  size_t batch = 1;
  // What a device spends before its first run of a kernel.
  double build_seconds = 0;
  // The seed of the host's other load. Unset for a quiet host.
  std::optional<uint64_t> noise_seed;
};

}  // namespace encke::replay
