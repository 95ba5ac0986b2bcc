// Decides whether a configuration's output matches the first configuration's.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace encke::tuning {

// Says how the outputs differ, which have the same size. `float_bytes` is 2, 4 or 8, or else 0 for
// bytes that must be equal.
//
// A float matches if it is within `tolerance` times the sum of two magnitudes: the expected value's
// own, and the median one of the output. The latter allows for sums whose terms cancel.
std::optional<std::string> Difference(std::span<const char> expected, std::span<const char> actual,
                                      uint32_t float_bytes, std::optional<double> tolerance);

// A character for each float: whether it is 0, 1, negative, positive or not finite. Kernels branch
// on those, as a matrix product does on a `beta` of 0.
std::string FloatClasses(std::span<const char> bytes, uint32_t float_bytes);

}  // namespace encke::tuning
