// Tests a runtime for defects before it gets jobs, and finds the settings that avoid them.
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
  // `folder` holds working files, and the saved verdict of each runtime that has passed.
  explicit Verifier(const std::filesystem::path& folder);

  // False for a runtime that cannot build source, and for a real FPGA, whose builds take hours.
  static bool CanVerify(const v1::Device& device, int runtime);

  // Adds the settings it needs to the runtime's launcher, and the settings and defects to its
  // description. Fails if the runtime cannot build ordinary kernels, or gets them wrong.
  absl::Status VerifyRuntime(FoundDevice& found, int runtime, Task& task);

  // Verifies every runtime that CanVerify accepts. A runtime that fails gets the error as its
  // `cannot_build`. If all of them fail, the error is also the device's `state_reason`.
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
