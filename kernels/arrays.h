// Checks an array's type and size against a parameter.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "base/units.h"
#include "encke/v1/job.pb.h"

namespace encke::kernels {

// These exceed what any device has, and are low enough that sums of sizes cannot overflow.
inline constexpr uint64_t kMaxBufferBytes = 1024 * 1024 * kGiB;
inline constexpr uint64_t kMaxLocalBytes = 4 * kGiB;

// Multiplies `factor` by all the sizes. Unset if the product exceeds `limit`.
std::optional<uint64_t> CheckedProduct(const google::protobuf::RepeatedField<uint64_t>& sizes,
                                       uint64_t factor, uint64_t limit);

// Checks an array given for a pointer parameter and sets its size_bytes. Untyped zeros get the
// parameter's type.
absl::Status CompleteBuffer(const v1::Parameter& parameter, v1::Array& array);

// Checks that a completed array also fits a second pointer parameter, which aliases it.
absl::Status CheckSharedBuffer(const v1::Parameter& parameter, const v1::Array& array);

// Checks an array whose data a parameter takes by value.
absl::Status CheckValueArray(const v1::Parameter& parameter, const v1::Array& array);

}  // namespace encke::kernels
