#include "proto/schema.h"
#include "tests/broker/simulated_pool.h"

namespace encke::broker {
namespace {

using ::testing::HasSubstr;

// A job that should take a second on `a` has taken five, and has a speculative attempt on `b`.
class Speculation : public ::testing::Test, public SimulatedPool {
 protected:
  void Begin(const std::string& text = "") {
    AddDevice("a/cpu0");
    AddDevice("b/cpu0");
    Teach("a/cpu0", 1);
    Teach("b/cpu0", 2);
    Submit("j", text);
    Pass(absl::Seconds(3));
    ASSERT_EQ(Assignments().size(), 1) << "it is past its interval, but not far";
    Pass(absl::Seconds(2));
  }

  std::string SpeculativeDevice() const { return Where("j^"); }
};

TEST_F(Speculation, TheSpeculativeAttemptWinsAndThePrimaryIsRecalled) {
  Begin();
  ASSERT_EQ(Where("j") + " " + SpeculativeDevice(), "a/cpu0 b/cpu0");
  EXPECT_EQ(Job("j").state(), v1::Job::RUNNING);
  Report("j^", "printed: 'second'");
  EXPECT_THAT(Assignments(), ::testing::IsEmpty());
  EXPECT_EQ(Job("j").device() + " " + Job("j").printed(), "b/cpu0 second");
  const std::vector<v1::Decision> decisions = Explain("j");
  ASSERT_EQ(decisions.size(), 2);
  EXPECT_EQ(decisions[0].failure().message(), "the other attempt finished first");
  EXPECT_TRUE(decisions[1].racing() && !decisions[1].has_failure());
  EXPECT_THAT(decisions[1].fallback(), HasSubstr("attempt 1 on a/cpu0 has taken 5"));
}

TEST_F(Speculation, OfTwoReportsAtOnceOneCounts) {
  Begin();
  v1::Transaction both;
  for (const char* key : {"default/j", "default/j^"}) {
    v1::Report report;
    *report.mutable_attempt() =
        schema::Body<v1::JobAssignment>(*space().Find(schema::kAssignment, key)).attempt();
    schema::AddPut(both, schema::kReport, key, report);
  }
  Apply(both);
  EXPECT_EQ(Job("j").state(), v1::Job::SUCCEEDED);
  EXPECT_EQ(Job("j").device(), "a/cpu0");
  EXPECT_THAT(space().Read(testing::Proto<v1::Template>("type: 'report'"), 9),
              ::testing::IsEmpty());
}

TEST_F(Speculation, AnAttemptThatFailsLeavesTheOtherRunning) {
  Begin();
  Lose("a");
  EXPECT_EQ(Where("j") + SpeculativeDevice(), "b/cpu0");
  EXPECT_EQ(Job("j").device(), "b/cpu0");
  Report("j^", "failure { kind: CRASH }");
  EXPECT_EQ(Where("j") + SpeculativeDevice(), "b/cpu0");
  Report("j");
  EXPECT_EQ(Job("j").attempts(), 3);
}

TEST_F(Speculation, AFailedSpeculativeAttemptIsNotRepeated) {
  Begin();
  Report("j^", "failure { kind: BUILD }");
  AddDevice("c/cpu0");
  Pass(absl::Seconds(100));
  EXPECT_EQ(Assignments().size(), 1);
  EXPECT_EQ(Job("j").device(), "a/cpu0");
}

TEST_F(Speculation, ALostSpeculativeAttemptIsRepeatedAfterABackoff) {
  Begin();
  AddDevice("c/cpu0");
  Teach("c/cpu0", 2);
  Lose("b");
  Pass(absl::Seconds(5));
  EXPECT_EQ(SpeculativeDevice(), "");
  Pass(absl::Seconds(15));
  EXPECT_EQ(SpeculativeDevice(), "c/cpu0");
}

TEST_F(Speculation, ATimeoutEndsBoth) {
  Begin();
  Report("j", "failure { kind: TIMEOUT }");
  EXPECT_EQ(Job("j").failure().kind(), v1::Failure::TIMEOUT);
  EXPECT_THAT(Assignments(), ::testing::IsEmpty());
}

TEST_F(Speculation, ANewBrokerAdoptsBothAndCancellingEndsBoth) {
  Begin();
  MakeDurable();
  Crash();
  EXPECT_EQ(Where("j") + " " + SpeculativeDevice(), "a/cpu0 b/cpu0");
  Cancel("j");
  EXPECT_THAT(Assignments(), ::testing::IsEmpty());
  Submit("next", "require: 'worker=b'");
  EXPECT_EQ(Where("next"), "b/cpu0");
}

TEST_F(Speculation, ASpeculativeAttemptThatStragglesYieldsToOtherJobs) {
  Begin();
  Pass(absl::Seconds(100));
  EXPECT_EQ(SpeculativeDevice(), "b/cpu0");
  Submit("next");
  Pass(absl::Seconds(1));
  EXPECT_EQ(Where("j") + " " + Where("next") + SpeculativeDevice(), "a/cpu0 b/cpu0");
}

TEST_F(Speculation, APreferenceIsKept) {
  Begin("prefer: 'worker=a'");
  Pass(absl::Seconds(100));
  EXPECT_EQ(Assignments().size(), 1);
}

}  // namespace
}  // namespace encke::broker
