#include "proto/schema.h"
#include "tests/broker/simulated_pool.h"

namespace encke::broker {
namespace {

constexpr char kAttached[] = "staged: true";
constexpr char kDetached[] = "staged: true detached: true";

void RunToEnd(SimulatedPool& pool, const std::string& id, const std::string& request,
              const std::string& report = "") {
  pool.Submit(id, request);
  pool.Report(id, report);
}

TEST(Retention, ForgetsAJobWithItsDecisionsAndThenItsKernel) {
  SimulatedPool pool({.age = absl::Hours(2)});
  pool.AddDevice("a/cpu0");
  RunToEnd(pool, "j", "");
  pool.Pass(absl::Minutes(119));
  pool.MakeDurable();
  pool.Crash();
  EXPECT_TRUE(pool.Knows("j"));
  pool.Pass(absl::Minutes(1));
  EXPECT_FALSE(pool.Knows("j"));
  EXPECT_TRUE(pool.Explain("j").empty());
  EXPECT_NE(pool.space().Find(schema::kKernel, "k"), nullptr);
  pool.Pass(absl::Hours(1));
  EXPECT_EQ(pool.space().Find(schema::kKernel, "k"), nullptr);
}

TEST(Retention, NeverForgetsAJobThatWaitsOrItsKernel) {
  SimulatedPool pool({.age = absl::Seconds(1), .record_bytes = 1});
  pool.Submit("j");
  pool.Pass(absl::Hours(1000));
  EXPECT_TRUE(pool.Knows("j"));
  EXPECT_NE(pool.space().Find(schema::kKernel, "k"), nullptr);
}

TEST(Retention, AFloodOfAttachedJobsSparesTheKeptOnes) {
  SimulatedPool pool({.record_bytes = 50'000});
  pool.AddDevice("a/cpu0");
  RunToEnd(pool, "kept", kAttached);
  RunToEnd(pool, "kept too", kAttached);
  for (int i = 0; i < 200; ++i) RunToEnd(pool, std::to_string(i), "");
  EXPECT_TRUE(pool.Knows("kept"));
  EXPECT_FALSE(pool.Knows("100"));
  EXPECT_TRUE(pool.Knows("190"));
}

TEST(Retention, LargeOutputsPushOutOnlyOlderLargeOutputs) {
  SimulatedPool pool({.buffer_bytes = 2500});
  pool.AddDevice("a/cpu0");
  const auto output = [](int size) {
    return "outputs { array { buffer: 'b' size_bytes: " + std::to_string(size) + " } }";
  };
  RunToEnd(pool, "small", kAttached);
  for (const char* id : {"1", "2", "3"}) RunToEnd(pool, id, kAttached, output(1000));
  EXPECT_FALSE(pool.Knows("1"));
  EXPECT_TRUE(pool.Knows("2"));
  RunToEnd(pool, "huge", kAttached, output(9000));
  EXPECT_FALSE(pool.Knows("3"));
  EXPECT_TRUE(pool.Knows("huge"));
  EXPECT_TRUE(pool.Knows("small"));
}

void Fetch(SimulatedPool& pool, const std::string& id) {
  v1::Receipt receipt;
  receipt.set_completed_unix_us(absl::ToUnixMicros(pool.now()));
  v1::Transaction transaction;
  schema::AddPut(transaction, schema::kReceipt, SimulatedPool::KeyOf(id), receipt);
  pool.Apply(transaction);
}

TEST(Retention, AnUnfetchedResultHasNoAgeAndAFetchedOneAgesFromThen) {
  SimulatedPool pool;
  pool.AddDevice("a/cpu0");
  RunToEnd(pool, "j", kDetached);
  pool.Pass(absl::Hours(24 * 400));
  pool.MakeDurable();
  pool.Crash();
  Fetch(pool, "j");
  pool.Pass(absl::Hours(24 * 7 - 1));
  EXPECT_TRUE(pool.Knows("j"));
  pool.Pass(absl::Hours(1));
  EXPECT_FALSE(pool.Knows("j"));
  EXPECT_EQ(pool.space().Find(schema::kReceipt, SimulatedPool::KeyOf("j")), nullptr);
}

TEST(Retention, TheModelsThatRanLongestAgoMakeRoom) {
  SimulatedPool pool;
  v1::Model model;
  model.set_kernel_name(std::string(kMaxModelBytes / 4, 'x'));
  for (const char* key : {"a", "b", "c", "a", "d"}) {
    v1::Transaction transaction;
    schema::AddPut(transaction, schema::kModel, key, model);
    pool.Apply(transaction);
  }
  EXPECT_EQ(pool.space().Find(schema::kModel, "b"), nullptr);
  for (const char* key : {"a", "c", "d"})
    EXPECT_NE(pool.space().Find(schema::kModel, key), nullptr);
}

}  // namespace
}  // namespace encke::broker
