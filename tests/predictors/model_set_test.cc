#include "predictors/model_set.h"

#include <functional>
#include <numbers>
#include <random>

#include "predictors/builds.h"
#include "predictors/record.h"
#include "tests/support/support.h"

namespace encke::predictors {
namespace {

using testing::Proto;

v1::Workload Launch(uint64_t items, const std::vector<int64_t>& scalars = {}) {
  v1::Workload workload;
  workload.set_work_items(items);
  workload.mutable_scalars()->Add(scalars.begin(), scalars.end());
  return workload;
}

v1::Workload Counted(uint64_t items, double operations_each) {
  v1::Workload workload = Launch(items);
  workload.set_operations(items * operations_each);
  return workload;
}

// Devices whose names start with the same letter are identical.
DeviceSpec Device(const std::string& id, double operations_per_second = 0) {
  auto device = Proto<v1::Device>("kind: GPU compute_units: 8");
  device.set_id(id);
  device.set_name(id.substr(0, 1));
  if (operations_per_second == 0) return DeviceSpec::Of(device);
  v1::Calibration& rates = *device.mutable_calibration() = Proto<v1::Calibration>(R"(
      launch_seconds: 1e-5 memory_bytes_per_second: 1e10 transfer_bytes_per_second: 1e9
      build_seconds: 0.5 shape_build_seconds: 0.1)");
  rates.set_operations_per_second(operations_per_second);
  rates.set_serial_operations_per_second(operations_per_second / 1000);
  return DeviceSpec::Of(device);
}

class PredictionTest : public ::testing::Test {
 protected:
  v1::Model& ModelOf(const std::string& kernel, const DeviceSpec& spec) {
    v1::Model& model = models_[kernel + "@" + spec.id];
    model.set_kernel(kernel);
    model.set_device(spec.id);
    model.set_hardware(spec.hardware);
    model_set_.AddDevice(spec);
    return model;
  }

  void Ran(const DeviceSpec& spec, const v1::Workload& workload, double seconds,
           const std::string& kernel = "k") {
    Record(ModelOf(kernel, spec), workload, seconds);
    model_set_.Learn(ModelOf(kernel, spec));
  }

  Prediction On(const DeviceSpec& spec, const v1::Workload& workload,
                const std::string& kernel = "k") {
    return model_set_.Predict(kernel, spec, Size::Of(workload), absl::InfiniteFuture());
  }

  // The predicted time on device a, divided by the true time.
  double Ratio(const v1::Workload& workload, double truth) {
    return On(a_, workload).seconds / truth;
  }

  double Noise(double deviation) { return std::exp(deviation * normal_(random_)); }
  int64_t Between(double least, double most) {
    return least * std::pow(most / least, std::uniform_real_distribution()(random_));
  }

  const DeviceSpec a_ = Device("a");
  ModelSet model_set_;
  std::map<std::string, v1::Model> models_;
  std::mt19937 random_{1};
  std::normal_distribution<> normal_;
};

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

TEST_F(PredictionTest, AStreamOfNewKernelsDoesNotKeepAnOldOneFromItsFit) {
  absl::Time now = absl::UnixEpoch();
  const auto seconds = [&](const std::string& kernel) {
    return model_set_.Predict(kernel, a_, Size::Of(Launch(1000)), now).seconds;
  };
  for (int i = 0; i < 300; ++i) {
    now += absl::Microseconds(100);
    Ran(a_, Launch(1000), i < 200 ? 1 : 5);
    seconds("k");
    Ran(a_, Launch(1000), 1, std::to_string(i));
    seconds(std::to_string(i));
  }
  EXPECT_NEAR(seconds("k"), 5, 0.1);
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

class DeferredFitTest : public PredictionTest {
 protected:
  DeferredFitTest() { model_set_.DeferLongFits(); }

  // The time is quadratic in an argument, which only a search for the scaling model can find.
  void Train(const DeviceSpec& spec, const std::string& kernel = "k") {
    for (int iterations = 10; iterations < 30; ++iterations) {
      Ran(spec, Launch(1000, {iterations}), 1e-4 * iterations * iterations, kernel);
    }
  }

  FitInput Begin() { return model_set_.BeginFit(FitPriority::kUnused).value().input; }
};

TEST_F(DeferredFitTest, ATinyModelIsFittedAtOnce) {
  for (const double seconds : {1, 3, 3}) Ran(a_, Launch(1000), seconds);
  EXPECT_FALSE(model_set_.HasDeferredFit(FitPriority::kUnused));
  EXPECT_NEAR(Ratio(Launch(1000), 3), 1, 0.05);
}

TEST_F(DeferredFitTest, EveryWorkloadThatHasRunIsKnownBeforeTheFitEnds) {
  Train(a_);
  const FitInput input = Begin();
  EXPECT_EQ(On(a_, Launch(1000, {7})).basis, Basis::kOtherSize);
  Ran(a_, Launch(1000, {7}), 5);
  EXPECT_NEAR(Ratio(Launch(1000, {7}), 5), 1, 0.05);
  model_set_.EndFit(Fit(input));
  EXPECT_NEAR(Ratio(Launch(1000, {7}), 5), 1, 0.05) << "the fit began before that run";
  EXPECT_NEAR(Ratio(Launch(1000, {100}), 1), 1, 0.1);

  Train(Device("b"));
  for (int iterations = 10; iterations < 30; ++iterations) {
    const Prediction provisional = On(Device("b"), Launch(1000, {iterations}));
    EXPECT_EQ(provisional.basis, Basis::kHistory);
    EXPECT_NEAR(provisional.seconds / (1e-4 * iterations * iterations), 1, 0.05);
  }
}

TEST_F(DeferredFitTest, AKernelThatIsAskedForGoesFirstAndIsQueuedOnce) {
  Train(a_, "p");
  Train(a_, "q");
  On(a_, Launch(1000), "q");
  EXPECT_EQ(model_set_.Find("q")->scaling().ToString(), "work_items") << "no search was made here";
  const uint64_t version = model_set_.version();
  for (const char* kernel : {"q", "p"}) {
    const FitInput input = Begin();
    EXPECT_FALSE(model_set_.BeginFit(FitPriority::kUnused));
    EXPECT_FALSE(model_set_.CatchUp(kernel, version));
    model_set_.EndFit(Fit(input));
    EXPECT_TRUE(model_set_.CatchUp(kernel, version));
  }
  EXPECT_FALSE(model_set_.HasDeferredFit(FitPriority::kUnused));
}

TEST_F(DeferredFitTest, ModelsMayComeAndGoAtAnyPointOfAFit) {
  std::optional<FitInput> begun;
  for (int i = 0; i < 1500; ++i) {
    const std::string kernel = std::to_string(random_() % 2);
    const DeviceSpec spec = Device(std::array{"a", "a2", "b"}[random_() % 3]);
    const uint64_t items = 1000 << random_() % 4;
    const auto choice = random_() % 8;
    if (choice == 0) {
      model_set_.Forget(kernel, spec.id);
      models_.erase(kernel + "@" + spec.id);
    } else if (choice == 1 && begun) {
      model_set_.EndFit(Fit(*std::exchange(begun, std::nullopt)));
    } else if (choice == 2) {
      if (auto fit = model_set_.BeginFit(FitPriority::kUnused)) begun = std::move(fit->input);
    } else if (choice < 6) {
      On(spec, Launch(items), kernel);
    } else {
      Ran(spec, Launch(items), 1e-6 * items, kernel);
      ASSERT_NEAR(On(spec, Launch(items), kernel).seconds / (1e-6 * items), 1, 0.05) << i;
    }
  }
}

TEST_F(PredictionTest, ARunThatWasStoppedIsOnlyALowerBound) {
  Record(ModelOf("k", a_), Launch(1000), 1, {}, /*unfinished=*/true);
  model_set_.Learn(ModelOf("k", a_));
  EXPECT_GT(On(a_, Launch(1000)).seconds, 4);
  Ran(a_, Launch(1000), 1.5);
  EXPECT_NEAR(On(a_, Launch(1000)).seconds, 1.5, 0.1);
}

TEST_F(PredictionTest, AnEarlySurpriseIsFittedEvenDuringACooldown) {
  const auto at_one_moment = [&](uint64_t items) {
    return model_set_.Predict("k", a_, Size::Of(Launch(items)), absl::UnixEpoch()).seconds;
  };
  Ran(a_, Launch(1000), 1e-3);
  v1::Estimate estimate;
  estimate.set_seconds(at_one_moment(2000));
  Record(ModelOf("k", a_), Launch(2000), 1, estimate);
  model_set_.Learn(ModelOf("k", a_));
  EXPECT_GT(at_one_moment(2100), 0.1);
}

}  // namespace
}  // namespace encke::predictors
