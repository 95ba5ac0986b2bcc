#include "executor/geometry.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "executor/failure.h"

namespace encke::executor {

absl::StatusOr<Geometry> ReadGeometry(const v1::Launch& launch) {
  const auto& global = launch.global();
  const auto& local = launch.local();
  if (global.empty() || global.size() > 3 || local.size() > 3 || launch.offset_size() > 3) {
    return LaunchRefused("a launch has one to three dimensions");
  }
  if (std::ranges::count(global, 0) + std::ranges::count(local, 0) > 0) {
    return LaunchRefused("a launch size cannot be 0");
  }
  Geometry geometry{.dimensions = std::max(global.size(), local.size())};
  std::ranges::copy(global, geometry.global.begin());
  std::ranges::copy(launch.offset(), geometry.offset.begin());
  if (!local.empty()) std::ranges::copy(local, geometry.local.emplace(Sizes{1, 1, 1}).begin());
  return geometry;
}

absl::Status CheckGroups(const Sizes& global, const Sizes& local, const v1::Runtime& runtime,
                         uint64_t kernel_max_group_size) {
  for (int axis = 0; axis < 3; ++axis) {
    if (axis < runtime.max_group_dimensions_size() &&
        local[axis] > runtime.max_group_dimensions(axis)) {
      return LaunchRefused("the group is ", local[axis], " wide in dimension ", axis,
                           "; this device allows at most ", runtime.max_group_dimensions(axis));
    }
    if (global[axis] % local[axis] != 0) {
      return LaunchRefused("the global size ", FormatSizes(global),
                           " is not a multiple of the local size ", FormatSizes(local));
    }
    const uint64_t groups = global[axis] / local[axis];
    if (axis < runtime.max_grid_dimensions_size() && groups > runtime.max_grid_dimensions(axis)) {
      return LaunchRefused("the launch has ", groups, " groups in dimension ", axis,
                           "; this device allows at most ", runtime.max_grid_dimensions(axis));
    }
  }
  const uint64_t items = local[0] * local[1] * local[2];
  if (items > kernel_max_group_size) {
    return LaunchRefused("a group of ", FormatSizes(local), " has ", items,
                         " work-items; this kernel's largest group on this device is ",
                         kernel_max_group_size);
  }
  return absl::OkStatus();
}

std::string FormatSizes(const Sizes& sizes) {
  const int used = sizes[2] != 1 ? 3 : sizes[1] != 1 ? 2 : 1;
  return absl::StrJoin(sizes.begin(), sizes.begin() + used, ",");
}

}  // namespace encke::executor
