#include "broker/jobs/submission.h"
#include "proto/schema.h"
#include "tests/broker/simulated_pool.h"

namespace encke::broker {
namespace {

class FairShares : public ::testing::Test, public SimulatedPool {
 protected:
  FairShares() {
    Teach("a/cpu0", 1);
    AddDevice("a/cpu0");
  }

  void SubmitMany(const std::string& user, int count) {
    for (int i = 0; i < count; ++i) {
      const v1::Request request = RequestOf(absl::StrCat(user, "/", ++submitted_));
      testing::Must(space().Apply(Admit(space(), request, SubmissionKind::kNew, 0)));
    }
    Pass(absl::ZeroDuration());
  }

  std::string Running() const {
    const v1::Request request = Assignments().at(0).request();
    return schema::JobKey(request.user(), request.id());
  }

  // Ends the job that is running, and gives its user.
  std::string Finish(double seconds = 1) {
    const std::string key = Running();
    Pass(absl::Seconds(seconds));
    Report(key);
    return schema::UserOf(key);
  }

  int submitted_ = 0;
};

TEST_F(FairShares, AHundredThousandJobsDelayAnothersOneByOneJob) {
  SubmitMany("ann", 100'000);
  for (int i = 0; i < 10; ++i) Finish();
  Submit("bob/only");
  EXPECT_NEAR(Explain("bob/only").back().candidates(0).predicted().wait(), 1, 0.1);
  EXPECT_EQ(Finish(), "ann");
  EXPECT_EQ(Running(), "bob/only");
}

TEST_F(FairShares, AreOfDeviceTimeAndNotOfJobs) {
  SubmitMany("long", 100);
  SubmitMany("short", 500);
  std::map<std::string, double> seconds;
  for (int i = 0; i < 400; ++i) {
    const double takes = Running().starts_with("long") ? 2 : 0.25;
    seconds[Finish(takes)] += takes;
  }
  EXPECT_NEAR(seconds["long"], seconds["short"], 4);
}

TEST_F(FairShares, PriorityOrdersOnlyItsOwnUsersJobs) {
  SubmitMany("ann", 3);
  Submit("bob/low", "priority: -5");
  Submit("ann/high", "priority: 1000");
  Submit("ann/higher", "priority: 2000");
  Submit("bob/plain");
  std::vector<std::string> order;
  for (int i = 0; i < 4; ++i) {
    Finish();
    order.push_back(Running());
  }
  EXPECT_EQ(order[0], "bob/plain");
  std::erase(order, "bob/low");
  EXPECT_THAT(order, ::testing::ElementsAre("bob/plain", "ann/higher", "ann/high"));
}

TEST_F(FairShares, TimeThatNobodyElseWantedIsNotOwed) {
  for (int i = 0; i < 50; ++i) {
    SubmitMany("early", 1);
    Finish();
  }
  SubmitMany("late", 50);
  Finish();
  Finish();
  Submit("early/again");
  Finish();
  EXPECT_EQ(Running(), "early/again");
}

TEST_F(FairShares, EachUserIsExpectedToBuildTheKernelOnce) {
  const auto build_of = [&](const std::string& job) {
    Submit(job);
    Finish();
    return Explain(job).at(0).candidates(0).predicted().build();
  };
  EXPECT_EQ(build_of("ann/first"), 0);
  EXPECT_GT(build_of("bob/first"), 0);
  EXPECT_EQ(build_of("bob/second"), 0);
}

TEST_F(FairShares, ExplainCountsTheTurnsOfOthers) {
  SubmitMany("ann", 1000);
  SubmitMany("bob", 10);
  Submit("bob/last");
  const double predicted = Explain("bob/last").back().candidates(0).predicted().wait();
  int waited = 0;
  for (; Running() != "bob/last"; ++waited) Finish();
  EXPECT_NEAR(waited, 21, 1);
  EXPECT_NEAR(predicted, waited, 2);
}

}  // namespace
}  // namespace encke::broker
