// The ways to build a program so that it does not meet a runtime's defect.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "encke/v1/device.pb.h"

namespace encke::worker {

// `workaround` is as in Defect.
void ApplyWorkaround(const std::string& workaround, v1::Program& program);

// Applies what the runtime needs for these hazards. An error if it has no workaround for one.
absl::Status WorkAround(const v1::Runtime& runtime, const std::vector<v1::Need>& hazards,
                        v1::Program& program);

}  // namespace encke::worker
