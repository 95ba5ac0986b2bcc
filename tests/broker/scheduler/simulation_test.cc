// Seeded runs of submissions, failures and broker crashes, with invariants checked at each step.
#include <random>

#include "tests/broker/simulated_pool.h"

namespace encke::broker {
namespace {

class Simulation : public ::testing::TestWithParam<int>, public SimulatedPool {
 protected:
  size_t Below(size_t bound) { return random_() % bound; }
  std::string AnyWorker() { return "w" + std::to_string(Below(4)); }

  std::string AttemptIdOf(const v1::JobAssignment& assignment) const {
    const std::string& id = assignment.request().id();
    return Where(id) == assignment.device() ? id : id + "^";
  }

  void Act() {
    const std::vector<v1::JobAssignment> assignments = Assignments();
    const size_t roll = Below(100);
    if (roll < 30) {
      const std::array texts = {"", "priority: 1", "require: 'worker=w0'", "prefer: 'worker=w1'",
                                "device_timeout_seconds: 2"};
      const std::string id = std::to_string(next_id_++);
      Submit(id, texts[next_id_ % texts.size()]);
      jobs_[id] = texts[next_id_ % texts.size()];
    } else if (roll < 65 && !assignments.empty()) {
      const std::array texts = {"", "", "failure { kind: CRASH }", "failure { kind: BUILD }",
                                "failure { kind: DEVICE }"};
      Report(AttemptIdOf(assignments[Below(assignments.size())]), texts[Below(texts.size())]);
    } else if (roll < 73) {
      AddDevice(AnyWorker() + "/cpu0", Below(4) == 0 ? "state: DRAINING" : "");
    } else if (roll < 78) {
      Teach(AnyWorker() + "/cpu0", Below(2) == 0 ? 0.001 : 0.5);
    } else if (roll < 82) {
      Lose(AnyWorker());
    } else if (roll < 90) {
      Pass(absl::Milliseconds(Below(3000)));
    } else if (roll < 93 && next_id_ > 0) {
      const std::string id = std::to_string(next_id_ - 1);
      if (Knows(id) && Job(id).state() < v1::Job::SUCCEEDED) Cancel(id);
    } else if (roll < 98) {
      MakeDurable();
      durable_jobs_ = jobs_;
      durable_results_ = results_;
    } else {
      Crash();
      jobs_ = durable_jobs_;
      results_ = durable_results_;
    }
  }

  void CheckInvariants() {
    for (const auto& [id, text] : jobs_) {
      const v1::Job job = Job(id);
      if (job.state() >= v1::Job::SUCCEEDED) results_.try_emplace(id, job.SerializeAsString());
      if (results_.contains(id)) {
        ASSERT_EQ(job.SerializeAsString(), results_[id]) << "job " << id << " has a second result";
        ASSERT_EQ(Where(id) + Where(id + "^"), "");
      }
      if (text.starts_with("require")) {
        ASSERT_THAT(Where(id) + Where(id + "^"), ::testing::AnyOf("", "w0/cpu0"));
      }
    }
    for (const v1::JobAssignment& assignment : Assignments()) {
      ASSERT_TRUE(scheduler().pool().devices().contains(assignment.device()));
    }
    size_t queued = 0;
    for (const auto& [id, device] : scheduler().pool().devices()) queued += device.queue.size();
    ASSERT_EQ(queued, Assignments().size());
  }

  std::mt19937 random_{static_cast<unsigned>(GetParam())};
  int next_id_ = 0;
  // By id: what was submitted, and the first result seen.
  std::map<std::string, std::string> jobs_, durable_jobs_, results_, durable_results_;
};

TEST_P(Simulation, EveryDurableJobEndsInExactlyOneResult) {
  for (int step = 0; step < 400; ++step) {
    Act();
    ASSERT_NO_FATAL_FAILURE(CheckInvariants()) << "at step " << step;
  }
  // A job whose kernel did not build on w0 may need any other device.
  for (int i = 0; i < 4; ++i) AddDevice("w" + std::to_string(i) + "/cpu0");
  while (!Assignments().empty()) Report(AttemptIdOf(Assignments()[0]));
  CheckInvariants();
  EXPECT_GT(jobs_.size(), 20);
  EXPECT_EQ(results_.size(), jobs_.size());
  for (const auto& [id, text] : jobs_) {
    EXPECT_LE(std::ranges::count_if(Explain(id),
                                    [](const v1::Decision& decision) {
                                      return decision.failure().kind() == v1::Failure::CRASH;
                                    }),
              3);
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, Simulation, ::testing::Range(0, 20));

}  // namespace
}  // namespace encke::broker
