// Finds NVIDIA's run-time compiler.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "executor/cuda/api.h"

namespace encke::cuda {

struct Nvrtc : NvrtcApi {
  // The newest that compiles for `architecture` (90 for sm_90) and whose code the driver can load.
  // Looks in $CUDA_HOME, on the loader's path and in /usr/local/cuda. An error gives the remedy.
  static absl::StatusOr<Nvrtc> Load(int driver_version, int architecture);

  // "13.0".
  std::string version;
  std::filesystem::path library;
  // The toolkit's, for cuda_fp16.h, CUB and the like. Empty if NVRTC was installed alone.
  std::vector<std::filesystem::path> include_folders;
};

}  // namespace encke::cuda
