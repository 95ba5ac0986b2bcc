// Finds out what a runtime gets wrong before it is given a job, and which settings cure that.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "encke/internal/worker_state.pb.h"
#include "worker/devices/discovery.h"

namespace encke::worker {

// For one thread. Each method gives up once `task` is recalled.
class Verifier {
 public:
  // `folder` is for its own files.
  explicit Verifier(const std::filesystem::path& folder);

  // Not a runtime that builds no source, nor a real FPGA's, which would take hours.
  static bool CanVerify(const v1::Device& device, int runtime);

  // Puts the runtime's settings in its route, and those and its defects in its description. It is
  // an error if it cannot build ordinary kernels, or gets them wrong. Only a pass is remembered.
  absl::Status VerifyRuntime(FoundDevice& found, int runtime, Task& task);

  // Verifies every runtime that it can. One that fails takes no source, and a device that has no
  // other gets that as its `state_reason`.
  void Verify(FoundDevice& found, Task& task);

 private:
  void SaveVerdict(const internal::Verdict& verdict);

  std::filesystem::path folder_;
  internal::Verdicts saved_;
  // The first error of each runtime that is failing. Later ones may differ in a temporary file's
  // name, which should not look like a change in the device.
  std::map<std::string, std::string> failures_;
};

}  // namespace encke::worker
