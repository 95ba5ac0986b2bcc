#include "predictors/history.h"

#include "predictors/nominal.h"
#include "tests/support/support.h"

namespace encke::predictors {
namespace {

using testing::Proto;

v1::Workload Items(uint64_t count, int64_t scalar = 0) {
  v1::Workload workload;
  workload.set_work_items(count);
  workload.set_bytes(4 * count);
  workload.add_scalars(scalar);
  return workload;
}

TEST(History, AnEmptyModelPredictsNothing) { EXPECT_FALSE(Recall({}, Items(8))); }

TEST(History, OneSlowRunDoesNotMoveThePrediction) {
  v1::Model model;
  for (const double seconds : {1.0, 1.0, 9.0}) Record(model, Items(1000), seconds, 0);
  EXPECT_EQ(Recall(model, Items(1000))->seconds, 1.0);
  EXPECT_TRUE(Recall(model, Items(1000))->exact);
}

TEST(History, ALastingChangeDoes) {
  v1::Model model;
  for (int i = 0; i < 20; ++i) Record(model, Items(1000), 1, 0);
  for (int i = 0; i < 3; ++i) Record(model, Items(1000), 4, 0);
  EXPECT_EQ(Recall(model, Items(1000))->seconds, 4);
}

TEST(History, AnotherSizeIsScaledFromTheNearest) {
  v1::Model model;
  Record(model, Items(1000), 0.5, 0);
  Record(model, Items(1'000'000), 1, 0);
  const Recollection recalled = *Recall(model, Items(2'000'000));
  EXPECT_FALSE(recalled.exact);
  EXPECT_NEAR(recalled.seconds, 2, 0.001);
}

TEST(History, IntegerArgumentsTellWorkloadsApart) {
  v1::Model model;
  Record(model, Items(64, 10), 0.001, 0);
  Record(model, Items(64, 1'000'000), 3, 0);
  EXPECT_EQ(Recall(model, Items(64, 10))->seconds, 0.001);
  EXPECT_NEAR(Recall(model, Items(64, 900'000))->seconds, 3, 0.001);
}

TEST(History, ForgetsTheWorkloadThatRanLongestAgo) {
  v1::Model model;
  for (uint64_t size = 1; size <= 100; ++size) {
    Record(model, Items(size), 1, 0);
    Record(model, Items(1), 1, 0);
  }
  EXPECT_EQ(model.entries_size(), 32);
  EXPECT_TRUE(Recall(model, Items(1))->exact);
  EXPECT_FALSE(Recall(model, Items(2))->exact);
}

TEST(Nominal, AGpuWinsLargeLaunchesAndLosesTinyOnes) {
  const auto cpu = Proto<v1::Device>("kind: CPU compute_units: 16 clock_mhz: 3000");
  const auto gpu = Proto<v1::Device>("kind: GPU compute_units: 100 clock_mhz: 1500");
  const auto seconds = [](const v1::Device& device, uint64_t items) {
    return NominalRunSeconds(Items(items), device) + NominalTransferSeconds(0, 4096, device);
  };
  EXPECT_LT(seconds(cpu, 64), seconds(gpu, 64));
  EXPECT_GT(seconds(cpu, 1 << 26), seconds(gpu, 1 << 26));
}

}  // namespace
}  // namespace encke::predictors
