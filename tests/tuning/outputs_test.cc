#include "tuning/outputs.h"

#include <cmath>

#include "tests/support/support.h"

namespace encke::tuning {
namespace {

template <typename T>
bool Match(const std::vector<T>& expected, const std::vector<T>& actual,
           uint32_t float_bytes = sizeof(T), std::optional<double> tolerance = {}) {
  const auto bytes = [](const std::vector<T>& values) {
    return std::span(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
  };
  return !Difference(bytes(expected), bytes(actual), float_bytes, tolerance);
}

TEST(Outputs, IntegersMustBeEqualWhateverTheTolerance) {
  EXPECT_TRUE(Match<int>({1'000'000}, {1'000'000}, 0));
  EXPECT_FALSE(Match<int>({1'000'000}, {1'000'001}, 0, 0.5));
}

TEST(Outputs, FloatsMayDifferByRoundingAtTheirOwnWidth) {
  EXPECT_TRUE(Match<float>({100, 0, 100}, {100.001F, 0.001F, 100}));
  EXPECT_FALSE(Match<float>({100, 0, 100}, {100.1F, 0, 100}));
  EXPECT_TRUE(Match<float>({100, 0, 100}, {100.1F, 0, 100}, 4, 1e-2));
  EXPECT_FALSE(Match<float>({100}, {100.00001F}, 4, 0));
  EXPECT_TRUE(Match<double>({1}, {1 + 1e-12}));
  EXPECT_FALSE(Match<double>({1}, {1 + 1e-8}));
  // 1, then the next half, and then 1.25.
  EXPECT_TRUE(Match<uint16_t>({0x3c00}, {0x3c01}));
  EXPECT_FALSE(Match<uint16_t>({0x3c00}, {0x3d00}));
}

TEST(Outputs, NeitherAHugeValueNorANanExcusesAnError) {
  EXPECT_FALSE(Match<float>({1e30F, 1, 1, 1}, {1e30F, 2, 1, 1}));
  EXPECT_TRUE(Match<float>({NAN, INFINITY, -0.0F}, {-NAN, INFINITY, 0}));
  EXPECT_FALSE(Match<float>({1, 1}, {NAN, 1}));
  EXPECT_FALSE(Match<float>({NAN, 1}, {1, 1}));
  EXPECT_FALSE(Match<float>({INFINITY, 1}, {1e38F, 1}));
}

}  // namespace
}  // namespace encke::tuning
