// Adapts an OpenCL launch to a kernel that was ported to CUDA. See Program in kernel.proto.
#pragma once

#include <array>
#include <vector>

#include "encke/v1/device.pb.h"
#include "executor/geometry.h"

namespace encke::cuda {

inline constexpr char kLaunchSymbol[] = "encke_launch";
using LaunchInfo = std::array<uint64_t, 7>;
LaunchInfo LaunchInfoOf(const executor::Geometry& geometry);

struct SharedLayout {
  static SharedLayout Of(const v1::Call& call, uint64_t reserved_bytes);

  // The offset in dynamic shared memory of each local-memory binding. Empty if there is none.
  std::vector<uint32_t> offsets;
  uint64_t dynamic_bytes = 0;
};

// For a guarded port: chooses a block, and rounds the global size up to a multiple of it.
void RoundUpToBlocks(executor::Geometry& geometry, const v1::Runtime& runtime,
                     uint64_t block_threads);

}  // namespace encke::cuda
