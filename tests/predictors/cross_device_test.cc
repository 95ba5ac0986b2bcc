// Predictions for a device where the kernel has not run.
#include "tests/predictors/fixture.h"

namespace encke::predictors {
namespace {

TEST_F(PredictionTest, ANewKernelFromItsCountsAndTheCalibration) {
  const DeviceSpec fast = Device("f", 1e12);
  const Prediction wide = On(fast, Counted(1'000'000, 1e5));
  EXPECT_EQ(wide.basis, Basis::kCalibration);
  EXPECT_NEAR(wide.seconds, 0.2, 0.001);
  EXPECT_LT(wide.low, 0.1);
  EXPECT_LT(wide.high, 2);
  EXPECT_NEAR(On(fast, Counted(1, 1e8)).seconds, 0.2, 0.001) << "one work-item does not fill it";
  v1::Workload streaming = Counted(1'000'000, 1);
  streaming.set_bytes(1e9);
  streaming.set_traffic_bytes(2e9);
  EXPECT_NEAR(On(fast, streaming).seconds, 0.1, 0.001);
}

TEST_F(PredictionTest, ADeviceThatWasNeverMeasuredMayBeAThousandTimesSlower) {
  const Prediction unknown = On(a_, Counted(1'000'000, 100));
  EXPECT_EQ(unknown.basis, Basis::kSpecification);
  EXPECT_GE(unknown.high, 1000 * unknown.seconds);
}

TEST_F(PredictionTest, OtherKernelsCorrectAnOptimisticCalibration) {
  const DeviceSpec fast = Device("f", 1e12);
  const v1::Workload workload = Counted(1'000'000, 1e5);
  for (const char* kernel : {"p", "q", "r", "s"}) Ran(fast, workload, 2, kernel);
  EXPECT_NEAR(On(fast, workload).seconds, 2, 0.4);
}

TEST_F(PredictionTest, ANewDeviceFromHowSimilarKernelsCompareThere) {
  // Device b has more launch overhead, but does the work faster.
  const DeviceSpec b = Device("b");
  for (const char* kernel : {"p", "q", "r", "k"}) {
    for (uint64_t items = 100; items <= 1e8; items *= 10) {
      Ran(a_, Launch(items), 10e-6 + 1e-9 * items, kernel);
      if (*kernel != 'k') Ran(b, Launch(items), 50e-6 + 1e-10 * items, kernel);
    }
  }
  EXPECT_EQ(On(b, Launch(300)).basis, Basis::kOtherDevice);
  EXPECT_NEAR(On(b, Launch(300)).seconds / 50e-6, 1, 0.15);
  EXPECT_NEAR(On(b, Launch(3e7)).seconds / 3e-3, 1, 0.15);
  EXPECT_LT(On(b, Launch(3e7)).high, 10 * 3e-3);
}

TEST_F(PredictionTest, WithNoKernelInCommonTheCalibrationsGiveTheRatio) {
  const DeviceSpec slow = Device("s", 1e10);
  for (int i = 0; i < 3; ++i) Ran(slow, Counted(1e6, 1e4), 5);
  const Prediction fast = On(Device("f", 1e12), Counted(1e6, 1e4));
  EXPECT_TRUE(fast.low < 0.05 && 0.05 < fast.high && fast.high < 0.5);
  EXPECT_NEAR(fast.seconds, 0.05, 0.02);
}

TEST_F(PredictionTest, IdenticalDevicesShareUntilOneProvesSlower) {
  for (int i = 0; i < 16; ++i) Ran(a_, Launch(100'000 << i % 4), 1e-3 * (1 << i % 4) * Noise(0.02));
  const DeviceSpec identical = Device("a2");
  EXPECT_EQ(On(identical, Launch(200'000)).basis, Basis::kHistory);
  EXPECT_EQ(On(identical, Launch(200'000)).seconds, On(a_, Launch(200'000)).seconds);
  for (int i = 0; i < 4; ++i) Ran(identical, Launch(100'000), 3e-3 * Noise(0.02));
  EXPECT_NEAR(On(identical, Launch(800'000)).seconds / 24e-3, 1, 0.1);
  EXPECT_NEAR(Ratio(Launch(100'000), 1e-3), 1, 0.05);
}

}  // namespace
}  // namespace encke::predictors
