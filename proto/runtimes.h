#pragma once

#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "encke/v1/device.pb.h"

namespace encke::schema {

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

// A CUDA GPU's, or that for which a binary was built: sm_80, sm_90a.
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

}  // namespace encke::schema
