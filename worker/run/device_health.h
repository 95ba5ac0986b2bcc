// Whether a device may be given jobs. After an executor has died, a probe kernel shows whether the
// job or the device was at fault. A faulty device is quarantined until it passes a probe.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/backoff.h"
#include "worker/control/task.h"

namespace encke::worker {

// Used on the device's thread.
class DeviceHealth {
 public:
  using RunProbe = std::function<absl::Status(v1::Api, Task&)>;
  // Receives the reason when a quarantine begins, and an empty string when it ends.
  using OnQuarantine = std::function<void(const std::string& reason)>;

  DeviceHealth(std::string device, RunProbe run_probe, OnQuarantine on_quarantine)
      : device_(std::move(device)),
        run_probe_(std::move(run_probe)),
        on_quarantine_(std::move(on_quarantine)) {}

  // An executor of this API was killed or has died, so the device gets no job until it is probed.
  void MarkSuspect(v1::Api api) {
    api_ = api;
    suspect_ = true;
  }
  bool suspect() const { return suspect_; }
  bool quarantined() const { return next_probe_.has_value(); }
  // Set during a quarantine.
  const std::optional<absl::Time>& next_probe() const { return next_probe_; }
  // The device's runtimes have changed, so a quarantine need not wait for its next probe.
  void ProbeSoon() {
    if (next_probe_) next_probe_ = Now();
  }

  // Probes through the API that last failed. An error means that the device is now quarantined. A
  // recall of `task` leaves everything as it was.
  absl::Status Probe(Task& task);

 private:
  const std::string device_;
  const RunProbe run_probe_;
  const OnQuarantine on_quarantine_;
  v1::Api api_ = v1::API_UNSPECIFIED;
  bool suspect_ = false;
  std::optional<absl::Time> next_probe_;
  Backoff backoff_{absl::Seconds(1), absl::Minutes(1)};
};

}  // namespace encke::worker
