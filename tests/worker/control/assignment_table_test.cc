// Tests orders of events around a reconnection, which real processes cannot be made to repeat.
#include "worker/control/assignment_table.h"

#include "tests/support/support.h"

namespace encke::worker {
namespace {

class RecordingStream : public rpc::Stream {
 public:
  void SendBytes(std::string /*serialized*/) override { ADD_FAILURE() << "it is not batched"; }
  void SendBatched(const google::protobuf::Message& message) override {
    for (const auto& request : dynamic_cast<const v1::SessionRequests&>(message).requests()) {
      last_tag = request.tag();
      settled.push_back(request.transaction().operations(0).settle().id());
    }
  }
  void Finish(const absl::Status& /*status*/) override {}
  void Abort(const absl::Status& /*status*/) override {}
  size_t backlog_bytes() const override { return 0; }
  bool listening() const override { return true; }
  void PauseReading() override {}
  void ResumeReading() override {}

  std::vector<uint64_t> settled;
  uint64_t last_tag = 0;
};

class AssignmentTableTest : public ::testing::Test {
 protected:
  AssignmentTableTest() {
    session_.Attach(stream_);
    assignments_.Resume();
  }

  std::shared_ptr<Task> Receive(uint64_t id) {
    v1::Tuple tuple;
    tuple.set_id(id);
    return assignments_.Receive(tuple, v1::JobAssignment());
  }

  std::shared_ptr<RecordingStream> stream_ = std::make_shared<RecordingStream>();
  rpc::Loop loop_;
  BrokerSession session_{loop_};
  AssignmentTable assignments_{session_};
};

TEST_F(AssignmentTableTest, AJobThatEndedWhileTheBrokerWasAwayIsReportedAndNotRunAgain) {
  const auto task = Receive(7);
  assignments_.Suspend();
  assignments_.Report(*task, {});
  EXPECT_EQ(Receive(7), nullptr);
  EXPECT_TRUE(stream_->settled.empty());
  assignments_.Resume();
  EXPECT_THAT(stream_->settled, ::testing::ElementsAre(7));
  EXPECT_EQ(assignments_.unreported(), 0);
}

TEST_F(AssignmentTableTest, ALongRunsReportIsKeptUntilABrokerHasStoredIt) {
  assignments_.Report(*Receive(7), testing::Proto<v1::Report>("times { run: 60 }"));
  assignments_.Suspend();
  session_.Detach();
  session_.Attach(stream_);
  EXPECT_EQ(Receive(7), nullptr);
  assignments_.Resume();
  EXPECT_THAT(stream_->settled, ::testing::ElementsAre(7, 7));
  EXPECT_EQ(assignments_.unreported(), 1);
  session_.Answer(
      testing::Proto<v1::SessionEvent>(absl::StrCat("reply {} tag: ", stream_->last_tag)));
  EXPECT_EQ(assignments_.unreported(), 0);
}

TEST_F(AssignmentTableTest, AReportThatWaitsForOthersLeavesWithTheNextOrElseByItself) {
  assignments_.Report(*Receive(1), {}, /*more_follow=*/true);
  EXPECT_TRUE(stream_->settled.empty());
  assignments_.Report(*Receive(2), {});
  EXPECT_THAT(stream_->settled, ::testing::ElementsAre(1, 2));

  assignments_.Report(*Receive(3), {}, /*more_follow=*/true);
  loop_.AfterEachTurn([this] {
    if (stream_->settled.size() == 3) loop_.Stop();
    return absl::InfiniteFuture();
  });
  loop_.Run();
  EXPECT_EQ(stream_->settled.back(), 3);
}

TEST_F(AssignmentTableTest, OnlyTheJobsThatTheNewBrokerKnowsGoOn) {
  const auto known = Receive(1);
  const auto forgotten = Receive(2);
  assignments_.Suspend();
  Receive(1);
  assignments_.Resume();
  EXPECT_FALSE(known->recalled());
  EXPECT_TRUE(forgotten->recalled());
  // The broker had not recorded that the assignment was taken, so it arrives again as new.
  const auto again = Receive(2);
  assignments_.Report(*forgotten, {});
  assignments_.Report(*known, {});
  EXPECT_THAT(stream_->settled, ::testing::ElementsAre(1));
  EXPECT_EQ(assignments_.running(), 1);
}

TEST(Task, ARecallEndsAWaitAndInterruptsWhatComesAfter) {
  Task task;
  task.Recall();
  EXPECT_TRUE(absl::IsCancelled(task.Await([] { return false; }, After(absl::Hours(1)))));
  bool interrupted = false;
  const auto guard = task.OnRecall([&] { interrupted = true; });
  EXPECT_TRUE(interrupted);
}

}  // namespace
}  // namespace encke::worker
