#include "cli/commands/explain.h"

#include "tests/support/support.h"

namespace encke::cli {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using testing::Proto;

TEST(ExplainCommand, AnExplanationSetsActualBelowPredicted) {
  const auto explanation = Proto<v1::Explanation>(R"(
    job { id: "j" kernel_name: "saxpy" state: SUCCEEDED device: "b/cpu0" attempts: 1
          submitted_unix_us: 1000000 finished_unix_us: 1500000 times { run: 0.004 } }
    decisions {
      attempt { number: 1 } verdict: PLACED chosen: "b/cpu0"
      reason: "the only eligible device" fallback: "the preferred kind=gpu is draining"
      candidates { device: "b/cpu0" basis: "history" predicted_seconds: 0.303
                   predicted { transfer: 0.001 build: 0.3 run: 0.002 } }
      candidates { device: "a/gpu0" rejected: "draining" }
      omitted { devices: 20 rejected: "it lacks fp64" }
      actual { transfer: 0.002 build: 0.49 run: 0.004 } actual_seconds: 0.5 })");
  EXPECT_EQ(ExplanationText(explanation),
            R"(Job j (saxpy) succeeded on b/cpu0 in 500 ms (kernel 4 ms)

Attempt 1: placed on b/cpu0
  Why: the only eligible device
  Fell back: the preferred kind=gpu is draining
    DEVICE    WAIT  TRANSFER  BUILD   RUN   FINISH  BASIS
  * b/cpu0    0     1 ms      300 ms  2 ms  303 ms  history
      actual  0     2 ms      490 ms  4 ms  500 ms
    a/gpu0    rejected: draining
    20 more   rejected: it lacks fp64
)");
}

TEST(ExplainCommand, ACandidateIsRejectedOrPredictedButNeverBoth) {
  const auto of = [](const std::string& candidate) {
    return ExplanationJson(Proto<v1::Explanation>("decisions { candidates {" + candidate + "} }"));
  };
  EXPECT_THAT(of(R"(device: "d" rejected: "no")"),
              HasSubstr(R"({"device":"d","rejected":"no","variant":null,"configuration":null,)"
                        R"("gain":null,"ported_to":null,"workarounds":[]})"));
  EXPECT_THAT(of("predicted_seconds: 2"), HasSubstr(R"("predicted_seconds":2.0)"));
  EXPECT_THAT(of("predicted_seconds: 2"), Not(HasSubstr("rejected")));
}

}  // namespace
}  // namespace encke::cli
