#include "tuning/search.h"

#include <cmath>
#include <numeric>

#include "tests/support/support.h"
#include "tuning/tables.h"

namespace encke::tuning {
namespace {

using ::testing::ElementsAre;
using testing::FailsWith;
using testing::Must;

// 4,096 configurations, whose time is 1 at the optimum and grows with the distance from it.
class Searching : public ::testing::Test {
 protected:
  Searching() {
    table_.values.assign(4, {"1", "2", "4", "8", "16", "32", "64", "128"});
    for (uint32_t row = 0; row < 4096; ++row) {
      for (int shift = 0; shift < 12; shift += 3) table_.cells.push_back(row >> shift & 7);
    }
  }

  // Returns the least time that it finds.
  double Search(std::array<int, 4> optimum, int runs, uint64_t seed) {
    std::vector<size_t> untried(table_.size());
    std::iota(untried.begin(), untried.end(), 0);
    History own;
    double least = INFINITY;
    while (std::ssize(own) < runs) {
      const size_t row = Suggest(table_, untried, own, others_, seed);
      EXPECT_EQ(std::erase(untried, row), 1);
      double time = 1;
      for (int i = 0; i < 4; ++i)
        time += 0.1 * std::pow(static_cast<int>(table_.cells[4 * row + i]) - optimum[i], 2);
      const bool fails = table_.cells[4 * row] + table_.cells[4 * row + 1] > 11;
      own.push_back({row, fails ? std::nullopt : std::optional(time)});
      if (!fails) least = std::min(least, time);
    }
    others_.push_back(own);
    return least;
  }

  ConfigurationTable table_;
  std::vector<History> others_;
};

// Of all configurations, 0.8% are within 1.25, so chance would find one in a third of the searches.
TEST_F(Searching, ComesNearTheOptimumAndASimilarDeviceStartsThere) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    others_.clear();
    EXPECT_LT(Search({5, 2, 6, 1}, 50, seed), 1.25);
    EXPECT_LT(Search({5, 2, 5, 1}, 10, seed), 1.35);
  }
}

TEST_F(Searching, RecoversFromADeviceThatMisleads) {
  Search({0, 7, 0, 7}, 40, 1);
  EXPECT_LT(Search({6, 1, 6, 1}, 50, 1), 1.45);
}

TEST(Tables, AreReadAsSpreadsheetsSaveThem) {
  for (const auto& [space, history] :
       {std::pair("a,b\n1,x\n2,x\n2,y\n", "a,b,device,seconds\n1,x,gpu,0.5\n2,y,gpu,\n2,x,cpu,1\n"),
        {"\xEF\xBB\xBF"
         "a;b\r\n\r\n1;x\r\n 2 ;\"x\"\r\n2;y\r\n;\r\n",
         "Device;B;A;Seconds\r\nGPU;x;1;0,5\r\ngpu;y;2\r\ncpu;x;2;1\r\n"}}) {
    SearchTables tables = Must(SearchTables::ReadSpace(space));
    Must(tables.ReadHistory(history));
    EXPECT_THAT(Must(tables.Suggest("Gpu", 0)), ElementsAre("2", "x"));
    Must(tables.ReadHistory("a,b,device,seconds\n2,x,gpu,1\n"));
    EXPECT_TRUE(FailsWith(tables.Suggest("gpu", 0), "tried every configuration"));
  }
}

TEST(Tables, AMistakeIsNamedWithItsLine) {
  EXPECT_TRUE(FailsWith(SearchTables::ReadSpace("a,b\n"), "a row for each configuration"));
  EXPECT_TRUE(FailsWith(SearchTables::ReadSpace("a,b\n1\n"), "line 2: b has no value"));
  SearchTables tables = Must(SearchTables::ReadSpace("a\n1\n"));
  EXPECT_TRUE(FailsWith(tables.ReadHistory("a,seconds\n"), "no column named device"));
  EXPECT_TRUE(
      FailsWith(tables.ReadHistory("a,device,seconds\n2,d,1\n"), "line 2: the space has no such"));
  EXPECT_TRUE(FailsWith(tables.ReadHistory("a,device,seconds\n1,d,soon\n"), "seconds is 'soon'"));
}

}  // namespace
}  // namespace encke::tuning
