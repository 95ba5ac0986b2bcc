// Benchmarks a device with one small kernel, before the device is published. Thread-safe.
#pragma once

#include <atomic>
#include <filesystem>
#include <optional>

#include "worker/control/model_store.h"
#include "worker/devices/discovery.h"

namespace encke::worker {

class Calibrator {
 public:
  Calibrator(ModelStore& model_store, bool enabled)
      : model_store_(model_store), enabled_(enabled) {}

  // Each kind of hardware is measured once. Unset if the device cannot build source, or fails.
  std::optional<v1::Calibration> Calibrate(const FoundDevice& found,
                                           const std::filesystem::path& cache, Task& task);

 private:
  ModelStore& model_store_;
  const bool enabled_;
  // Devices take turns, since they share the host's processors.
  std::atomic<bool> busy_ = false;
  Notifier turn_;
};

}  // namespace encke::worker
