#include "executor/staging.h"

#include "absl/strings/match.h"
#include "base/files.h"
#include "base/mapping.h"
#include "tests/executor/harness.h"

namespace encke::executor {
namespace {

using testing::Attached;
using testing::FailsWith;
using testing::MakeCall;
using testing::Must;

absl::StatusOr<std::vector<HostBuffer>> Stage(Staging& staging, const v1::Call& call,
                                              std::span<const Fd> files) {
  return staging.Stage(call, files);
}

bool IsMapped(const std::string& name) {
  return absl::StrContains(Must(ReadFile("/proc/self/maps", kMiB)), "memfd:" + name);
}

TEST(StagingTest, ReusedMemoryIsZeroedAgain) {
  Staging staging;
  const std::span<char> first =
      Must(Stage(staging, MakeCall("", {testing::Input({7, 8})}), {}))[0].bytes;
  staging.Recycle();
  const std::span<char> second =
      Must(Stage(staging, MakeCall("", {testing::Zeros(2)}), {}))[0].bytes;
  EXPECT_EQ(second.data(), first.data());
  EXPECT_EQ(std::string(second.data(), second.size()), std::string(8, '\0'));
}

TEST(StagingTest, KeepsOnlySmallFilesMappedAndOnlyUntilRelease) {
  Staging staging;
  std::vector<Fd> files;
  files.push_back(Must(CreateMemoryFile("small", kMiB)));
  files.push_back(Must(CreateMemoryFile("large", 2 * kGiB)));
  Must(Stage(staging, MakeCall("", {Attached(kMiB, true), Attached(2 * kGiB, false)}), files));
  EXPECT_TRUE(IsMapped("large"));
  staging.Recycle();
  EXPECT_FALSE(IsMapped("large"));
  EXPECT_TRUE(IsMapped("small"));
  staging.Release();
  EXPECT_FALSE(IsMapped("small"));
}

TEST(StagingTest, RefusesMalformedCalls) {
  Staging staging;
  const Fd file = Must(CreateMemoryFile("short", 10));
  const auto stage = [&](const std::vector<v1::Binding>& bindings) {
    return Stage(staging, MakeCall("", bindings), {&file, 1});
  };
  EXPECT_TRUE(FailsWith(stage({Attached(11, false)}), "has 10 of 11 bytes"));
  EXPECT_TRUE(FailsWith(stage({Attached(4, false), Attached(4, false)}), "was not attached"));
  EXPECT_TRUE(FailsWith(stage({testing::Proto<v1::Binding>("same_as: 5")}), "not a buffer"));
  EXPECT_TRUE(FailsWith(stage({testing::Proto<v1::Binding>("same_as: 0")}), "not a buffer"));
  EXPECT_TRUE(FailsWith(stage({v1::Binding()}), "no value"));
  EXPECT_TRUE(FailsWith(stage({testing::Zeros(uint64_t{1} << 57)}), "cannot map"));
  EXPECT_TRUE(FailsWith(stage({Attached(UINT64_MAX, false)}), "so large"));
}

}  // namespace
}  // namespace encke::executor
