// Real executor processes, which are started and stopped but given no job.
#include "worker/run/executor_pool.h"

#include "base/files.h"
#include "tests/support/support.h"

namespace encke::worker {
namespace {

class ExecutorPoolTest : public ::testing::Test {
 protected:
  ExecutorProcess* Acquire(const std::string& user) {
    return testing::Must(pool_.Acquire({v1::API_OPENCL, user}));
  }

  TemporaryFolder folder_ = testing::Must(TemporaryFolder::Create());
  Confinement confinement_ =
      testing::Must(Confinement::Create({.enabled = false}, {}, folder_.path()));
  FoundDevice device_{
      .device = testing::Proto<v1::Device>("kind: CPU runtimes { api: API_OPENCL }"),
      .launchers = {{.program = "encke-executor-opencl", .confinement = &confinement_}}};
  size_t stops_ = 0;
  ExecutorPool pool_{device_, folder_.path(), [this] { ++stops_; }};
};

TEST_F(ExecutorPoolTest, EachUserKeepsAnExecutorOfItsOwn) {
  ExecutorProcess* anns = Acquire("ann");
  EXPECT_NE(Acquire("bob"), anns);
  EXPECT_EQ(Acquire("ann"), anns);
  EXPECT_EQ(stops_, 0);
  pool_.StopAll();
  EXPECT_EQ(pool_.size(), 0);
  EXPECT_EQ(stops_, 2);
}

TEST_F(ExecutorPoolTest, StopsOneToMakeRoomPastItsLimit) {
  for (size_t user = 0; user <= ExecutorPool::kMaxExecutors; ++user) Acquire(std::to_string(user));
  EXPECT_EQ(pool_.size(), ExecutorPool::kMaxExecutors);
  EXPECT_EQ(stops_, 1);
}

TEST_F(ExecutorPoolTest, AnFpgaHasOneAtATime) {
  device_.device.set_kind(v1::Device::FPGA);
  Acquire("ann");
  Acquire("bob");
  EXPECT_EQ(pool_.size(), 1);
  EXPECT_EQ(stops_, 1);
}

TEST_F(ExecutorPoolTest, KeepsNothingOfOneThatCannotStart) {
  device_.launchers[0].program = "absent";
  EXPECT_TRUE(testing::FailsWith(pool_.Acquire({v1::API_OPENCL, "ann"}), "absent"));
  EXPECT_EQ(pool_.size(), 0);
}

}  // namespace
}  // namespace encke::worker
