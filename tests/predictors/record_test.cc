#include "predictors/record.h"

#include <random>

#include "tests/support/support.h"

namespace encke::predictors {
namespace {

using testing::FailsWith;
using testing::Proto;

v1::Model Named() { return Proto<v1::Model>("kernel: 'k' device: 'w/gpu0' hardware: 'h'"); }

TEST(Record, AModelStaysSmallHoweverManyJobsRun) {
  v1::Model model = Named();
  std::mt19937 random(1);
  v1::Workload workload;
  for (int i = 0; i < 5000; ++i) {
    workload.set_work_items(1 + (random() >> random() % 32));
    Record(model, workload, 0.5);
  }
  EXPECT_EQ(model.runs(), 5000);
  EXPECT_EQ(model.total_seconds(), 2500);
  EXPECT_EQ(model.sample_size(), kMaxSampledRuns);
  EXPECT_LT(model.ByteSizeLong(), 2000);
  testing::Must(CheckModel(model));
}

TEST(Record, AFloodOfOneSizeLeavesTheOthersKnown) {
  v1::Model model = Named();
  Record(model, Proto<v1::Workload>("work_items: 1000000"), 7);
  for (int i = 1; i <= 1000; ++i) Record(model, Proto<v1::Workload>("work_items: 64"), i);
  EXPECT_EQ(model.sample(0).seconds(), 7);
  EXPECT_EQ(model.sample().rbegin()->seconds(), 1000);
}

TEST(Record, AJobOfManyLaunchesCountsAsOneOfThem) {
  v1::Model model = Named();
  Record(model, Proto<v1::Workload>("work_items: 64 launches: 100"), 2,
         Proto<v1::Estimate>("seconds: 4"));
  EXPECT_EQ(model.sample(0).seconds(), 0.02);
  EXPECT_EQ(model.sample(0).predicted_seconds(), 0.04);
  EXPECT_EQ(model.sample(0).workload().launches(), 0);
}

TEST(Record, AModelThatNoWorkerCouldHaveMadeIsRefused) {
  for (const char* flaw :
       {"sample { seconds: nan }", "sample { seconds: 0 }", "widening: inf", "build_seconds: -1",
        "sample { seconds: 1 workload { operations: inf } }"}) {
    v1::Model model = Named();
    Record(model, {}, 1);
    model.set_runs(9);
    model.MergeFrom(Proto<v1::Model>(flaw));
    EXPECT_TRUE(FailsWith(CheckModel(model), "finite")) << flaw;
  }
  EXPECT_TRUE(FailsWith(CheckModel(Named()), "from 1 to 64"));
}

}  // namespace
}  // namespace encke::predictors
