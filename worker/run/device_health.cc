#include "worker/run/device_health.h"

#include "base/log.h"
#include "base/status.h"

namespace encke::worker {

absl::Status DeviceHealth::Probe(Task& task) {
  const absl::Status status = run_probe_(api_, task);
  if (task.recalled()) return absl::OkStatus();
  suspect_ = false;
  if (status.ok()) {
    backoff_.Reset();
    if (std::exchange(next_probe_, std::nullopt)) {
      Log(device_, " passed a probe, and is back in use");
      on_quarantine_("");
    }
    return absl::OkStatus();
  }
  absl::Status error = Annotate(status, "a probe kernel failed too");
  if (!quarantined()) {
    Log(device_, " is quarantined: ", error.message());
    on_quarantine_(absl::StrCat("a probe kernel failed: ", status.message()));
  }
  next_probe_ = After(backoff_.Next());
  return error;
}

}  // namespace encke::worker
