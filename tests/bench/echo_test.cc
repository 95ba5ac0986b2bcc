#include "bench/echo.h"

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/files.h"
#include "tests/support/support.h"

namespace encke::bench {
namespace {

using rpc::Address;
using testing::FailsWith;
using testing::Must;

// The echo server never returns, so it gets a process of its own.
TEST(EchoDeathTest, TimesEachRoundTrip) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto serve_and_time = [] {
    const absl::Status failure = ServeEcho({.host = "127.0.0.1"}, [](const Address& bound) {
      std::thread([bound] {
        const std::vector<double> seconds = Must(TimeEcho(bound, 50));
        const auto timed = std::ranges::count_if(seconds, [](double each) { return each > 0; });
        _exit(static_cast<int>(timed));
      }).detach();
    });
    Must(failure);
  };
  EXPECT_EXIT(serve_and_time(), ::testing::ExitedWithCode(50), "");
}

TEST(Echo, TimingNeedsAnEchoServer) {
  const TemporaryFolder folder = Must(TemporaryFolder::Create());
  EXPECT_TRUE(FailsWith(TimeEcho({.path = folder.path() / "a b%#.sock"}, 1), "no echo"));
}

}  // namespace
}  // namespace encke::bench
