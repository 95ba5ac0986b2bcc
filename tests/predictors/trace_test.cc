#include "predictors/trace.h"

#include "absl/strings/str_replace.h"
#include "tests/support/support.h"

namespace encke::predictors {
namespace {

using testing::Must;

const std::string kHeader =
    "kernel,device,device_kind,work_items,group_size,bytes,scalars,seconds\n";
const std::string kClean = kHeader + "k,d,gpu,4096,64,,3 -4,0.5\nk,e,cpu,1000000,,80,,2e-05\n";

absl::StatusOr<Trace> History(const std::string& text) {
  return Trace::Parse(text, Trace::Purpose::kHistory);
}

std::string Again(const std::string& text) {
  return FormatTrace(ModelsOf(Must(History(text)).rows));
}

TEST(Trace, ReadsAsPeopleSaveIt) {
  const auto with = [](std::initializer_list<std::pair<absl::string_view, absl::string_view>> all) {
    return absl::StrReplaceAll(kClean, all);
  };
  for (const std::string& text :
       {kClean, "\xEF\xBB\xBF" + kClean, with({{"\n", "\r\n"}}), with({{"\n", "\r"}}),
        with({{",", "\t"}}), with({{",", ";"}, {"0.5", "0,5"}}), with({{"\n", ",,\n\n,,,\n"}}),
        with({{",", " , "}}), with({{"work_items", "Work Items"}, {"gpu", "GPU"}}),
        with({{"3 -4", "\"3  -4\""}, {"4096", "4096.0"}, {"1000000", "1E+06"}}),
        with({{"\nk,e", "\n\u00a0k\u200b,e\u202f"}, {"3 -4", "3\u00a0-4"}}),
        "Runs of March,,\n\n" + kClean, kClean.substr(0, kClean.size() - 1),
        std::string("seconds,note,scalars,bytes,group_size,work_items,device_kind,device,kernel\n"
                    "0.5,\"a\nb\",3 -4,,64,4096,gpu,d,k\n2e-5,,,80,,1000000,cpu,e,k\n")}) {
    EXPECT_EQ(Again(text), kClean) << text;
  }
}

TEST(Trace, LetterCaseNeverSilentlyMakesAnotherKernelOrDevice) {
  EXPECT_EQ(Must(History(kClean + "k,D,gpu,1,,,,1\n")).rows[2].device, "d");
  EXPECT_THAT(
      std::string(History(kClean + "K,d,gpu,1,,,,1\n").status().message()),
      ::testing::HasSubstr("line 4: kernel 'K' differs only in letter case from 'k' on line 2"));
}

TEST(Trace, AFaultNamesItsLineAndCause) {
  const std::vector<std::pair<std::string, std::string>> faults = {
      {"k,d,gpu,many,,,,1", "line 5: work_items is 'many'"},
      {"k,d,gpu,0,,,,1", "line 5: work_items is '0'"},
      {"k,d,gpu,4.000,,,,1", "line 5: work_items is '4.000'"},
      {"k,d,gpu,1e30,,,,1", "line 5: work_items is '1e30'"},
      {"k,d,gpu,1,,-8,,1", "line 5: bytes is '-8'"},
      {"k,d,tpu,1,,,,1", "line 5: device_kind is 'tpu'"},
      {"k,d,cpu,1,,,,1", "line 5: device 'd' is a cpu here, and a gpu on line 2"},
      {"k,d,gpu,1,,,2.5,1", "line 5: scalars is '2.5'"},
      {"k,d,gpu,1,,,,nan", "line 5: seconds is 'nan'"},
      {"k,d,gpu,1,,,,-1", "line 5: seconds is '-1'"},
      {"k,d,gpu,1,,,,", "line 5: seconds is ''"},
      {"k,d,gpu,1,,,,0,5", "line 5: the header has 8 cells, and this line 9"},
      {"k,d,gpu,1", "line 5: the header has 8 cells, and this line 4"},
      {",d,gpu,1,,,,1", "line 5: kernel is ''"},
      {"\"k,d,gpu,1,,,,1\n\n", "line 5: a quote is never closed"},
      {"k\"k,d,gpu,1,,,,1", "line 5: a quote is out of place"}};
  for (const auto& [row, message] : faults) {
    for (const char* end : {"", "\n"}) {
      EXPECT_TRUE(testing::FailsWith(History(absl::StrCat(kClean, "\r\n", row, end)), message));
    }
  }
  EXPECT_TRUE(testing::FailsWith(History(""), "there is no header"));
  EXPECT_TRUE(testing::FailsWith(History("kernel,device\n"),
                                 "line 1: the header has no column named device_kind"));
}

TEST(Trace, NamesAndHashesSurviveTheRoundTrip) {
  const std::string hash(32, 'a');
  const std::string text =
      kHeader + "\"f<int, 2>@" + hash + "\",\"a \"\"big\"\" one\",fpga,1,,,,1\n";
  EXPECT_EQ(Again(text), text);
  EXPECT_EQ(ModelsOf(Must(History(text)).rows).at(0).kernel(), hash);
}

TEST(Trace, AnAnswerRepeatsTheQueryAndReplacesItsSeconds) {
  const Trace query =
      Must(Trace::Parse("Kernel;seconds;device;device_kind;work_items;note\nk;9;d;gpu;1;a,b",
                        Trace::Purpose::kQuery));
  const std::array answers = {Prediction{2, 1, 3, 0, Basis::kHistory}};
  EXPECT_EQ(FormatAnswers(query, answers),
            "kernel,device,device_kind,work_items,note,seconds,low,high,basis\n"
            "k,d,gpu,1,\"a,b\",2,1,3,history\n");
}

}  // namespace
}  // namespace encke::predictors
