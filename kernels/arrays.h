// Checks an array's type and size against a parameter.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "base/units.h"
#include "encke/v1/job.pb.h"

namespace encke::kernels {

// Beyond any device, and low enough that sums of them cannot overflow.
inline constexpr uint64_t kMaxBufferBytes = 1024 * 1024 * kGiB;
inline constexpr uint64_t kMaxLocalBytes = 4 * kGiB;

// `factor` times all the sizes. Unset if that is more than `limit`.
std::optional<uint64_t> Product(const google::protobuf::RepeatedField<uint64_t>& sizes,
                                uint64_t factor, uint64_t limit);

// Checks an array for a pointer. Sets its size_bytes, and gives zeros the parameter's type if they
// have none.
absl::Status CompleteBuffer(const v1::Parameter& parameter, v1::Array& array);

// Checks the type of a completed array for another pointer that is to see it too.
absl::Status CheckSharedBuffer(const v1::Parameter& parameter, const v1::Array& array);

// Checks an array whose data a parameter takes by value.
absl::Status CheckValueArray(const v1::Parameter& parameter, const v1::Array& array);

}  // namespace encke::kernels
