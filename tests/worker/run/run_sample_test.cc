#include "worker/run/run_sample.h"

#include "tests/support/support.h"

namespace encke::worker {
namespace {

using testing::Proto;

predictors::Preparation PreparationOf(bool cold, Reconfiguration reconfiguration) {
  const Execution execution{
      .done = Proto<internal::Done>("build_seconds: 1 run_seconds: 2 transfer_seconds: 3"),
      .was_cold = cold};
  const RunSample sample = RunSample::OfSuccess(execution, reconfiguration, /*wall_seconds=*/10);
  EXPECT_EQ(sample.seconds, 2);
  return sample.preparation.value_or(predictors::Preparation{});
}

TEST(RunSample, CountsUnexplainedTimeAsBuildingOnlyIfSomethingWasPrepared) {
  using ::testing::FieldsAre;
  EXPECT_THAT(PreparationOf(false, Reconfiguration::kNone), FieldsAre(false, false, 1));
  EXPECT_THAT(PreparationOf(true, Reconfiguration::kNone), FieldsAre(true, false, 5));
  EXPECT_THAT(PreparationOf(true, Reconfiguration::kFromSource), FieldsAre(true, true, 5));
  EXPECT_THAT(PreparationOf(true, Reconfiguration::kFromBinary), FieldsAre(false, true, 5));
}

TEST(RunSample, AFailureTeachesOnlyIfTheRunWasStoppedFarPastItsEstimate) {
  const auto seconds_of = [](const std::string& kind, bool recalled, double ran_seconds) {
    const Execution execution{.done = Proto<internal::Done>("failure { kind: " + kind + " }"),
                              .unfinished_seconds = ran_seconds};
    const auto sample =
        RunSample::OfFailure(execution, recalled, Proto<v1::Estimate>("seconds: 1"));
    EXPECT_FALSE(sample && sample->preparation);
    return sample ? sample->seconds : 0;
  };
  EXPECT_EQ(seconds_of("TIMEOUT", false, 5), 5);
  EXPECT_EQ(seconds_of("DEVICE", true, 5), 5);
  EXPECT_EQ(seconds_of("DEVICE", false, 5), 0);
  EXPECT_EQ(seconds_of("TIMEOUT", false, 1.5), 0);
}

TEST(FpgaState, IsReconfiguredForAnotherBinaryButNotForAnotherOfItsKernels) {
  const auto first = Proto<v1::Request>("kernel: 'k1' kernel_name: 'blur'");
  const auto second = Proto<v1::Request>("kernel: 'k2' kernel_name: 'sharpen'");
  const ProgramFetcher::Binary binary{.checksum = "sum", .name = "filters.aocx"};
  FpgaState fpga;
  EXPECT_EQ(fpga.NoteRun(first, &binary), Reconfiguration::kFromBinary);
  EXPECT_EQ(fpga.NoteRun(second, &binary), Reconfiguration::kNone);
  EXPECT_EQ(fpga.name(), "filters.aocx");
  EXPECT_EQ(fpga.NoteRun(second, nullptr), Reconfiguration::kFromSource);
  EXPECT_EQ(fpga.NoteRun(second, nullptr), Reconfiguration::kNone);
  EXPECT_EQ(fpga.loaded(), "k2");
  EXPECT_EQ(fpga.name(), "sharpen");
}

}  // namespace
}  // namespace encke::worker
