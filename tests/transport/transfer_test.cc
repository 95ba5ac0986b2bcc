// One suite for every rail and every store.
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <future>
#include <thread>

#include "absl/synchronization/notification.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/ids.h"
#include "storage/disk_store.h"
#include "storage/memory_store.h"
#include "tests/support/support.h"
#include "tests/transport/faulty_store.h"
#include "tests/transport/manual_link.h"
#include "tests/transport/noise.h"
#include "transport/peer.h"
#include "transport/rails/sockets.h"
#include "transport/server.h"

namespace encke::transport {
namespace {

using testing::FailsWith;
using testing::Must;

constexpr absl::Duration kLongEnough = absl::Seconds(60);
constexpr uint64_t kSeveralChunks = 3 * kBlockBytes + 17;
// More than any rail has in flight at once.
constexpr uint64_t kManyChunks = 40 * kBlockBytes;

Source From(const std::string& bytes) { return std::span<const char>(bytes); }
Sink Into(std::string& bytes) { return std::span<char>(bytes); }

bool Eventually(const std::function<bool()>& condition) {
  for (const absl::Time deadline = After(kLongEnough); Now() < deadline;) {
    if (condition()) return true;
    absl::SleepFor(absl::Milliseconds(10));
  }
  return false;
}

enum class Medium { kMemory, kDisk };

class Transfer : public ::testing::TestWithParam<std::tuple<Rail, Medium>> {
 protected:
  void SetUp() override {
    if (rail() == Rail::kRdma) {
      const char* ip = std::getenv("ENCKE_TEST_RDMA_IP");
      if (ip == nullptr) {
        GTEST_SKIP() << "ENCKE_TEST_RDMA_IP names no address on an RDMA device; ./dev test --all "
                        "runs this in a guest that has one";
      }
      ip_ = ip;
    }
    Restart({});
  }

  static Rail rail() { return std::get<Rail>(GetParam()); }
  // Long enough to connect, which an emulated NIC does slowly.
  static absl::Duration ShortTimeout() { return absl::Seconds(rail() == Rail::kRdma ? 3 : 1); }
  static bool on_disk() { return std::get<Medium>(GetParam()) == Medium::kDisk; }
  Store& store() { return on_disk() ? static_cast<Store&>(*disk_) : memory_; }

  void Restart(const ServerOptions& limits) {
    server_ = Must(Server::Start(store(), {.ips = {ip_}}, limits));
    endpoint_ = server_->endpoint();
  }

  absl::StatusOr<Peer> Connect(absl::Duration timeout = kLongEnough) const {
    return Peer::Connect(
        endpoint_,
        {.tcp_only = rail() == Rail::kTcp, .rdma_only = rail() == Rail::kRdma, .timeout = timeout});
  }

  ManualLink BeginPut(uint64_t size_bytes) {
    Expect("x", size_bytes);
    ManualLink link(endpoint_, rail());
    Must(link.SendHello());
    link.BeginPut("x", size_bytes);
    return link;
  }

  // Stores whole blocks of zeros directly, without a rail.
  void Hold(const std::string& buffer, uint64_t size_bytes) {
    Expect(buffer, size_bytes);
    const std::vector<uint64_t> blocks(size_bytes / kBlockBytes,
                                       Checksum(std::string(kBlockBytes, '\0')));
    Must(Must(store().BeginPut(buffer, size_bytes))->Commit(ChecksumOfBlocks(blocks)));
  }

  // Prepares the memory store to accept the buffer and serve it. The disk store needs nothing.
  void Expect(const std::string& buffer, uint64_t size_bytes) {
    if (on_disk()) return;
    const auto region = Must(memory_.Allocate("ann", {{size_bytes, false}})).front();
    memory_.Expect(buffer, region);
    memory_.Offer(buffer, region, absl::InfiniteFuture());
  }

  bool Arrived(const std::string& buffer) const {
    return on_disk() ? disk_->Find(buffer).has_value()
                     : memory_.ArrivalOf(buffer) == storage::MemoryStore::Arrival::kComplete;
  }

  // What the store holds, read without a rail.
  std::string Held(const std::string& buffer, uint64_t offset, uint64_t size_bytes) {
    std::string bytes(size_bytes, '\0');
    Must(ReadAt(Must(store().BeginGet(buffer))->contents().fd, offset, bytes));
    return bytes;
  }

  void ExpectAPutStillWorks(const std::string& bytes) {
    EXPECT_FALSE(Arrived("x"));
    Must(Must(Connect()).Put("x", From(bytes)));
    EXPECT_TRUE(Arrived("x"));
    EXPECT_TRUE(Held("x", 0, bytes.size()) == bytes);
  }

  Fd FileWith(const std::string& bytes) const {
    const std::filesystem::path path = folder_.path() / RandomId();
    Must(WriteFile(path, bytes));
    return Fd(open(path.c_str(), O_RDWR | O_CLOEXEC));
  }

  const TemporaryFolder folder_ = Must(TemporaryFolder::Create());
  storage::MemoryStore memory_{5 * kGiB};
  const std::unique_ptr<storage::DiskStore> disk_ =
      Must(storage::DiskStore::Open(folder_.path() / "buffers"));
  std::string ip_ = "127.0.0.1";
  std::unique_ptr<Server> server_;
  v1::Endpoint endpoint_;
};

TEST_P(Transfer, MovesEverySizeThereAndBack) {
  Peer peer = Must(Connect());
  EXPECT_EQ(peer.rail(), rail());
  std::set<std::string> checksums;
  for (const uint64_t size :
       {uint64_t{0}, uint64_t{1}, kBlockBytes - 1, kBlockBytes, kBlockBytes + 1, kSeveralChunks}) {
    const std::string name = std::to_string(size);
    const std::string bytes = Noise(size);
    Expect(name, size);
    const std::string checksum = Must(peer.Put(name, From(bytes)));
    EXPECT_TRUE(checksums.insert(checksum).second);
    EXPECT_TRUE(Arrived(name));
    EXPECT_TRUE(Held(name, 0, size) == bytes) << size;
    std::string back(size, '\0');
    Must(peer.Get(name, Into(back), checksum));
    EXPECT_TRUE(back == bytes) << size;
  }
}

TEST_P(Transfer, MovesPartsOfFiles) {
  const std::string bytes = Noise(kSeveralChunks);
  const Fd source = FileWith("header" + bytes + "rest");
  const Fd sink = FileWith("top");
  Peer peer = Must(Connect());
  Expect("x", bytes.size());
  Expect("y", bytes.size());
  const std::string checksum = Must(peer.Put("x", FileRange{source.get(), 6, bytes.size()}));
  EXPECT_EQ(Must(peer.Put("y", From(bytes))), checksum);
  Must(peer.Get("x", FileRange{sink.get(), 3, bytes.size()}, ""));
  std::string back(lseek(sink.get(), 0, SEEK_END), '\0');
  Must(ReadAt(sink.get(), 0, back));
  EXPECT_TRUE(back == "top" + bytes);
}

TEST_P(Transfer, ReadsAPartAndTellsWhatMoved) {
  const std::string bytes = Noise(kSeveralChunks);
  Peer peer = Must(Connect());
  uint64_t done_bytes = 0;
  peer.OnProgress([&](uint64_t so_far) { done_bytes = so_far; });
  Expect("x", bytes.size());
  EXPECT_EQ(Must(peer.Put("x", From(bytes))), ChecksumOf(bytes));
  EXPECT_EQ(done_bytes, bytes.size());
  std::string part(5, '\0');
  Must(peer.Read("x", kBlockBytes - 2, Into(part)));
  EXPECT_EQ(part, bytes.substr(kBlockBytes - 2, 5));
  EXPECT_TRUE(absl::IsOutOfRange(peer.Read("x", bytes.size() - 4, Into(part))));
  const v1::Traffic traffic = peer.TakeTraffic();
  ASSERT_EQ(traffic.rails_size(), 1);
  EXPECT_EQ(traffic.rails(0).bytes(), bytes.size() + 5);
  EXPECT_EQ(traffic.rails(0).address(), rail() == Rail::kSharedMemory ? "" : ip_);
  EXPECT_TRUE(peer.TakeTraffic().rails().empty());
}

TEST_P(Transfer, ServesManyPeersAtOnce) {
  std::vector<std::future<bool>> peers(8);
  for (size_t i = 0; i < peers.size(); ++i) {
    peers[i] = std::async(std::launch::async, [this, i] {
      const std::string bytes = Noise(kBlockBytes + i, i + 1);
      std::string back(bytes.size(), '\0');
      const std::string name = std::to_string(i);
      Expect(name, bytes.size());
      Peer peer = Must(Connect());
      Must(peer.Get(name, Into(back), Must(peer.Put(name, From(bytes)))));
      return back == bytes;
    });
  }
  for (auto& peer : peers) EXPECT_TRUE(peer.get());
}

TEST_P(Transfer, NamesWhatIsWrongWithARequest) {
  Peer peer = Must(Connect());
  std::string back = "....";
  std::string small = ".";
  Expect("x", 4);
  const std::string checksum = Must(peer.Put("x", From("data")));
  EXPECT_TRUE(absl::IsAlreadyExists(peer.Put("x", From("more")).status()));
  EXPECT_TRUE(FailsWith(peer.Put("../x", From("data")), "letters, digits"));
  EXPECT_TRUE(absl::IsNotFound(peer.Get("y", Into(back), "")));
  EXPECT_TRUE(FailsWith(peer.Get("x", Into(small), ""), "it has 4 bytes, not 1"));
  EXPECT_TRUE(FailsWith(peer.Get("x", Into(back), "other"), "its checksum is " + checksum));
  Must(peer.Get("x", Into(back), checksum));
  EXPECT_EQ(back, "data");
}

TEST_P(Transfer, OnlyTheMemoryStoreActsOnARelease) {
  Peer peer = Must(Connect());
  std::string back = ".";
  Expect("x", 1);
  Must(peer.Put("x", From("a")));
  Must(peer.Release("x"));
  Must(peer.Release("x"));
  EXPECT_EQ(peer.Get("x", Into(back), "").ok(), on_disk());
}

TEST_P(Transfer, ArrivesOnlyWithTheLastChunkInAnyOrder) {
  const std::string bytes = Noise(kSeveralChunks);
  ManualLink put = BeginPut(bytes.size());
  put.SkipChunk();
  for (int i = 0; i < 3; ++i) put.SendChunkOf(bytes);
  EXPECT_EQ(put.AwaitTicket(), 0);
  EXPECT_FALSE(Arrived("x"));
  put.SendChunkOf(bytes);
  Must(put.AwaitVerdict());
  EXPECT_TRUE(Arrived("x"));
  EXPECT_TRUE(Held("x", 0, bytes.size()) == bytes);
}

TEST_P(Transfer, ADamagedChunkIsAskedForAgain) {
  const std::string bytes = "data";
  ManualLink put = BeginPut(bytes.size());
  put.SendChunk(0, Checksum(bytes), std::string("dbta"));
  EXPECT_EQ(put.AwaitTicket(), 0);
  EXPECT_FALSE(Arrived("x"));
  put.SendChunkOf(bytes);
  Must(put.AwaitVerdict());
  EXPECT_EQ(Held("x", 0, bytes.size()), bytes);
}

TEST_P(Transfer, AChunkThatIsAlwaysDamagedEndsTheTransfer) {
  const std::string bytes = "data";
  ManualLink put = BeginPut(bytes.size());
  for (int i = 0; i < 8; ++i) put.SendChunk(0, Checksum(bytes), std::string("dbta"));
  put.ExpectFailure("chunk 0 was damaged");
  Restart({});
  ExpectAPutStillWorks(bytes);
}

TEST_P(Transfer, TheNodeRefusesARepeatedOrStrayChunk) {
  const std::string bytes = Noise(kSeveralChunks);
  for (const int chunk : {0, 2}) {
    ManualLink put = BeginPut(bytes.size());
    put.SendChunkOf(bytes);
    put.SendChunk(chunk, Checksum(ChunkOf(bytes, 1)), ChunkOf(bytes, 1));
    put.ExpectFailure("was not asked for");
    Restart({});
  }
  ExpectAPutStillWorks(bytes);
}

TEST_P(Transfer, APeerIsToldWhyTheNodeCouldNotStoreIt) {
  FaultyStore faulty(store(), [] { return absl::DataLossError("the disk failed"); });
  const auto server = Must(Server::Start(faulty, {.ips = {ip_}}));
  endpoint_ = server->endpoint();
  Expect("x", kBlockBytes);
  EXPECT_TRUE(FailsWith(Must(Connect()).Put("x", From(Noise(kBlockBytes))), "the disk failed"));
  EXPECT_FALSE(Arrived("x"));
}

TEST_P(Transfer, ATruncatedSourceLeavesNothing) {
  const std::string bytes = Noise(kSeveralChunks);
  const Fd source = FileWith(bytes.substr(0, bytes.size() - 1));
  Expect("x", bytes.size());
  Peer peer = Must(Connect());
  EXPECT_TRUE(FailsWith(peer.Put("x", FileRange{source.get(), 0, bytes.size()}), "shorter"));
  EXPECT_FALSE(Arrived("x"));
  EXPECT_TRUE(std::filesystem::is_empty(folder_.path() / "buffers"));
  Must(peer.Put("x", From(bytes)));
  EXPECT_TRUE(Held("x", 0, bytes.size()) == bytes);
}

TEST_P(Transfer, AFullSinkIsReported) {
  Peer peer = Must(Connect());
  Expect("x", kSeveralChunks);
  Must(peer.Put("x", From(Noise(kSeveralChunks))));
  const Fd full(open("/dev/full", O_WRONLY | O_CLOEXEC));
  EXPECT_TRUE(FailsWith(peer.Get("x", FileRange{full.get(), 0, kSeveralChunks}, ""), "No space"));
}

TEST_P(Transfer, ASenderThatDiesLeavesNothing) {
  const std::string bytes = Noise(kBlockBytes + 1);
  BeginPut(bytes.size()).SendChunkOf(bytes);
  EXPECT_TRUE(Eventually([this] {
    return on_disk() ? std::filesystem::is_empty(folder_.path() / "buffers")
                     : memory_.ArrivalOf("x") == storage::MemoryStore::Arrival::kAwaited;
  }));
  ExpectAPutStillWorks(bytes);
}

TEST_P(Transfer, ASenderThatStallsCannotCorruptALaterPut) {
  Restart({.timeout = ShortTimeout()});
  const std::string bytes = Noise(kBlockBytes);
  ManualLink stalled = BeginPut(bytes.size());
  stalled.ExpectFailure("nothing has moved");
  Restart({});
  ExpectAPutStillWorks(bytes);
  stalled.SendChunkOf(Noise(kBlockBytes, 2));
  EXPECT_TRUE(Held("x", 0, bytes.size()) == bytes);
}

TEST_P(Transfer, ANodeThatDiesInMidTransferIsUnavailable) {
  Hold("x", kManyChunks);
  const Fd discard(open("/dev/null", O_WRONLY | O_CLOEXEC));
  Peer peer = Must(Connect());
  peer.OnProgress([this](uint64_t) { server_.reset(); });
  const absl::Status status = peer.Get("x", FileRange{discard.get(), 0, kManyChunks}, "");
  EXPECT_TRUE(absl::IsUnavailable(status));
  EXPECT_TRUE(FailsWith(status, "the node has gone"));
}

TEST_P(Transfer, ANodeThatStallsIsUnavailable) {
  absl::Notification resume;
  FaultyStore faulty(store(), [&] {
    resume.WaitForNotificationWithTimeout(kLongEnough);
    return absl::NotFoundError("too late");
  });
  const auto server = Must(Server::Start(faulty, {.ips = {ip_}}));
  endpoint_ = server->endpoint();
  std::string bytes = "data";
  const absl::Status status = Must(Connect(ShortTimeout())).Get("x", Into(bytes), "");
  resume.Notify();
  EXPECT_TRUE(absl::IsUnavailable(status));
  EXPECT_TRUE(FailsWith(status, "nothing has moved"));
}

TEST_P(Transfer, AnInterruptionEndsThisCallAndLaterOnes) {
  Hold("x", kManyChunks);
  std::string bytes(kManyChunks, '\0');
  Peer peer = Must(Connect());
  peer.OnProgress([&](uint64_t) { std::jthread([&] { peer.Interrupt(); }).join(); });
  EXPECT_TRUE(absl::IsCancelled(peer.Get("x", Into(bytes), "")));
  EXPECT_TRUE(absl::IsCancelled(peer.Release("x")));
}

TEST_P(Transfer, StoppingTheServerEndsItsTransfers) {
  Peer idle = Must(Connect());
  ManualLink put = BeginPut(1);
  server_.reset();
  put.AwaitHangUp();
  EXPECT_FALSE(Arrived("x"));
  EXPECT_TRUE(absl::IsUnavailable(idle.Release("x")));
}

TEST_P(Transfer, AnotherNodeIsNotTakenForTheRightOne) {
  endpoint_.set_node("restarted");
  EXPECT_TRUE(FailsWith(Connect(), "another node answers"));
}

TEST_P(Transfer, SurvivesAClientOfAnotherProtocol) {
  const SocketAddress to = Must(Resolve(endpoint_.addresses(0), "")).front();
  const Fd browser(socket(to.family(), SOCK_STREAM | SOCK_CLOEXEC, 0));
  ASSERT_EQ(connect(browser.get(), to.get(), to.length()), 0);
  const std::string request = "GET / HTTP/1.1\r\n\r\n";
  ASSERT_EQ(write(browser.get(), request.data(), request.size()), request.size());
  Must(AwaitFd(browser.get(), POLLRDHUP, After(kLongEnough)));
  Expect("x", 4);
  ExpectAPutStillWorks("data");
}

TEST_P(Transfer, IdleConnectionsAreEvictedAndBusyOnesAreNot) {
  Restart({.max_connections = 1});
  ManualLink idle(endpoint_, rail());
  Must(idle.SendHello());
  std::optional<ManualLink> put;
  ASSERT_TRUE(Eventually([&] { return put.emplace(endpoint_, rail()).SendHello().ok(); }));
  Expect("x", 1);
  put->BeginPut("x", 1);
  idle.AwaitHangUp();
  EXPECT_TRUE(FailsWith(Connect(), "the node is busy"));
  put->SendChunkOf("a");
  Must(put->AwaitVerdict());
}

TEST_P(Transfer, APeerComesBackAfterTheNodeClosedItsIdleConnection) {
  Restart({.timeout = ShortTimeout()});
  Peer peer = Must(Connect());
  // This link times out after the peer's, so its hang-up shows that the peer's has been closed.
  ManualLink later(endpoint_, rail());
  Must(later.SendHello());
  later.AwaitHangUp();
  Expect("x", 4);
  Must(peer.Put("x", From("data")));
  EXPECT_EQ(Held("x", 0, 4), "data");
}

std::string NameOf(const ::testing::TestParamInfo<Transfer::ParamType>& info) {
  const std::map<Rail, std::string> names = {
      {Rail::kSharedMemory, "Shm"}, {Rail::kRdma, "Rdma"}, {Rail::kTcp, "Tcp"}};
  return absl::StrCat(names.at(std::get<Rail>(info.param)), "To",
                      std::get<Medium>(info.param) == Medium::kDisk ? "Disk" : "Memory");
}

INSTANTIATE_TEST_SUITE_P(, Transfer,
                         ::testing::Combine(::testing::Values(Rail::kSharedMemory, Rail::kRdma,
                                                              Rail::kTcp),
                                            ::testing::Values(Medium::kMemory, Medium::kDisk)),
                         NameOf);

// The most memory that this process has held since the last call.
uint64_t TakePeakBytes() {
  const std::string status = Must(ReadFile("/proc/self/status", kMiB));
  const Fd reset(open("/proc/self/clear_refs", O_WRONLY | O_CLOEXEC));
  EXPECT_EQ(write(reset.get(), "5", 1), 1);
  return std::stoull(status.substr(status.find("VmHWM:") + strlen("VmHWM:"))) * kKiB;
}

class LargeTransfer : public Transfer {};

TEST_P(LargeTransfer, MovesMoreThan4GiBWithNoExtraCopy) {
  constexpr uint64_t kSize = 4 * kGiB + kBlockBytes + 5;
  struct sysinfo host {};
  sysinfo(&host);
  if ((on_disk() ? std::filesystem::space(folder_.path()).available
                 : host.totalram * host.mem_unit) < 3 * kSize) {
    GTEST_SKIP() << "this host has too little " << (on_disk() ? "free disk" : "memory");
  }
  const Fd sparse = FileWith("first");
  Must(WriteAt(sparse.get(), kSize - 4, std::string("last")));
  const Fd discard(open("/dev/null", O_WRONLY | O_CLOEXEC));
  TakePeakBytes();
  const uint64_t before_bytes = TakePeakBytes();
  Expect("x", kSize);
  Peer peer = Must(Connect());
  const std::string checksum = Must(peer.Put("x", FileRange{sparse.get(), 0, kSize}));
  EXPECT_EQ(Held("x", 0, 5), "first");
  EXPECT_EQ(Held("x", kSize - 4, 4), "last");
  Must(peer.Get("x", FileRange{discard.get(), 0, kSize}, checksum));
  EXPECT_LT(TakePeakBytes(), before_bytes + (on_disk() ? 0 : kSize) + 256 * kMiB);
}

// tests/e2e/test_transport.py moves as much by shared memory, into a worker's memory.
INSTANTIATE_TEST_SUITE_P(, LargeTransfer, ::testing::Values(std::tuple(Rail::kTcp, Medium::kDisk)),
                         NameOf);

}  // namespace
}  // namespace encke::transport
