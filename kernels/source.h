// A kernel's source as a client sends it.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "base/units.h"
#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

inline constexpr uint64_t kMaxSourceBytes = 16 * kMiB;
inline constexpr int kMaxSourceFiles = 1024;
inline constexpr uint64_t kMaxBinaryBytes = 1 * kGiB;

// INVALID_ARGUMENT if the source is past the limits, is not text, or is put together wrongly.
absl::Status CheckSource(const v1::KernelSource& source);

// 32 hex digits that change with anything in the source.
std::string SourceHash(const v1::KernelSource& source);

}  // namespace encke::kernels
