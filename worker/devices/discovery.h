// Asks each runtime on this host for its devices, each in a separate executor process.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "encke/v1/device.pb.h"
#include "worker/executors/executor_process.h"

namespace encke::worker {

struct FoundDevice {
  // Identifies the device from one scan to the next.
  std::string fingerprint;
  v1::Device device;
  // One for each of the device's runtimes.
  std::vector<ExecutorLauncher> launchers;
};

// The folder of OpenCL's .icd files, as the ICD loader would choose it; or the one file or library
// that OCL_ICD_VENDORS names.
std::filesystem::path OpenClVendors();

// Whether two runtimes describe one GPU.
bool SameGpu(const v1::Device& a, const v1::Device& b);

// Merges the entries for one GPU that several runtimes list. Each entry has one runtime.
std::vector<FoundDevice> MergeSameGpus(std::vector<FoundDevice> listed);

inline constexpr char kCudaRuntime[] = "CUDA";

class Discovery {
 public:
  // `folder` holds working files. A scan gives up once the descriptor `stop` is readable.
  Discovery(std::filesystem::path folder, const Confinement& confinement, int stop)
      : folder_(std::move(folder)), confinement_(confinement), stop_(stop) {}

  // A runtime that does not answer keeps the devices that it had in the previous scan.
  std::vector<FoundDevice> Scan();

  struct Known {
    std::vector<FoundDevice> devices;
    std::string problem;
  };
  // The last scan's result for each runtime, by kCudaRuntime or the name of an OpenCL library.
  const std::map<std::string, Known>& known() const { return known_; }

 private:
  struct Source {
    std::string name;
    ExecutorLauncher launcher;
  };

  std::vector<Source> Sources() const;
  void StartCudaDriver(ExecutorLauncher launcher) const;
  Known Ask(const Source& source, Known before) const;

  std::filesystem::path folder_;
  const Confinement& confinement_;
  int stop_;
  std::map<std::string, Known> known_;
};

}  // namespace encke::worker
