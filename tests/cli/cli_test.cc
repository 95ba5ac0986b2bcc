#include "cli/input/flag_values.h"
#include "cli/input/tuple_text.h"
#include "cli/output/console.h"
#include "cli/output/job_summary.h"
#include "cli/output/json.h"
#include "tests/support/support.h"

namespace encke::cli {
namespace {

using ::testing::ElementsAre;
using testing::FailsWith;
using ::testing::HasSubstr;
using testing::Must;
using ::testing::Not;
using testing::Proto;

TEST(TupleText, AFieldIsReadAsTheSameWordsAreInATemplate) {
  for (const char* words : {"size =4", "size==4"}) {
    const v1::Field field = testing::Must(ParseField(words));
    EXPECT_EQ(field.name(), "size");
    EXPECT_EQ(field.value().integer(), 4);
  }
}

TEST(FlagValues, SizesAreWholeNumbersBetweenCommas) {
  EXPECT_THAT(Must(SizesFlag("--global", "640,480")), ElementsAre(640, 480));
  for (const char* text : {"", "8,", "-1", "1e6", "4x4", "99999999999999999999"}) {
    EXPECT_TRUE(FailsWith(SizesFlag("--global", text), "--global")) << text;
  }
  EXPECT_TRUE(FailsWith(SizesFlag("--global", "1,000,000"), "commas"));
}

TEST(FlagValues, ANamedValueSplitsAtItsFirstSign) {
  const auto named = Must(NamedFlags("--arg", "NAME=VALUE", {"x=@a=b.npy"}));
  ASSERT_EQ(named.size(), 1);
  EXPECT_EQ(named[0].name, "x");
  EXPECT_EQ(named[0].value, "@a=b.npy");
  for (const char* word : {"x", "x=", "=1"}) {
    EXPECT_TRUE(FailsWith(NamedFlags("--arg", "NAME=VALUE", {word}), "write --arg NAME=VALUE"));
  }
  EXPECT_TRUE(FailsWith(NamedFlags("--arg", "", {"x=1", "x=2"}), "x is given twice"));
  EXPECT_TRUE(FailsWith(NamedFlags("--arg", "", {"\xff=1"}), "not UTF-8"));
}

TEST(TupleText, AValueHasTheKindThatItLooksLikeAndIsShownSoThatItReadsBack) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"-7", "integer: -7"},     {"8KiB", "integer: 8192"},  {"2.0", "real: 2"},
      {"1e-3", "real: 0.001"},   {"true", "flag: true"},     {"5m", R"(text: "5m")"},
      {"nan", R"(text: "nan")"}, {R"("7")", R"(text: "7")"}, {"1.2.3", R"(text: "1.2.3")"},
      {"a b", R"(text: "a b")"}, {"", R"(text: "")"},        {"007", R"(text: "007")"}};
  for (const auto& [text, expected] : cases) {
    const v1::Value value = Must(ParseField("f=" + text)).value();
    EXPECT_EQ(value.ShortDebugString(), expected);
    EXPECT_EQ(Must(ParseField("f=" + FormatValue(value))).value().ShortDebugString(), expected);
  }
  EXPECT_TRUE(FailsWith(ParseField("f=9223372036854775808"), "64-bit"));
  EXPECT_TRUE(FailsWith(ParseField("f>=1"), "FIELD=VALUE"));
}

TEST(TupleText, Conditions) {
  const auto parsed = [](const char* text) {
    return Must(ParseCondition(text)).ShortDebugString();
  };
  EXPECT_EQ(parsed("f=*"), R"(field: "f")");
  EXPECT_EQ(parsed("f<3"), R"(field: "f" upper { value { integer: 3 } exclusive: true })");
  EXPECT_EQ(parsed("f >= 1KiB"), R"(field: "f" lower { value { integer: 1024 } })");
  EXPECT_EQ(parsed("f=1..2.5"),
            R"(field: "f" lower { value { integer: 1 } } upper { value { real: 2.5 } })");
  EXPECT_EQ(parsed("f==1"), parsed("f=1"));
  EXPECT_EQ(parsed("f=../up"), R"(field: "f" equals { text: "../up" })");
  for (const char* text : {"f", "=1", "f!=1", "f>"})
    EXPECT_FALSE(ParseCondition(text).ok()) << text;
}

TEST(Reports, AnExplanationSetsActualBelowPredicted) {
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

TEST(Reports, AWorkersTextCanNeitherDriveTheTerminalNorFakeARow) {
  const auto device = Proto<v1::Device>(R"(id: "w/cpu0" name: "x\033[2J\302\233\nw/gpu0")");
  EXPECT_THAT(DevicesTable({device}), HasSubstr(R"(x\x1b[2J\x9b\nw/gpu0)"));
  EXPECT_THAT(DevicesJson({device}), HasSubstr(R"("x\u001b[2J\u009b\nw/gpu0")"));
}

TEST(Json, ACandidateIsRejectedOrPredictedButNeverBoth) {
  const auto of = [](const std::string& candidate) {
    return ExplanationJson(Proto<v1::Explanation>("decisions { candidates {" + candidate + "} }"));
  };
  EXPECT_THAT(of(R"(device: "d" rejected: "no")"),
              HasSubstr(R"({"device":"d","rejected":"no","variant":null,"ported_to":null,)"
                        R"("workarounds":[]})"));
  EXPECT_THAT(of("predicted_seconds: 2"), HasSubstr(R"("predicted_seconds":2.0)"));
  EXPECT_THAT(of("predicted_seconds: 2"), Not(HasSubstr("rejected")));
}

TEST(Json, ABodyOfAnUnknownTypeIsKeptInBase64) {
  const auto tuple = Proto<v1::Tuple>(R"(type: "t" body { type_url: "x/y.Z" value: "\377" })");
  EXPECT_THAT(TuplesJson({tuple}), HasSubstr(R"("body":{"@type":"x/y.Z","base64":"/w=="})"));
}

TEST(Console, ExitStatuses) {
  EXPECT_EQ(ExitStatusOf(absl::AbortedError("no compile")), ExitStatus::kFailed);
  EXPECT_EQ(ExitStatusOf(absl::DataLossError("bad checksum")), ExitStatus::kFailed);
  EXPECT_EQ(ExitStatusOf(absl::AlreadyExistsError("same id")), ExitStatus::kWrongRequest);
  EXPECT_EQ(ExitStatusOf(absl::UnavailableError("no broker")), ExitStatus::kNoBroker);
}

}  // namespace
}  // namespace encke::cli
