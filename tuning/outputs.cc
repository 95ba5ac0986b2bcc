#include "tuning/outputs.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "absl/strings/str_format.h"

namespace encke::tuning {
namespace {

constexpr size_t kMagnitudeSamples = 4099;

double DefaultTolerance(uint32_t float_bytes) {
  if (float_bytes == 2) return 1e-2;
  return float_bytes == 4 ? 1e-4 : 1e-10;
}

template <typename Number>
Number NumberAt(std::span<const char> bytes, size_t index) {
  Number number;
  std::memcpy(&number, &bytes[index * sizeof number], sizeof number);
  return number;
}

double FromHalf(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  double magnitude = std::ldexp(exponent == 0 ? 2 * fraction : 1024 + fraction, exponent - 25);
  if (exponent == 31) magnitude = fraction == 0 ? INFINITY : NAN;
  return bits >> 15 != 0 ? -magnitude : magnitude;
}

double FloatAt(std::span<const char> bytes, size_t index, uint32_t float_bytes) {
  if (float_bytes == 2) return FromHalf(NumberAt<uint16_t>(bytes, index));
  return float_bytes == 4 ? NumberAt<float>(bytes, index) : NumberAt<double>(bytes, index);
}

// Zeros count, so that a few large values among them do not excuse errors in the rest.
double MedianMagnitude(std::span<const char> bytes, uint32_t float_bytes) {
  const size_t count = bytes.size() / float_bytes;
  const size_t samples = std::min(count, kMagnitudeSamples);
  std::vector<double> magnitudes = {0};
  for (size_t i = 0; i < samples; ++i) {
    const double value = FloatAt(bytes, i * count / samples, float_bytes);
    if (std::isfinite(value)) magnitudes.push_back(std::abs(value));
  }
  std::ranges::sort(magnitudes);
  return magnitudes[magnitudes.size() / 2];
}

}  // namespace

std::string FloatClasses(std::span<const char> bytes, uint32_t float_bytes) {
  const auto class_of = [](double value) {
    if (!std::isfinite(value)) return '?';
    if (value == 0 || value == 1) return value == 0 ? '0' : '1';
    return value < 0 ? '-' : '+';
  };
  std::string classes;
  for (size_t i = 0; i < bytes.size() / float_bytes; ++i)
    classes += class_of(FloatAt(bytes, i, float_bytes));
  return classes;
}

std::optional<std::string> Difference(std::span<const char> expected, std::span<const char> actual,
                                      uint32_t float_bytes, std::optional<double> tolerance) {
  if (std::ranges::equal(expected, actual)) return std::nullopt;
  if (float_bytes == 0 || expected.size() % float_bytes != 0) {
    return absl::StrFormat("byte %d differs",
                           std::ranges::mismatch(expected, actual).in1 - expected.begin());
  }
  const double allowed = tolerance.value_or(DefaultTolerance(float_bytes));
  const double usual = MedianMagnitude(expected, float_bytes);
  for (size_t i = 0; i < expected.size() / float_bytes; ++i) {
    const double right = FloatAt(expected, i, float_bytes);
    const double found = FloatAt(actual, i, float_bytes);
    if (right == found || (std::isnan(right) && std::isnan(found))) continue;
    if (std::isfinite(right) && std::abs(found - right) <= allowed * (std::abs(right) + usual))
      continue;
    return absl::StrFormat("element %d is %.9g and not %.9g, with a tolerance of %g", i, found,
                           right, allowed);
  }
  return std::nullopt;
}

}  // namespace encke::tuning
