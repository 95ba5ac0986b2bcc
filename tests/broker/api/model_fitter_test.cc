#include "broker/api/model_fitter.h"

#include "base/clock.h"
#include "predictors/record.h"
#include "tests/support/support.h"

namespace encke::broker {
namespace {

// Uses a real loop and a real thread. The kernel's time grows with the square of its argument.
class FittingInTheBackground : public ::testing::Test {
 protected:
  FittingInTheBackground() {
    models_.DeferLongFits();
    model_.set_kernel("k");
    model_.set_device("d");
    model_.set_hardware("h");
    for (int turns = 10; turns < 30; ++turns) Ran(turns);
  }

  static v1::Workload Turns(int turns) {
    v1::Workload workload;
    workload.set_work_items(1000);
    workload.add_scalars(turns);
    return workload;
  }

  void Ran(int turns) {
    predictors::Record(model_, Turns(turns), 1e-4 * turns * turns);
    models_.Learn(model_);
  }

  double Predicted(int turns) {
    return models_
        .Predict("k", predictors::DeviceSpec::Of(model_), predictors::Size::Of(Turns(turns)), Now())
        .seconds;
  }

  // `done` is asked on each turn. With `busy`, the loop never sleeps.
  void RunUntil(const std::function<bool()>& done, bool busy = false) {
    const absl::Time deadline = Now() + absl::Seconds(60);
    loop_.AfterEachTurn([&] {
      // This comes before the fitter's turn, just as a broker learns of runs before that turn.
      const bool finished = done();
      const absl::Time next = fitter_.Turn(Now());
      if (finished || Now() >= deadline) loop_.Stop();
      return busy ? Now() : std::min(next, deadline);
    });
    loop_.Run();
    EXPECT_LT(Now(), deadline);
  }

  v1::Model model_;
  predictors::ModelSet models_;
  rpc::Loop loop_;
  ModelFitter fitter_{loop_, models_};
};

TEST_F(FittingInTheBackground, TheLoopLearnsForgetsAndPredictsMeanwhile) {
  int turn = 0, fits = 0;
  uint64_t version = models_.version();
  RunUntil(
      [&] {
        if (models_.CatchUp("k", version)) {
          ++fits;
          version = models_.version() + 1;
        }
        v1::Model twin = model_;
        twin.set_device("twin");
        if (++turn % 2 == 0) models_.Learn(twin);
        if (turn % 2 == 1) models_.Forget("k", "twin");
        const int turns = 10 + turn % 20;
        Ran(turns);
        EXPECT_NEAR(Predicted(turns) / (1e-4 * turns * turns), 1, 0.2);
        return fits >= 10;
      },
      /*busy=*/true);
  EXPECT_NEAR(Predicted(100), 1, 0.1);
}

TEST_F(FittingInTheBackground, RunsAreFittedThoughNothingAsksAndTheLoopSleeps) {
  bool fitted = false;
  RunUntil([&] {
    const predictors::KernelModel::Group* base_group = models_.Find("k")->base_group();
    // The second fit has to wait for the cooldown after the first.
    if (base_group != nullptr && !std::exchange(fitted, true)) Ran(50);
    return base_group != nullptr && base_group->fit->curve.HasRun(predictors::Size::Of(Turns(50)));
  });
}

TEST_F(FittingInTheBackground, AQueryWaitsForTheFit) {
  std::string scaling;
  // The timeout starts an hour ahead, so that a slow host cannot reach it.
  fitter_.AfterFits({"k", "unknown"}, Now() + absl::Hours(1),
                    [&] { scaling = models_.Summarise(model_).law(); });
  EXPECT_EQ(scaling, "");
  RunUntil([&] { return !scaling.empty(); }, /*busy=*/true);
  EXPECT_THAT(scaling, ::testing::EndsWith("int1^2"));
}

TEST_F(FittingInTheBackground, QueriesAreAnsweredWithoutItIfTheyAreTooManyOrItIsLate) {
  int answered = 0;
  const absl::Time now = Now();
  for (int i = 0; i < 100; ++i) fitter_.AfterFits({"k"}, now, [&] { ++answered; });
  EXPECT_EQ(answered, 100 - 64);
  // The loop does not run, so the fit never ends.
  const absl::Time next = fitter_.Turn(now);
  EXPECT_EQ(next, now + absl::Seconds(2));
  fitter_.Turn(next);
  EXPECT_EQ(answered, 100);
}

}  // namespace
}  // namespace encke::broker
