#include <csignal>

#include "base/channel.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/mapping.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "encke/v1/tuples.pb.h"
#include "tests/support/support.h"

namespace encke::testing {
namespace {

absl::Time Soon() { return After(absl::Seconds(30)); }

TEST(Units, ParsesSizesInAnyCase) {
  EXPECT_EQ(Must(ParseBytes("4096")), 4096);
  EXPECT_EQ(Must(ParseBytes("8gib")), 8 * kGiB);
  EXPECT_EQ(Must(ParseBytes("1.5 KiB")), 1536);
  EXPECT_EQ(Must(ParseBytes("8GB")), 8'000'000'000);
  EXPECT_EQ(Must(ParseBytes("48K")), 48 * kKiB);
  for (const char* wrong : {"", "-1", "1.5", "nan", "GiB", "1e30", "8 gigs"}) {
    EXPECT_TRUE(FailsWith(ParseBytes(wrong), "not a size")) << wrong;
  }
}

TEST(Units, ParsesDurations) {
  EXPECT_EQ(Must(ParseDuration("250ms")), absl::Milliseconds(250));
  EXPECT_EQ(Must(ParseDuration("2")), absl::Seconds(2));
  EXPECT_EQ(Must(ParseDuration("7d")), absl::Hours(168));
  for (const char* wrong : {"", "-1s", "inf", "nan", "soon"}) {
    EXPECT_TRUE(FailsWith(ParseDuration(wrong), "not a duration")) << wrong;
  }
}

TEST(Units, FormatsWithoutExponents) {
  EXPECT_EQ(FormatBytes(1023), "1023 B");
  EXPECT_EQ(FormatBytes(3 * kMiB / 2), "1.5 MiB");
  EXPECT_EQ(FormatSeconds(0.00099999), "1 ms");
  EXPECT_EQ(FormatSeconds(0.01234), "12.3 ms");
}

TEST(Text, TerminalsObeyNothing) {
  EXPECT_EQ(Printable("é\x1b[2J\n\xff\xc2\x9b"), "é\\x1b[2J\n?\\x9b");
  EXPECT_TRUE(FailsWith(CheckName("the id", "a/b"), "letters, digits"));
}

TEST(Files, AnUncommittedFileLeavesTheOldOneAndNothingElse) {
  const TemporaryFolder folder = Must(TemporaryFolder::Create());
  Must(WriteFile(folder.path() / "a", "old"));
  Must(WriteAt(Must(PendingFile::Create(folder.path() / "a")).fd(), 0, std::string("new")));
  EXPECT_EQ(Must(ReadFile(folder.path() / "a", 3)), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
  EXPECT_TRUE(FailsWith(ReadFile(folder.path() / "a", 2), "larger than the limit"));
}

TEST(Channel, CarriesMessagesAndMemory) {
  auto [near, socket] = Must(Channel::Pair());
  Channel far(std::move(socket));
  const Fd memory = Must(CreateMemoryFile("test", 4));
  Must(WriteAt(memory.get(), 0, std::string("abcd")));
  Must(near.Send(Proto<v1::Value>("integer: 7"), Soon(), std::array{memory.get()}));

  v1::Value value;
  std::vector<Fd> descriptors;
  Must(far.Receive(value, Soon(), &descriptors));
  EXPECT_EQ(value.integer(), 7);
  ASSERT_EQ(descriptors.size(), 1);
  EXPECT_EQ(Must(Mapping::Create(descriptors[0].get(), 4)).bytes()[3], 'd');
  EXPECT_TRUE(absl::IsDeadlineExceeded(far.Receive(value, Now())));
  Must(near.SendBytes(std::string(4, '\xff'), Soon()));
  EXPECT_TRUE(FailsWith(far.Receive(value, Soon()), "the limit is"));
}

TEST(Process, ReportsHowItEnded) {
  const Process exits = Must(Process::Start(
      {.program = "/bin/sh", .arguments = {"-c", "exit $CODE"}, .environment = {{"CODE", "3"}}}));
  EXPECT_EQ(Must(exits.Wait(Soon())).code, 3);

  const Process sleeps = Must(Process::Start({.program = "/bin/sleep", .arguments = {"600"}}));
  EXPECT_TRUE(absl::IsDeadlineExceeded(sleeps.Wait(Now()).status()));
  sleeps.Signal(SIGTERM);
  EXPECT_EQ(Must(sleeps.Wait(Soon())).Describe(), "was killed by SIGTERM (Terminated)");
  EXPECT_TRUE(FailsWith(Process::Start({.program = "/no/such"}), "cannot start /no/such"));
}

}  // namespace
}  // namespace encke::testing
