// Enumerations and keys as users read and type them.
#pragma once

#include <string>

#include "absl/strings/ascii.h"
#include "encke/v1/job.pb.h"

namespace encke::schema {

inline std::string Name(v1::Api api) { return api == v1::API_CUDA ? "cuda" : "opencl"; }

inline std::string Name(v1::Device::Kind kind) {
  return absl::AsciiStrToLower(v1::Device::Kind_Name(kind));
}

inline std::string Name(v1::Job::State state) {
  return absl::AsciiStrToLower(v1::Job::State_Name(state));
}

// The selector keys that every device has. Any other key is a label or a capability.
inline bool IsSelectorKey(absl::string_view key) {
  return key == "kind" || key == "api" || key == "worker" || key == "device" || key == "memory";
}

}  // namespace encke::schema
