#include "cli/input/flag_values.h"

#include "tests/support/support.h"

namespace encke::cli {
namespace {

using ::testing::ElementsAre;
using testing::FailsWith;
using testing::Must;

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

}  // namespace
}  // namespace encke::cli
