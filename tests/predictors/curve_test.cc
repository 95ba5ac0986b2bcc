// One kernel's time at new sizes: scaling models, outliers and changes of speed.
#include "tests/predictors/fixture.h"

namespace encke::predictors {
namespace {

TEST_F(PredictionTest, AProductOfArgumentsWithOverheadAndAnIrrelevantArgument) {
  const auto truth = [](const v1::Workload& w) {
    return 20e-6 + 1e-11 * w.scalars(0) * w.scalars(2) * w.scalars(3) * w.scalars(3);
  };
  const auto draw = [&](double scale) {
    return Launch(4096,
                  {Between(10, 1e5 * scale), Between(1, 1e9), Between(1, 300), Between(1, 30)});
  };
  for (int i = 0; i < 20; ++i) {
    const v1::Workload workload = draw(1);
    Ran(a_, workload, truth(workload) * Noise(0.02));
  }
  EXPECT_EQ(On(a_, draw(1)).basis, Basis::kOtherSize);
  EXPECT_THAT(model_set_.Summarise(ModelOf("k", a_)).law(),
              ::testing::EndsWith("int1 * int3 * int4^2"));
  for (int i = 0; i < 50; ++i) {
    const v1::Workload workload = draw(100);
    EXPECT_NEAR(Ratio(workload, truth(workload)), 1, 0.08) << workload.ShortDebugString();
  }
}

TEST_F(PredictionTest, OverheadThatHidesTheWorkUntilTheDeviceIsFull) {
  const auto truth = [](double items) { return std::max(1e-3, 1e-8 * items); };
  for (uint64_t items = 1000; items < 2e6; items *= 2)
    Ran(a_, Launch(items), truth(items) * Noise(0.01));
  for (const double items : {10.0, 9e4, 1.5e5, 1e9})
    EXPECT_NEAR(Ratio(Launch(items), truth(items)), 1, 0.05);
}

TEST_F(PredictionTest, ALoopCountPlusConstantWork) {
  for (int i = 0; i < 24; ++i) {
    const int64_t items = Between(1e4, 1e7), iterations = Between(1, 500);
    Ran(a_, Launch(items, {iterations}), 1e-9 * items * (30 + iterations) * Noise(0.01));
  }
  EXPECT_NEAR(Ratio(Launch(1e6, {0}), 0.03), 1, 0.1);
  EXPECT_NEAR(Ratio(Launch(1e6, {5000}), 5.03), 1, 0.1);
}

TEST_F(PredictionTest, TheScalingModelFromOneDeviceServesAnother) {
  const DeviceSpec b = Device("b");
  for (int i = 0; i < 12; ++i) {
    const int64_t items = Between(1e4, 1e6), iterations = Between(10, 1000);
    Ran(b, Launch(items, {iterations}), 1e-8 * items * iterations);
  }
  Ran(a_, Launch(1e5, {100}), 0.01);
  EXPECT_NEAR(Ratio(Launch(1e5, {1000}), 0.1), 1, 0.1);
}

TEST_F(PredictionTest, OneOutlierSpoilsNothingWhereverItFalls) {
  for (const double factor : {100.0, 5.0, 0.05}) {
    for (int odd = 0; odd < 8; ++odd) {
      models_.clear();
      for (int i = 0; i < 8; ++i) {
        Ran(a_, Launch(100'000 << i), 1e-3 * (1 << i) * (i == odd ? factor : Noise(0.01)));
      }
      for (const double size : {1.0 * (1 << odd), 1.2 * (1 << odd), 1000.0}) {
        EXPECT_NEAR(Ratio(Launch(1e5 * size), 1e-3 * size), 1, 0.1)
            << "run " << odd << " times " << factor << ", asked at " << size;
      }
    }
  }
}

TEST_F(PredictionTest, AnOutlierThatIsTheOnlyRepeatSpoilsNothing) {
  for (const double factor : {1000.0, 0.001}) {
    for (const int odd : {0, 3}) {
      models_.clear();
      Ran(a_, Launch(1000 << odd), factor * (1 << odd));
      for (int i = 0; i < 5; ++i) Ran(a_, Launch(1000 << i), 1 << i);
      for (int i = 0; i < 5; ++i) {
        EXPECT_NEAR(Ratio(Launch(1000 << i), 1 << i), 1, 0.05) << factor << " " << odd << " " << i;
      }
    }
  }
}

TEST_F(PredictionTest, AnAwkwardSizeIsBelievedOnceItRepeatsAndSlowsNoOther) {
  for (int i = 0; i < 8; ++i) Ran(a_, Launch(100'000 << i), 1e-3 * (1 << i));
  for (int i = 0; i < 6; ++i) Ran(a_, Launch(1'000'000), 0.04 * Noise(0.01));
  EXPECT_NEAR(Ratio(Launch(1'000'000), 0.04), 1, 0.05);
  EXPECT_EQ(On(a_, Launch(1'000'000)).basis, Basis::kHistory);
  EXPECT_NEAR(Ratio(Launch(3'000'000), 0.03), 1, 0.05);
}

TEST_F(PredictionTest, ALastingChangeIsFollowedAtSizesThatHaveNotRunSince) {
  const auto run = [&](int count, double slowness) {
    for (int i = 0; i < count; ++i) {
      const int64_t items = Between(1e5, 1e7);
      Ran(a_, Launch(items), 1e-8 * items * slowness * Noise(0.03));
    }
  };
  run(200, 1);
  run(2, 3);
  EXPECT_NEAR(Ratio(Launch(2e6), 0.02), 1, 0.1) << "two runs are outliers";
  run(4, 3);
  for (const double items : {1.5e5, 2e6, 1e8})
    EXPECT_NEAR(Ratio(Launch(items), 3e-8 * items), 1, 0.1);
  run(30, 3);
  run(6, 0.5);
  EXPECT_NEAR(Ratio(Launch(2e6), 0.01), 1, 0.1);
}

TEST_F(PredictionTest, AChangeThatOnlyOneSizeShowsMovesTheOthersToo) {
  for (int i = 0; i < 40; ++i) Ran(a_, Launch(100'000 << i % 5), 1e-3 * (1 << i % 5) * Noise(0.02));
  for (int i = 0; i < 100; ++i) Ran(a_, Launch(400'000), 8e-3 * Noise(0.02));
  EXPECT_NEAR(Ratio(Launch(400'000), 8e-3), 1, 0.05);
  EXPECT_NEAR(Ratio(Launch(1'600'000), 32e-3), 1, 0.05);
}

TEST_F(PredictionTest, ASweepThatOutgrowsACacheIsNoChangeOfSpeed) {
  for (int i = 0; i < 16; ++i) Ran(a_, Launch(10'000 << i), 1e-3 * (1 << i) * (i < 10 ? 1 : 3));
  EXPECT_NEAR(Ratio(Launch(30'000), 3e-3), 1, 0.1);
  EXPECT_NEAR(Ratio(Launch(1e8), 30), 1, 0.1);
}

TEST_F(PredictionTest, RunsThatAreAllOverheadLeaveALargeJobUncertain) {
  for (int i = 0; i < 12; ++i) Ran(a_, Launch(16 << i % 4), 20e-6 * Noise(0.05));
  const Prediction small = On(a_, Launch(48));
  EXPECT_LT(small.high, 1.5 * small.low);
  const Prediction large = On(a_, Launch(1e8));
  EXPECT_GT(large.high, 30 * large.low);
}

TEST_F(PredictionTest, AnArgumentThatHasNeverVariedWidensTheInterval) {
  for (int i = 0; i < 8; ++i) Ran(a_, Launch(100'000 << i, {10}), 1e-3 * (1 << i));
  EXPECT_LT(On(a_, Launch(300'000, {10})).high, 3.6e-3);
  EXPECT_GT(On(a_, Launch(300'000, {1000})).high, 0.1);
}

}  // namespace
}  // namespace encke::predictors
