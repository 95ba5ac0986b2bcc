// Finds NVIDIA's run-time compiler.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "executor/cuda/api.h"

namespace encke::cuda {

struct Nvrtc : NvrtcApi {
  // Loads the newest NVRTC that supports `architecture` (90 for sm_90) and suits the driver. Looks
  // in $CUDA_HOME, on the loader's path and in /usr/local/cuda. An error gives the remedy.
  static absl::StatusOr<Nvrtc> Load(int driver_version, int architecture);

  // Such as "13.0".
  std::string version;
  std::filesystem::path library;
  // The toolkit's folders, for cuda_fp16.h, CUB and the like. Empty if NVRTC was installed alone.
  std::vector<std::filesystem::path> include_folders;
};

}  // namespace encke::cuda
