// Placement among ports, variants and an FPGA's binaries.
#include "tests/broker/simulated_pool.h"

namespace encke::broker {
namespace {

using ::testing::HasSubstr;

class Variants : public ::testing::Test, public SimulatedPool {
 protected:
  Variants() {
    AddKernel("portable", "", "port { program { api: API_CUDA } }");
    for (const std::string name : {"a", "b"}) {
      AddKernel(name, "",
                "program { binary { format: AOCX content { checksum: '" + name + "' } } }");
    }
  }

  void AddGpu(const std::string& id) { AddDevice(id, "kind: GPU runtimes { api: API_CUDA }"); }

  // Runs the board's jobs in 50 ms each, and reconfigures it in a second. Returns their kernels.
  std::string RunBoard(
      int count, const std::function<void()>& after_each = [] {}) {
    std::string order;
    while (std::ssize(order) < count) {
      std::string id;
      for (const v1::JobAssignment& assignment : Assignments()) {
        if (Job(assignment.request().id()).state() == v1::Job::RUNNING) {
          id = assignment.request().id();
        }
      }
      Pass(absl::Milliseconds(order.ends_with(id.at(0)) ? 50 : 1050));
      order += id[0];
      Report(id);
      after_each();
    }
    return order;
  }

  void SubmitBinary(const std::string& name, const std::string& more = "") {
    Submit(absl::StrCat(name, submitted_++), "kernel: '" + name + "' " + more);
  }

  int submitted_ = 0;
};

TEST_F(Variants, APortThatDoesNotBuildCostsTheJobNoAttempt) {
  AddDevice("host/cpu0");
  for (const char* id : {"g1/gpu0", "g2/gpu0", "g3/gpu0", "g4/gpu0"}) AddGpu(id);
  Submit("j", "kernel: 'portable' prefer: 'kind=gpu'");
  for (int i = 0; i < 4; ++i) {
    EXPECT_EQ(Job("j").implementation().ported_to(), v1::API_CUDA);
    Report("j", "failure { kind: BUILD }");
  }
  EXPECT_EQ(Where("j"), "host/cpu0");
  EXPECT_FALSE(Job("j").has_implementation());
}

TEST_F(Variants, ADeviceWithBothLanguagesRunsTheOriginal) {
  AddDevice("g/gpu0", "runtimes {} runtimes { api: API_CUDA max_group_size: 1024 }");
  Submit("native", "kernel: 'portable'");
  EXPECT_EQ(Explain("native")[0].candidates_size(), 1);
  EXPECT_FALSE(Job("native").has_implementation());
  Report("native");
  Submit("ported", "kernel: 'portable' require: 'api=cuda'");
  EXPECT_EQ(Job("ported").implementation().ported_to(), v1::API_CUDA);
}

TEST_F(Variants, ABoardRunsAlternatingJobsInBatches) {
  for (int i = 0; i < 10; ++i) SubmitBinary(i % 2 == 0 ? "a" : "b");
  AddDevice("f/fpga0", "kind: FPGA");
  EXPECT_EQ(RunBoard(10), "aaaaabbbbb");
  EXPECT_THAT(Explain("a8")[0].reason(), HasSubstr("goes ahead of older ones"));
}

TEST_F(Variants, AStreamOfJobsForTheLoadedBinaryStarvesNoOther) {
  AddDevice("f/fpga0", "kind: FPGA");
  for (const char* name : {"a", "a", "a", "a", "b", "a", "a", "a"}) SubmitBinary(name);
  // A batch lasts ten reconfigurations, of 2 s on an unmeasured board: 380 jobs after the first.
  const size_t turn = RunBoard(400, [&] { SubmitBinary("a"); }).find('b');
  EXPECT_GT(turn, 370);
  EXPECT_LT(turn, 390);
}

TEST_F(Variants, BatchingYieldsToPriority) {
  AddDevice("f/fpga0", "kind: FPGA");
  for (int i = 0; i < 8; ++i) SubmitBinary("a");
  SubmitBinary("b", "priority: 1");
  EXPECT_LE(RunBoard(9).find('b'), 2);
}

TEST_F(Variants, EachOfTwoBoardsKeepsItsBinary) {
  AddDevice("f/fpga0", "kind: FPGA loaded: 'b'");
  AddDevice("g/fpga0", "kind: FPGA loaded: 'a'");
  SubmitBinary("a");
  SubmitBinary("b");
  EXPECT_EQ(Where("a0"), "g/fpga0");
  EXPECT_EQ(Where("b1"), "f/fpga0");
}

}  // namespace
}  // namespace encke::broker
