// Intervals, unusual runs, forgotten models and build times.
#include "predictors/builds.h"
#include "tests/predictors/fixture.h"

namespace encke::predictors {
namespace {

TEST_F(PredictionTest, NineRunsInTenFallInTheirIntervalsThoughTheNoiseHasALongTail) {
  int inside = 0;
  constexpr int kRuns = 400;
  for (int i = 0; i < kRuns; ++i) {
    const v1::Workload workload = Launch(1000 << random_() % 8);
    const Prediction predicted = On(a_, workload);
    const double seconds = (1e-5 + 1e-8 * workload.work_items()) * Noise(i % 5 == 0 ? 0.6 : 0.05);
    inside += predicted.low <= seconds && seconds <= predicted.high ? 1 : 0;
    v1::Estimate estimate;
    estimate.set_low(predicted.low);
    estimate.set_high(predicted.high);
    estimate.set_measured(predicted.measured());
    Record(ModelOf("k", a_), workload, seconds, estimate);
    model_set_.Learn(ModelOf("k", a_));
  }
  EXPECT_NEAR(inside, 0.9 * kRuns, 0.03 * kRuns);
}

TEST_F(PredictionTest, TheIntervalOfAWorkloadThatHasRunStaysNearItsRunsHoweverOftenItMissed) {
  v1::Estimate missed;
  missed.set_measured(true);
  for (int history = 0; history < 60; ++history) {
    const std::string kernel = std::to_string(history);
    double fastest = INFINITY, slowest = 0;
    for (int run = 0; run < 14; ++run) {
      const double seconds = 1e-3 * Noise(0.05 * history);
      fastest = std::min(fastest, seconds);
      slowest = std::max(slowest, seconds);
      Record(ModelOf(kernel, a_), Launch(4096), seconds, missed);
      model_set_.Learn(ModelOf(kernel, a_));
      const Prediction got = On(a_, Launch(4096), kernel);
      // A change of speed moves the earlier runs to the new level, and their spread with them.
      const double spread = slowest / fastest;
      ASSERT_LE(got.high, 3.01 * std::max(got.seconds, slowest) * (run < 6 ? 1 : spread)) << kernel;
      ASSERT_GE(got.low, std::min(got.seconds, fastest) / 3.01 / (run < 6 ? 1 : spread)) << kernel;
    }
  }
}

TEST_F(PredictionTest, AModelThatIsForgottenIsUsedNoMore) {
  Ran(a_, Launch(1000), 1);
  Ran(Device("b"), Launch(1000), 2);
  EXPECT_NEAR(On(a_, Launch(1000)).seconds, 1, 0.01);
  model_set_.Forget("k", "a");
  EXPECT_EQ(On(a_, Launch(1000)).basis, Basis::kOtherDevice);
  model_set_.Forget("k", "b");
  EXPECT_EQ(On(a_, Launch(1000)).basis, Basis::kSpecification);
}

TEST_F(PredictionTest, AbsurdRunsStillGiveFiniteOrderedAnswers) {
  const std::array<uint64_t, 4> sizes = {0, 1, 4096, UINT64_MAX};
  const std::array<int64_t, 4> scalars = {INT64_MIN, -1, 0, INT64_MAX};
  const auto draw = [&] {
    return Launch(sizes[random_() % 4], std::vector(random_() % 20, scalars[random_() % 4]));
  };
  for (int i = 0; i < 150; ++i) {
    const std::string kernel = std::to_string(i % 5);
    Ran(Device(i % 2 == 0 ? "a" : "b"), draw(), std::pow(10, random_() % 22) * 1e-11, kernel);
    for (const char* device : {"a", "c"}) {
      const Prediction got = On(Device(device), draw(), kernel);
      ASSERT_TRUE(0 < got.low && got.low <= got.seconds && got.seconds <= got.high &&
                  std::isfinite(got.high))
          << i;
    }
  }
}

TEST_F(PredictionTest, BuildsForTheKernelTheShapeAndTheRestart) {
  const DeviceSpec first = Device("f", 1e12);
  const auto setup = [&](const DeviceSpec& spec, uint64_t items) {
    const predictors::Setup got = PredictSetup(model_set_, "k", spec, ShapeOf(Launch(items)));
    return got.build + got.shape;
  };
  const auto prepared = [&](uint64_t items, bool cold, double seconds) {
    RecordPreparation(ModelOf("k", first), Launch(items), {cold, false, seconds});
    Ran(first, Launch(items), 1e-3);
  };
  EXPECT_DOUBLE_EQ(setup(first, 64), 0.6);
  prepared(64, true, 3);
  EXPECT_DOUBLE_EQ(setup(Device("f2", 1e12), 64), 3);
  EXPECT_EQ(setup(first, 64), 0);
  EXPECT_DOUBLE_EQ(setup(first, 65), 0.1);
  prepared(65, false, 0.25);
  EXPECT_DOUBLE_EQ(setup(first, 66), 0.25);
  prepared(64, true, 0.04);
  ModelOf("k", first).set_built(false);
  model_set_.Learn(ModelOf("k", first));
  EXPECT_DOUBLE_EQ(setup(first, 64), 0.04);
}

TEST_F(PredictionTest, ARunThatWasStoppedIsOnlyALowerBound) {
  Record(ModelOf("k", a_), Launch(1000), 1, {}, /*unfinished=*/true);
  model_set_.Learn(ModelOf("k", a_));
  EXPECT_GT(On(a_, Launch(1000)).seconds, 4);
  Ran(a_, Launch(1000), 1.5);
  EXPECT_NEAR(On(a_, Launch(1000)).seconds, 1.5, 0.1);
}

}  // namespace
}  // namespace encke::predictors
