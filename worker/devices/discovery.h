// Asks each runtime on this host for its devices, in a process of its own.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "encke/v1/device.pb.h"
#include "worker/executors/executor_process.h"

namespace encke::worker {

struct FoundDevice {
  // The same in every scan, for as long as the device is there.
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

// Joins the sightings of one GPU through several runtimes.
std::vector<FoundDevice> MergeSameGpus(std::vector<FoundDevice> listed);

inline constexpr char kCudaRuntime[] = "CUDA";

class Discovery {
 public:
  // `folder` is for its own files. A scan gives up once `stop` is readable.
  Discovery(std::filesystem::path folder, const Confinement& confinement, int stop)
      : folder_(std::move(folder)), confinement_(confinement), stop_(stop) {}

  // A runtime that does not answer is taken to have what it had before.
  std::vector<FoundDevice> Scan();

  struct Known {
    std::vector<FoundDevice> devices;
    std::string problem;
  };
  // As of the last scan: by kCudaRuntime, or the name of an OpenCL library.
  const std::map<std::string, Known>& known() const { return known_; }

 private:
  struct Source {
    std::string name;
    ExecutorLauncher launcher;
  };

  std::vector<Source> Sources() const;
  Known Ask(const Source& source, Known before) const;

  std::filesystem::path folder_;
  const Confinement& confinement_;
  int stop_;
  std::map<std::string, Known> known_;
};

}  // namespace encke::worker
