#include "executor/cuda/ported.h"

#include <algorithm>
#include <bit>

namespace encke::cuda {

LaunchInfo LaunchInfoOf(const executor::Geometry& geometry) {
  LaunchInfo info;
  std::ranges::copy(geometry.global, std::ranges::copy(geometry.offset, info.begin()).out);
  info.back() = geometry.dimensions;
  return info;
}

SharedLayout SharedLayout::Of(const v1::Call& call, uint64_t reserved_bytes) {
  // The alignment of OpenCL's widest type.
  constexpr uint64_t kLocalAlignment = 128;
  SharedLayout layout{.dynamic_bytes = reserved_bytes + call.launch().shared_bytes()};
  for (int position = 0; position < call.bindings_size(); ++position) {
    if (!call.bindings(position).has_local_bytes()) continue;
    layout.offsets.resize(call.bindings_size());
    const uint64_t offset = executor::RoundUp(layout.dynamic_bytes, kLocalAlignment);
    layout.offsets[position] = offset;
    layout.dynamic_bytes = offset + call.bindings(position).local_bytes();
  }
  return layout;
}

void RoundUpToBlocks(executor::Geometry& geometry, const v1::Runtime& runtime,
                     uint64_t block_threads) {
  executor::Sizes& block = geometry.local.emplace();
  uint64_t room = std::bit_floor(block_threads);
  for (int axis = 0; axis < 3; ++axis) {
    uint64_t& global = geometry.global[axis];
    block[axis] = std::min({room, runtime.max_group_dimensions(axis), std::bit_ceil(global)});
    global = executor::RoundUp(global, block[axis]);
    room /= block[axis];
  }
}

}  // namespace encke::cuda
