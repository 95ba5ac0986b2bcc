// How a call that was made for an OpenCL kernel launches its port. kernel.proto has the terms.
#pragma once

#include <array>
#include <vector>

#include "encke/v1/device.pb.h"
#include "executor/geometry.h"

namespace encke::cuda {

inline constexpr char kLaunchSymbol[] = "encke_launch";
using LaunchFacts = std::array<uint64_t, 7>;
LaunchFacts FactsOf(const executor::Geometry& geometry);

struct SharedLayout {
  static SharedLayout Of(const v1::Call& call, uint64_t reserved_bytes);

  // For each binding that is local memory. Empty if none is.
  std::vector<uint32_t> offsets;
  uint64_t dynamic_bytes = 0;
};

// Chooses a full block, and rounds the global size up to it.
void RoundUpToBlocks(executor::Geometry& geometry, const v1::Runtime& runtime,
                     uint64_t block_threads);

}  // namespace encke::cuda
