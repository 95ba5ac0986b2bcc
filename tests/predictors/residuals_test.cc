// Kernels with several size arguments, which need the residual model.
#include <numbers>

#include "tests/predictors/fixture.h"

namespace encke::predictors {
namespace {

// A matrix product whose efficiency varies with its shape, which no scaling model can express.
class ResidualModelTest : public PredictionTest {
 protected:
  v1::Workload Draw() {
    const int64_t rows = Between(64, 4096), columns = Between(64, 4096);
    // The last argument is a seed.
    return Launch(rows * columns, {rows, columns, Between(1, 1e9)});
  }

  static double Truth(const v1::Workload& workload, double speed, double phase) {
    const double aspect = std::log(1.0 * workload.scalars(0) / workload.scalars(1));
    return 1e-8 * workload.work_items() / speed * std::exp(0.25 * std::sin(2 * aspect + phase));
  }

  void Train(const DeviceSpec& spec, int runs, double speed, double phase) {
    for (int i = 0; i < runs; ++i) {
      const v1::Workload workload = Draw();
      Ran(spec, workload, Truth(workload, speed, phase) * Noise(0.02));
    }
  }

  double MeanError(const DeviceSpec& spec, double speed, double phase) {
    constexpr int kAsked = 200;
    double sum = 0;
    for (int i = 0; i < kAsked; ++i) {
      const v1::Workload workload = Draw();
      sum += std::abs(On(spec, workload).seconds / Truth(workload, speed, phase) - 1);
    }
    return sum / kAsked;
  }
};

TEST_F(ResidualModelTest, TheShapeThatOtherDevicesShowServesOneWithFewRuns) {
  Train(a_, 8, 1, 0);
  EXPECT_GT(MeanError(a_, 1, 0), 0.12);
  Train(Device("b"), 40, 5, 0);
  Train(Device("c"), 40, 0.2, 0);
  EXPECT_LT(MeanError(a_, 1, 0), 0.07);
}

TEST_F(ResidualModelTest, DevicesThatDisagreeKeepTheirOwnShapes) {
  const DeviceSpec b = Device("b");
  Train(a_, 60, 1, 0);
  Train(b, 60, 5, std::numbers::pi);
  EXPECT_LT(MeanError(a_, 1, 0), 0.07);
  EXPECT_LT(MeanError(b, 5, std::numbers::pi), 0.07);
}

TEST_F(ResidualModelTest, AnOutlierOnOneDeviceMisleadsNoOther) {
  const DeviceSpec b = Device("b");
  const v1::Workload odd = Launch(512 * 512, {512, 512, 1000});
  Train(a_, 40, 1, 0);
  Ran(b, odd, 50 * Truth(odd, 5, 0));
  Train(b, 40, 5, 0);
  EXPECT_NEAR(Ratio(odd, Truth(odd, 1, 0)), 1, 0.1);
  EXPECT_LT(MeanError(b, 5, 0), 0.07);
}

}  // namespace
}  // namespace encke::predictors
