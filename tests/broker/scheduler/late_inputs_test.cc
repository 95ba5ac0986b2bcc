// A client that is late with a job's large inputs keeps no device from others.
#include "broker/jobs/submission.h"
#include "proto/schema.h"
#include "tests/broker/simulated_pool.h"

namespace encke::broker {
namespace {

class LateInputs : public ::testing::Test, public SimulatedPool {
 protected:
  static constexpr char kSent[] = "call { bindings { buffer { buffer: 'x' size_bytes: 99999 } } }";

  LateInputs() {
    AddDevice("a/cpu0");
    Teach("a/cpu0", 1);
  }

  uint64_t NewClient() { return testing::Must(space().GrantLease(absl::Seconds(30), now())); }

  void SetLate(const std::string& id, bool late) {
    v1::Transaction transaction;
    if (late) {
      schema::AddPut(transaction, schema::kInputWait, KeyOf(id), v1::Attempt())
          .set_lease(LeaseOf("a"));
    } else {
      schema::AddRemove(transaction, schema::kInputWait, KeyOf(id));
    }
    Apply(transaction);
  }

  const uint64_t client_ = NewClient();
};

TEST_F(LateInputs, OtherClientsGetTheDeviceAndTheJobRunsNextOnceTheyCome) {
  Submit("first", kSent, client_);
  Submit("second", kSent, client_);
  Submit("other", kSent, NewClient());
  EXPECT_EQ(Where("other"), "");

  SetLate("first", true);
  EXPECT_EQ(Where("other"), "a/cpu0");
  EXPECT_EQ(Job("first").state(), v1::Job::PENDING);
  EXPECT_EQ(Explain("second").back().verdict(), v1::Decision::NO_CLIENT);

  SetLate("first", false);
  EXPECT_EQ(Job("other").state(), v1::Job::RUNNING);
  Complete("other", 1);
  EXPECT_EQ(Job("first").state(), v1::Job::RUNNING);
  EXPECT_EQ(Where("second"), "");
  Complete("first", 1);
  EXPECT_EQ(Job("first").attempts(), 1);
  EXPECT_EQ(Where("second"), "a/cpu0");
}

TEST_F(LateInputs, ADeviceWhoseWholeQueueWaitsIsFree) {
  Teach("a/cpu0", 0.001);
  for (int i = 0; i < 100; ++i) Submit(std::to_string(i), kSent, client_);
  const size_t queued = Assignments().size();
  ASSERT_GT(queued, 2);
  for (size_t i = 0; i < queued; ++i) SetLate(std::to_string(i), true);
  Pass(absl::Seconds(20));
  EXPECT_EQ(Assignments().size(), queued);
  // It has no large inputs, so it is placed though its client is the late one.
  Submit("small", "", client_);
  EXPECT_EQ(Job("small").state(), v1::Job::RUNNING);
}

TEST_F(LateInputs, TheClientsOtherJobsGoOnHoweverTheAttemptEnds) {
  for (const char* id : {"cancelled", "failed"}) Submit(id, kSent, client_);
  SetLate("cancelled", true);
  EXPECT_EQ(Where("failed"), "");
  Cancel("cancelled");
  EXPECT_EQ(space().Find(schema::kInputWait, KeyOf("cancelled")), nullptr);

  SetLate("failed", true);
  Report("failed", "failure { kind: TRANSFER }");
  EXPECT_EQ(Job("failed").state(), v1::Job::RUNNING);

  SetLate("failed", true);
  AddDevice("b/cpu0");
  Lose("a");
  EXPECT_EQ(Where("failed"), "b/cpu0");
}

TEST_F(LateInputs, ANewBrokerKnowsWhichAttemptsWait) {
  Submit("late", kSent, client_);
  SetLate("late", true);
  MakeDurable();
  Crash();
  Submit("other");
  EXPECT_EQ(Job("other").state(), v1::Job::RUNNING);
}

TEST_F(LateInputs, OnlyAJobThatWasCancelledForItsClientsAbsenceStartsAfresh) {
  for (const char* id : {"assigned", "queued", "unwanted"}) Submit(id, kSent, client_);
  Cancel("unwanted");
  Pass(absl::Minutes(1));
  const auto classify = [&](const char* id) {
    return testing::Must(ClassifySubmission(space(), RequestOf(id, kSent)));
  };
  EXPECT_EQ(classify("unwanted"), SubmissionKind::kRepeated);
  for (const char* id : {"assigned", "queued"}) {
    EXPECT_EQ(Job(id).state(), v1::Job::CANCELLED);
    Apply(Admit(space(), RequestOf(id, kSent), classify(id), NewClient()));
    Complete(id, 1);
    EXPECT_EQ(Job(id).state(), v1::Job::SUCCEEDED);
    EXPECT_EQ(Job(id).attempts(), 1);
  }
}

}  // namespace
}  // namespace encke::broker
