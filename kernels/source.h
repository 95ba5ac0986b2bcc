// Validates and hashes a kernel's source as a client sends it.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "base/limits.h"
#include "base/units.h"
#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

inline constexpr uint64_t kMaxSourceBytes = 16 * kMiB;
inline constexpr int kMaxSourceFiles = 1024;
inline constexpr uint64_t kMaxBinaryBytes = 1 * kGiB;

// INVALID_ARGUMENT if the source is not text, is malformed, or exceeds the hard limits above.
absl::Status CheckSource(const v1::KernelSource& source);
// Also fails with RESOURCE_EXHAUSTED if the source exceeds the configured `limits`.
absl::Status CheckSource(const v1::KernelSource& source, const Limits& limits);

// 32 hex digits of SHA-256, so that no user can forge a collision with another user's source.
std::string SourceHash(const v1::KernelSource& source);

}  // namespace encke::kernels
