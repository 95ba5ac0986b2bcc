#include "worker/run/device_health.h"

#include "tests/support/support.h"

namespace encke::worker {
namespace {

class DeviceHealthTest : public ::testing::Test {
 protected:
  // How long the quarantine waits after a probe that fails now.
  double FailAndMeasurePause() {
    probe_status_ = absl::InternalError("it hung");
    const absl::Time before = Now();
    EXPECT_TRUE(testing::FailsWith(health_.Probe(task_), "a probe kernel failed too: it hung"));
    const absl::Time due = health_.next_probe().value_or(absl::InfinitePast());
    for (const int seconds : {1, 2, 4, 8, 16, 32, 60}) {
      if (due - absl::Seconds(seconds) >= before && due - absl::Seconds(seconds) <= Now()) {
        return seconds;
      }
    }
    return 0;
  }

  Task task_;
  absl::Status probe_status_;
  std::vector<v1::Api> probed_;
  std::vector<std::string> published_;
  DeviceHealth health_{"lab/gpu0",
                       [this](v1::Api api, Task&) {
                         probed_.push_back(api);
                         return probe_status_;
                       },
                       [this](const std::string& reason) { published_.push_back(reason); }};
};

TEST_F(DeviceHealthTest, APassedProbeClearsTheSuspicionAndTellsNobody) {
  health_.MarkSuspect(v1::API_CUDA);
  EXPECT_TRUE(health_.suspect());
  testing::Must(health_.Probe(task_));
  EXPECT_THAT(probed_, ::testing::ElementsAre(v1::API_CUDA));
  EXPECT_FALSE(health_.suspect() || health_.quarantined());
  EXPECT_THAT(published_, ::testing::IsEmpty());
}

TEST_F(DeviceHealthTest, AQuarantineBacksOffAndIsPublishedOnceAtEachEnd) {
  health_.MarkSuspect(v1::API_OPENCL);
  for (const double seconds : {1, 2, 4, 8, 16, 32, 60, 60}) {
    EXPECT_EQ(FailAndMeasurePause(), seconds);
  }
  EXPECT_THAT(probed_, ::testing::Each(v1::API_OPENCL));
  health_.ProbeSoon();
  EXPECT_LE(health_.next_probe().value_or(absl::InfiniteFuture()), Now());

  probe_status_ = absl::OkStatus();
  testing::Must(health_.Probe(task_));
  EXPECT_FALSE(health_.quarantined());
  EXPECT_THAT(published_, ::testing::ElementsAre("a probe kernel failed: it hung", ""));
  EXPECT_EQ(FailAndMeasurePause(), 1);
}

TEST_F(DeviceHealthTest, ARecalledProbeProvesNothing) {
  health_.MarkSuspect(v1::API_OPENCL);
  probe_status_ = absl::CancelledError("its executor was killed");
  task_.Recall();
  testing::Must(health_.Probe(task_));
  EXPECT_TRUE(health_.suspect());
  EXPECT_FALSE(health_.quarantined());
}

}  // namespace
}  // namespace encke::worker
