// Rules about a device's runtimes that the broker, the worker and its executors share.
#pragma once

#include <unistd.h>

#include <numeric>
#include <optional>
#include <set>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/saturating.h"
#include "encke/v1/device.pb.h"
#include "encke/v1/job.pb.h"
#include "proto/defects.h"

namespace encke::schema {

// The most bytes that all of a worker's contexts may hold, when one on this device allocates.
inline uint64_t RoomForContexts(const v1::Device& device) {
  return device.buffer_budget_bytes() +
         (device.kind() == v1::Device::CPU ? 0 : device.memory_bytes());
}

inline bool ServesOneProcess(const v1::Device& device) {
  return device.exclusive() || device.kind() == v1::Device::FPGA;
}

// `required` is whether the kernel declares its group size.
inline uint64_t MaxGroupSize(const v1::Runtime& runtime, bool required) {
  return std::max(runtime.max_group_size(), required ? runtime.max_required_group_size() : 0);
}

// As in Runtime.revision.
inline constexpr uint32_t kWorkerRevision = 1;

// The runtime through which a device runs kernels of this API: one that can build, if there are
// several. Null if it has none.
inline const v1::Runtime* RuntimeFor(const v1::Device& device, v1::Api api) {
  const v1::Runtime* found = nullptr;
  for (const v1::Runtime& runtime : device.runtimes()) {
    if (runtime.api() != api) continue;
    if (runtime.cannot_build().empty()) return &runtime;
    found = &runtime;
  }
  return found;
}

// This process's environment variables that may change the code that an OpenCL runtime generates.
inline std::string CompilerVariables() {
  std::set<absl::string_view> found;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    if (variable.starts_with("POCL_CACHE_DIR=")) continue;
    for (const char* prefix : {"CL_", "POCL_", "OCLGRIND_", "AMD_OCL_", "RUSTICL_"}) {
      if (variable.starts_with(prefix)) found.insert(*entry);
    }
  }
  return absl::StrJoin(found, "\n");
}

// The most groups that a runtime with the defect kManyGroups can launch.
inline constexpr uint64_t kMaxNumberedGroups = UINT32_MAX;

inline uint64_t WorkItemsOf(const v1::Launch& launch) {
  uint64_t items = 1;
  for (const uint64_t size : launch.global()) items = SaturatingMultiply(items, size);
  return items;
}

// The work-items in one group. 1 if the runtime chooses the local size.
inline uint64_t GroupSize(const v1::Launch& launch) {
  uint64_t size = 1;
  for (const uint64_t extent : launch.local()) size *= extent;
  return size;
}

// Whether the runtime might make more groups than it can number, if it chose the local size.
inline bool MayHaveTooManyGroups(const v1::Launch& launch, const v1::Runtime& runtime) {
  return WorkItemsOf(launch) > kMaxNumberedGroups && DefectOf(runtime, kManyGroups) != nullptr;
}

// The local size that an executor chooses instead, if MayHaveTooManyGroups.
inline uint64_t WidthOfOwnGroups(const v1::Launch& launch) {
  return launch.global().empty() ? 1 : std::gcd(launch.global(0), uint64_t{256});
}

// The most work-items of a launch (or their ids, if an offset takes those higher), and its groups.
// Each is 0 if every runtime can index it.
struct Indexes {
  uint64_t items = 0;
  uint64_t groups = 0;
};
inline Indexes IndexesOf(const v1::Launch& launch) {
  uint64_t items = WorkItemsOf(launch);
  const uint64_t group = launch.local().empty() ? WidthOfOwnGroups(launch) : GroupSize(launch);
  const uint64_t groups = items / std::max<uint64_t>(group, 1);
  for (int axis = 0; axis < std::min(launch.offset_size(), launch.global_size()); ++axis) {
    items = std::max(items, SaturatingAdd(launch.offset(axis), launch.global(axis)));
  }
  return {items > kNarrowIdItems ? items : 0, groups > kMaxNumberedGroups ? groups : 0};
}

// The architecture of a CUDA GPU, or the one that a binary was built for: sm_80, sm_90a.
struct Architecture {
  static std::optional<Architecture> Parse(absl::string_view name) {
    Architecture parsed;
    parsed.exclusive = absl::ConsumeSuffix(&name, "a");
    parsed.family = absl::ConsumeSuffix(&name, "f");
    if (!absl::ConsumePrefix(&name, "sm_") || !absl::SimpleAtoi(name, &parsed.number)) return {};
    return parsed;
  }

  // Machine code runs on later GPUs of its own major version, and PTX on all later ones.
  bool RunsOn(const Architecture& gpu, bool ptx) const {
    if (exclusive) return gpu.number == number;
    return gpu.number >= number && ((ptx && !family) || gpu.number / 10 == number / 10);
  }

  uint32_t number = 0;
  bool exclusive = false;
  bool family = false;
};

// A description that is equal for identical devices: same name, compute units and drivers.
inline std::string Hardware(const v1::Device& device) {
  std::string hardware = absl::StrCat(device.name(), " x", device.compute_units());
  for (const v1::Runtime& runtime : device.runtimes()) hardware += "|" + runtime.driver();
  return hardware;
}

}  // namespace encke::schema
