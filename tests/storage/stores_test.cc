// What is particular to each store, and how a peer finds a node.
#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/units.h"
#include "storage/disk_store.h"
#include "storage/memory_store.h"
#include "tests/support/support.h"
#include "transport/peer.h"
#include "transport/rails/interfaces.h"
#include "transport/rails/sockets.h"
#include "transport/server.h"

namespace encke::storage {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using testing::FailsWith;
using testing::Must;
using Arrival = MemoryStore::Arrival;

class Memory : public ::testing::Test {
 protected:
  std::shared_ptr<Region> Allocate(const std::string& user, uint64_t size_bytes,
                                   bool zeroed = false) {
    return Must(store_.Allocate(user, {{size_bytes, zeroed}})).front();
  }

  // Writes a mark in a region, which then returns to the allocator.
  void Mark(const std::string& user, uint64_t size_bytes) {
    Allocate(user, size_bytes)->bytes().front() = 'm';
  }

  MemoryStore store_{4 * kMiB};
};

TEST_F(Memory, IsReusedOnlyByTheSameUser) {
  Mark("ann", kMiB);
  EXPECT_EQ(Allocate("bob", kMiB)->bytes().front(), '\0');
  EXPECT_EQ(Allocate("ann", kMiB / 2)->bytes().front(), '\0');
  EXPECT_EQ(Allocate("ann", kMiB - 70'000)->bytes().size(), kMiB - 70'000);
  EXPECT_EQ(Allocate("ann", kMiB - 70'000)->bytes().front(), 'm');
  EXPECT_EQ(Allocate("ann", kMiB, /*zeroed=*/true)->bytes().front(), '\0');
}

TEST_F(Memory, GivesAllOrNothingWithinItsBudget) {
  EXPECT_TRUE(absl::IsResourceExhausted(store_.Allocate("ann", {{3 * kMiB}, {2 * kMiB}}).status()));
  EXPECT_TRUE(absl::IsResourceExhausted(store_.Allocate("ann", {{1}, {UINT64_MAX}}).status()));
  auto held = Allocate("ann", 2 * kMiB);
  EXPECT_TRUE(absl::IsUnavailable(store_.Allocate("ann", {{kMiB}, {2 * kMiB}}).status()));
  EXPECT_EQ(Must(store_.Allocate("ann", {{kMiB}, {kMiB}})).size(), 2);
  held.reset();
  EXPECT_EQ(Allocate("bob", 4 * kMiB)->bytes().size(), 4 * kMiB);
}

TEST_F(Memory, FreesIdleRegionsUnderPressureAndWithAge) {
  Mark("ann", 3 * kMiB);
  Mark("bob", 2 * kMiB);
  EXPECT_EQ(Allocate("ann", 3 * kMiB)->bytes().front(), '\0');
  Mark("ann", kMiB);
  store_.Sweep(Now());
  EXPECT_EQ(Allocate("ann", kMiB)->bytes().front(), 'm');
  store_.Sweep(After(absl::Hours(1)));
  EXPECT_EQ(Allocate("ann", kMiB)->bytes().front(), '\0');
}

TEST_F(Memory, TakesOneExpectedPutAndReportsEachStep) {
  std::vector<Arrival> seen;
  store_.OnChange([&] { seen.push_back(store_.ArrivalOf("x")); });
  EXPECT_TRUE(absl::IsNotFound(store_.BeginPut("x", 8).status()));
  store_.Expect("x", Allocate("ann", 8));
  EXPECT_TRUE(FailsWith(store_.BeginPut("x", 9), "9 bytes and the node expects 8"));
  auto failing = Must(store_.BeginPut("x", 8));
  EXPECT_TRUE(FailsWith(store_.BeginPut("x", 8), "under way"));
  failing.reset();
  Must(Must(store_.BeginPut("x", 8))->Commit(""));
  EXPECT_THAT(
      seen, ElementsAre(Arrival::kMoving, Arrival::kAwaited, Arrival::kMoving, Arrival::kComplete));
}

TEST_F(Memory, ADroppedPutsPeerCannotReachTheNextBuffer) {
  store_.Expect("x", Allocate("ann", kMiB));
  auto put = Must(store_.BeginPut("x", kMiB));
  const Fd kept_by_peer(dup(put->contents().fd));
  store_.Drop("x");
  EXPECT_TRUE(FailsWith(put->Commit(""), "no longer expects"));
  put.reset();
  const auto next = Allocate("ann", kMiB);
  Must(WriteAt(kept_by_peer.get(), 0, std::string("late")));
  EXPECT_EQ(next->bytes().front(), '\0');
  Must(WriteAt(next->fd(), 0, std::string("n")));
  EXPECT_EQ(next->bytes().front(), 'n');
}

TEST_F(Memory, AnOfferExpiresUnlessItIsBeingRead) {
  size_t offered_at_change = 1;
  store_.OnChange([&] { offered_at_change = store_.offered(); });
  const absl::Time expiry = After(absl::Hours(1));
  store_.Offer("x", Allocate("ann", 4 * kMiB), expiry);
  store_.Sweep(Now());
  auto reading = Must(store_.BeginGet("x"));
  store_.Sweep(expiry);
  EXPECT_EQ(store_.offered(), 1);
  reading.reset();
  store_.Sweep(expiry);
  EXPECT_EQ(offered_at_change, 0);
  EXPECT_TRUE(store_.Allocate("ann", {{4 * kMiB}}).ok());
}

TEST(Regions, OutliveTheirStore) {
  const auto region = Must(MemoryStore(kMiB).Allocate("ann", {{1, true}})).front();
  EXPECT_EQ(region->bytes().front(), '\0');
}

class Disk : public ::testing::Test {
 protected:
  Disk() { Reopen(); }

  void Reopen() {
    server_.reset();
    store_ = Must(DiskStore::Open(folder_.path()));
    server_ = Must(transport::Server::Start(*store_, {.ips = {"127.0.0.1"}}));
  }

  transport::Peer Connect(bool tcp_only = false) const {
    return Must(transport::Peer::Connect(server_->endpoint(), {.tcp_only = tcp_only}));
  }

  std::string Put(const std::string& buffer, const std::string& bytes) const {
    return Must(Connect().Put(buffer, std::span<const char>(bytes)));
  }

  const TemporaryFolder folder_ = Must(TemporaryFolder::Create());
  std::unique_ptr<DiskStore> store_;
  std::unique_ptr<transport::Server> server_;
};

TEST_F(Disk, KeepsCompleteBuffersAcrossARestart) {
  const std::string checksum = Put("x", "data");
  for (const char* name : {".", "..", "a.part", "removed"}) Put(name, "");
  store_->Remove("removed");
  const fs::path unfinished = folder_.path() / ".encke-0.part";
  Must(WriteFile(unfinished, "da"));
  Reopen();
  EXPECT_THAT(store_->List(), ElementsAre(".", "..", "a.part", "x"));
  EXPECT_FALSE(fs::exists(unfinished));
  EXPECT_EQ(store_->Find("x").value().size_bytes, 4);
  EXPECT_EQ(store_->Find("x").value().checksum, checksum);
  std::string back = "....";
  Must(Connect().Get("x", std::span<char>(back), checksum));
  EXPECT_EQ(back, "data");
}

TEST_F(Disk, NeverServesADamagedFile) {
  Put("changed", "data");
  Put("cut", "data");
  const Fd changed(open((folder_.path() / "changed.buffer").c_str(), O_WRONLY | O_CLOEXEC));
  Must(WriteAt(changed.get(), 1, std::string("b")));
  fs::resize_file(folder_.path() / "cut.buffer", 2);
  std::string back = "....";
  for (const bool tcp_only : {false, true}) {
    EXPECT_TRUE(FailsWith(Connect(tcp_only).Get("changed", std::span<char>(back), ""), "damaged"));
    EXPECT_TRUE(FailsWith(Connect(tcp_only).Get("cut", std::span<char>(back), ""), "shorter"));
  }
  Reopen();
  EXPECT_THAT(store_->List(), ElementsAre("changed"));
}

TEST_F(Disk, TheFirstOfTwoPutsWins) {
  const auto slow = Must(store_->BeginPut("x", 1));
  Put("x", "data");
  EXPECT_TRUE(absl::IsAlreadyExists(slow->Commit(transport::ChecksumOf(std::string(1, '\0')))));
  EXPECT_EQ(store_->Find("x").value().size_bytes, 4);
}

TEST_F(Disk, CommitsNoBytesThatLackTheirChecksum) {
  EXPECT_TRUE(
      FailsWith(Must(store_->BeginPut("x", 4))->Commit(transport::ChecksumOf("data")), "damaged"));
  EXPECT_TRUE(fs::is_empty(folder_.path()));
}

TEST_F(Disk, RefusesWhatDoesNotFitAndUnsafeNames) {
  EXPECT_TRUE(FailsWith(store_->BeginPut("x", UINT64_MAX), "no room"));
  EXPECT_TRUE(FailsWith(store_->BeginPut("a/b", 1), "letters, digits"));
  EXPECT_TRUE(fs::is_empty(folder_.path()));
}

TEST(Nodes, AreFoundAtTheFirstAddressThatAnswers) {
  MemoryStore store(kMiB);
  const auto other = Must(transport::Server::Start(store, {.ips = {"127.0.0.1"}}));
  const auto server = Must(transport::Server::Start(store, {.ips = {"127.0.0.1"}}));
  const std::string& address = server->endpoint().addresses(0);
  v1::Endpoint endpoint = server->endpoint();
  endpoint.set_local_socket(other->endpoint().local_socket());
  endpoint.set_addresses(0, "nonsense");
  endpoint.add_addresses(other->endpoint().addresses(0));
  endpoint.add_addresses(address.substr(address.rfind(':')));
  EXPECT_EQ(Must(transport::Peer::Connect(endpoint, {.default_host = "127.0.0.1"})).rail(),
            transport::Rail::kTcp);
}

TEST(Nodes, NameWhyTheyCannotListenOrBeReached) {
  MemoryStore store(kMiB);
  EXPECT_TRUE(
      FailsWith(transport::Server::Start(store, {.ips = {""}}), "cannot serve buffers at ''"));
  const auto server = Must(transport::Server::Start(store, {}));
  EXPECT_TRUE(FailsWith(transport::Peer::Connect(server->endpoint(), {.tcp_only = true}),
                        "no TCP address"));
}

TEST(Nodes, KnowTheirAddressOnARoute) {
  EXPECT_EQ(Must(transport::LocalAddressToward("127.0.0.1")), "127.0.0.1");
}

TEST(Nodes, ShareMemoryWithTheirOwnUserOnly) {
  constexpr uid_t kNobody = 65534;
  if (geteuid() != 0) GTEST_SKIP() << "only root can act as a second user";
  MemoryStore store(kMiB);
  const auto server = Must(transport::Server::Start(store, {.ips = {"127.0.0.1"}}));
  ASSERT_EQ(seteuid(kNobody), 0);
  const absl::StatusOr<transport::Peer> peer = transport::Peer::Connect(server->endpoint(), {});
  ASSERT_EQ(seteuid(0), 0);
  Must(peer.status());
  EXPECT_EQ(peer->rail(), transport::Rail::kTcp);
}

}  // namespace
}  // namespace encke::storage
