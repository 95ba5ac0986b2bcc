// Finds and verifies devices on a background thread: at startup, when a runtime is installed, and
// every minute.
#pragma once

#include <functional>
#include <thread>
#include <vector>

#include "base/fd.h"
#include "worker/devices/discovery.h"

namespace encke::worker {

class DeviceScanner {
 public:
  // Runs on the scanner's thread after each scan, with all the devices that are present.
  using Callback = std::function<void(std::vector<FoundDevice>)>;

  DeviceScanner(const Options& options, const Confinement& confinement, Callback callback)
      : options_(options), confinement_(confinement), callback_(std::move(callback)) {}
  ~DeviceScanner();

  absl::Status Start();
  // From any thread.
  void Rescan() const;

 private:
  void Run();
  // Returns false when it is time to stop.
  bool AwaitRescan(const Fd& watch) const;

  const Options& options_;
  const Confinement& confinement_;
  const Callback callback_;
  Fd stop_;
  Fd rescan_;
  // Recalled to stop a verification.
  Task task_;
  std::jthread thread_;
};

}  // namespace encke::worker
