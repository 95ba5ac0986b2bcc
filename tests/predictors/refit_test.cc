// When models are fitted: inline, after a cooldown, or deferred to another thread.
#include "tests/predictors/fixture.h"

namespace encke::predictors {
namespace {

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
