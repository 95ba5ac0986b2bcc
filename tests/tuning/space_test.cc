#include "tuning/space.h"

#include "tests/support/support.h"

namespace encke::tuning {
namespace {

using ::testing::ElementsAre;
using testing::FailsWith;
using testing::Must;

absl::StatusOr<Space> SpaceWith(const std::string& rest) {
  return Space::Parse(testing::Proto<v1::TuningSpace>(R"(
    parameters { name: "TILE" values: ["8", "16", "24", "32"] }
    parameters { name: "UNROLL" values: ["1", "2", "4"] }
    parameters { name: "TYPE" values: ["float", "float4"] })" +
                                                      rest));
}

TEST(Expressions, HaveThePrecedenceOfCAndRealNumbers) {
  const std::vector<std::string> names = {"A", "B"};
  for (const auto& [text, expected] :
       std::vector<std::pair<std::string, double>>{{"A+B*2", 14},
                                                   {" ( A+B ) *2 ", 20},
                                                   {"A-B-1", 1},
                                                   {"A/B", 1.5},
                                                   {"A%B", 2},
                                                   {"-A%B", -2},
                                                   {"ceil(A/B)*B", 8},
                                                   {"floor(A/B)", 1},
                                                   {"min(A,B)+max(A,2*B)", 12},
                                                   {"A<=6==B<5", 1},
                                                   {"A!=6||B>=4&&!A", 0},
                                                   {"!(A<B)", 1},
                                                   {"A - -B", 10},
                                                   {"1e2/.5e3", NAN}}) {
    const auto expression = Expression::Parse(text, names);
    ASSERT_EQ(expression.ok(), !std::isnan(expected)) << text;
    if (expression.ok()) {
      EXPECT_EQ(expression->Evaluate(std::vector<double>{6, 4}), expected) << text;
    }
  }
  EXPECT_THAT(SplitExpressions("min(A,B),2"), ElementsAre("min(A,B)", "2"));
}

TEST(Expressions, TheDeepestThatFitsIsEvaluated) {
  EXPECT_EQ(Must(Expression::Parse(std::string(255, '-') + "1", {})).Evaluate({}), -1);
  EXPECT_TRUE(FailsWith(Expression::Parse(std::string(100'000, '('), {}), "at most 256"));
}

TEST(Spaces, TheFirstConfigurationIsTheFirstThatMeetsTheConditions) {
  const Space space = Must(SpaceWith(R"(conditions: ["TILE>8", "TILE*UNROLL>=32"]
                                        global: "512/UNROLL" local: "TILE")"));
  EXPECT_EQ(space.NameOf(space.first()), "TILE=16 UNROLL=2 TYPE=float");
  EXPECT_THAT(Must(space.SizesOf(space.first())).launch.global(), ElementsAre(256));
  const Space::Listing listing = space.List(/*max_group_size=*/1024);
  EXPECT_EQ(listing.indexes.size(), 14);
  // 24 does not divide the launch, and 32 is too large a group for the second.
  EXPECT_EQ(listing.launchable.size(), 10);
  EXPECT_EQ(space.List(/*max_group_size=*/16).launchable.size(), 4);
}

TEST(Spaces, AMistakeIsNamed) {
  for (const auto& [rest, message] : std::vector<std::pair<std::string, std::string>>{
           {R"(conditions: "TILE=8")", "before '=8'"},
           {R"(conditions: "tile<8")", "tile is not one of the parameters"},
           {R"(conditions: "TILE<8")", "no configuration meets"},
           {R"(conditions: "(TILE<8")", "a ) is missing at the end"},
           {R"(local: "TYPE")", "whose value float is not a number"},
           {R"(parameters { name: "TILE" values: "1" })", "tuned twice"},
           {R"(parameters { name: "A B" values: "1" })", "letters, digits"},
           {R"(parameters { name: "A" values: ["1", "1"] })", "has the value 1 twice"},
           {R"(parameters { name: "A" values: "1\n#error" })", "no space"},
           {"tolerance: 1", "below 1"}}) {
    EXPECT_TRUE(FailsWith(SpaceWith(rest), message));
  }
  EXPECT_TRUE(FailsWith(Must(SpaceWith(R"(global: "100/TILE")")).SizesOf(0), "comes to 12.5"));
}

TEST(Spaces, HaveAtMostAHundredThousandConfigurations) {
  v1::TuningSpace given;
  for (const char* name : {"A", "B", "C", "D", "E"}) {
    v1::TuningSpace::Parameter& parameter = *given.add_parameters();
    parameter.set_name(name);
    for (int value = 0; value < 10; ++value) parameter.add_values(std::to_string(value));
  }
  const Space::Listing listing = Must(Space::Parse(given)).List(1);
  ASSERT_EQ(listing.launchable.size(), 100'000);
  History history;
  for (size_t row = 0; row < 20; ++row)
    history.push_back({row * 4999, 1.0 + static_cast<double>(row)});
  EXPECT_LT(Suggest(listing.table, listing.launchable, history, {}, 1), 100'000);
  given.mutable_parameters(0)->add_values("10");
  EXPECT_TRUE(FailsWith(Space::Parse(given), "more than 100000 configurations"));
}

}  // namespace
}  // namespace encke::tuning
