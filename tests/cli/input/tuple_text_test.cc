#include "cli/input/tuple_text.h"

#include "tests/support/support.h"

namespace encke::cli {
namespace {

using testing::FailsWith;
using testing::Must;

TEST(TupleText, AFieldIsReadAsTheSameWordsAreInATemplate) {
  for (const char* words : {"size =4", "size==4"}) {
    const v1::Field field = Must(ParseField(words));
    EXPECT_EQ(field.name(), "size");
    EXPECT_EQ(field.value().integer(), 4);
  }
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

}  // namespace
}  // namespace encke::cli
