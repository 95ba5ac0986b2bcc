// Finds and verifies devices on a thread of its own: at once, when a runtime is installed, and
// every minute.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "worker/control/task.h"
#include "worker/devices/discovery.h"
#include "worker/devices/verifier.h"

namespace encke::worker {

class DeviceScanner {
 public:
  // Runs on the scanner's thread, with every device that is there.
  using Callback = std::function<void(std::vector<FoundDevice>)>;

  // With `binaries_only`, FPGAs take no source.
  static absl::StatusOr<std::unique_ptr<DeviceScanner>> Start(const std::filesystem::path& folder,
                                                              const Confinement& confinement,
                                                              bool binaries_only,
                                                              Callback callback);
  DeviceScanner(const std::filesystem::path& folder, const Confinement& confinement,
                bool binaries_only, Callback callback, Fd stop, Fd rescan);
  ~DeviceScanner();

  // From any thread.
  void Rescan() const;

 private:
  void Run();
  // Returns false when it is time to stop.
  bool AwaitRescan(const Fd& watch) const;

  const bool binaries_only_;
  Callback callback_;
  Fd stop_;
  Fd rescan_;
  Discovery discovery_;
  Verifier verifier_;
  // Recalled to stop a verification.
  Task task_;
  std::jthread thread_;
};

}  // namespace encke::worker
