// One suite for every rail and every store.
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <future>
#include <random>
#include <thread>

#include "base/clock.h"
#include "base/files.h"
#include "base/ids.h"
#include "tests/support/support.h"
#include "transport/disk_store.h"
#include "transport/memory_store.h"
#include "transport/peer.h"
#include "transport/rails.h"
#include "transport/server.h"
#include "transport/sockets.h"

namespace encke::transport {
namespace {

using testing::FailsWith;
using testing::Must;

constexpr absl::Duration kLongEnough = absl::Seconds(60);
constexpr absl::Duration kShortPatience = absl::Milliseconds(300);
constexpr uint64_t kSeveralChunks = 3 * kChunkBytes + 17;

std::string Noise(uint64_t size_bytes, uint32_t seed = 1) {
  std::minstd_rand random(seed);
  std::string bytes(size_bytes, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random() >> 8);
  return bytes;
}

Source From(const std::string& bytes) { return std::span<const char>(bytes); }
Sink Into(std::string& bytes) { return std::span<char>(bytes); }

v1::Chunk ChunkFrame(uint64_t index, std::span<const char> bytes) {
  v1::Chunk chunk;
  chunk.set_index(index);
  chunk.set_checksum(Checksum(bytes));
  return chunk;
}

std::span<const char> ChunkBytes(const std::string& bytes, uint64_t index) {
  const auto rest = std::span(bytes).subspan(index * kChunkBytes);
  return rest.first(std::min(kChunkBytes, rest.size()));
}

// A Put that a test drives chunk by chunk, to do what a Peer never would.
struct ManualPut {
  ManualPut(Fd socket, bool is_local, const std::string& node, uint64_t size_bytes)
      : link(std::move(socket), is_local, kLongEnough) {
    auto request = testing::Proto<v1::DataRequest>("verb: PUT buffer: 'x'");
    request.set_node(node);
    request.set_size_bytes(size_bytes);
    Must(link.Send(request));
    v1::DataReply reply;
    std::vector<Fd> files;
    Must(link.Receive(reply, &files));
    if (reply.has_refusal()) throw std::runtime_error(reply.refusal().message());
    carrier = is_local ? FileBorrowerCarrier(link, std::move(files.at(0))) : TcpCarrier(link);
  }

  absl::Status Send(const std::string& bytes, uint64_t index) const {
    return carrier->Send(ChunkFrame(index, ChunkBytes(bytes, index)), ChunkBytes(bytes, index));
  }

  Link link;
  std::unique_ptr<Carrier> carrier;
};

enum class Medium { kMemory, kDisk };

class Transfer : public ::testing::TestWithParam<std::tuple<Rail, Medium>> {
 protected:
  Transfer() { Restart({}); }

  static bool is_local() { return std::get<Rail>(GetParam()) == Rail::kSharedMemory; }
  static bool on_disk() { return std::get<Medium>(GetParam()) == Medium::kDisk; }
  Store& store() { return on_disk() ? static_cast<Store&>(*disk_) : memory_; }

  void Restart(const ServerLimits& limits) {
    server_ = Must(Server::Start(store(), {"127.0.0.1"}, limits));
    endpoint_ = server_->endpoint();
  }

  absl::StatusOr<Peer> Connect(absl::Duration patience = kLongEnough) const {
    return Peer::Connect(endpoint_, {.tcp_only = !is_local(), .patience = patience});
  }

  Fd Socket() const {
    return Must(is_local() ? ConnectLocal(endpoint_.local_socket())
                           : ConnectTcp(endpoint_.addresses(0), "", kLongEnough));
  }

  ManualPut BeginPut(uint64_t size_bytes) {
    Expect("x", size_bytes);
    return {Socket(), is_local(), endpoint_.node(), size_bytes};
  }

  // Lets either store take the buffer, and give it back.
  void Expect(const std::string& buffer, uint64_t size_bytes) {
    if (on_disk()) return;
    const auto region = Must(memory_.Allocate("ann", {{size_bytes, false}})).front();
    memory_.Expect(buffer, region);
    memory_.Offer(buffer, region, absl::InfiniteFuture());
  }

  bool Arrived(const std::string& buffer) const {
    return on_disk() ? disk_->Find(buffer).has_value()
                     : memory_.ArrivalOf(buffer) == MemoryStore::Arrival::kComplete;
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

  // In place of the server: a node that accepts a greeting and a request, and then does `act`.
  std::jthread FaultyNode(const std::string& bytes, std::function<void(Link&, Carrier&)> act) {
    TcpListener tcp = Must(ListenTcp("127.0.0.1"));
    endpoint_.set_addresses(0, tcp.address);
    endpoint_.set_local_socket(RandomId());
    Fd listener = is_local() ? Must(ListenLocal(endpoint_.local_socket())) : std::move(tcp.socket);
    return std::jthread(
        [listener = std::move(listener), file = FileWith(bytes), act = std::move(act)]() mutable {
          Must(AwaitFd(listener.get(), POLLIN, After(kLongEnough)));
          Link link(Fd(accept(listener.get(), nullptr, nullptr)), is_local(), kLongEnough);
          listener = Fd();
          v1::DataRequest request;
          Must(link.Receive(request));
          Must(link.Reply(absl::OkStatus()));
          Must(link.Receive(request));
          const int fd = file.get();
          Must(link.Send(v1::DataReply(), {&fd, is_local() ? 1U : 0U}));
          act(link, *(is_local() ? FileOwnerCarrier(link) : TcpCarrier(link)));
        });
  }

  const TemporaryFolder folder_ = Must(TemporaryFolder::Create());
  MemoryStore memory_{5 * kGiB};
  const std::unique_ptr<DiskStore> disk_ = Must(DiskStore::Open(folder_.path() / "buffers"));
  std::unique_ptr<Server> server_;
  v1::Endpoint endpoint_;
};

void AwaitHangUp(Link& link) {
  for (char byte = 0; link.ReceiveBytes({&byte, 1}).ok();) {
  }
}

TEST_P(Transfer, MovesEverySizeThereAndBack) {
  Peer peer = Must(Connect());
  EXPECT_EQ(peer.rail(), std::get<Rail>(GetParam()));
  std::set<std::string> checksums;
  for (const uint64_t size :
       {uint64_t{0}, uint64_t{1}, kChunkBytes - 1, kChunkBytes, kChunkBytes + 1, kSeveralChunks}) {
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
  Must(peer.Read("x", kChunkBytes - 2, Into(part)));
  EXPECT_EQ(part, bytes.substr(kChunkBytes - 2, 5));
  EXPECT_TRUE(absl::IsOutOfRange(peer.Read("x", bytes.size() - 4, Into(part))));
  EXPECT_EQ(peer.TakeTraffic().rails(0).bytes(), bytes.size() + 5);
  EXPECT_TRUE(peer.TakeTraffic().rails().empty());
}

TEST_P(Transfer, ServesManyPeersAtOnce) {
  std::vector<std::future<bool>> peers(8);
  for (size_t i = 0; i < peers.size(); ++i) {
    peers[i] = std::async(std::launch::async, [this, i] {
      const std::string bytes = Noise(kChunkBytes + i, i + 1);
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

TEST_P(Transfer, OnlyMemoryHeedsARelease) {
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
  ManualPut put = BeginPut(bytes.size());
  for (const int index : {3, 0, 2}) Must(put.Send(bytes, index));
  EXPECT_FALSE(Arrived("x"));
  Must(put.Send(bytes, 1));
  Must(put.link.AwaitVerdict(0));
  EXPECT_TRUE(Arrived("x"));
  EXPECT_TRUE(Held("x", 0, bytes.size()) == bytes);
}

TEST_P(Transfer, TheNodeRefusesACorruptChunk) {
  const std::string bytes = Noise(kSeveralChunks);
  std::string corrupt = bytes;
  corrupt.back() ^= 1;
  ManualPut put = BeginPut(bytes.size());
  for (const int index : {0, 1, 2}) Must(put.Send(bytes, index));
  Must(put.carrier->Send(ChunkFrame(3, ChunkBytes(bytes, 3)), ChunkBytes(corrupt, 3)));
  EXPECT_TRUE(FailsWith(put.link.AwaitVerdict(0), "chunk 3 was damaged"));
  ExpectAPutStillWorks(bytes);
}

TEST_P(Transfer, TheNodeRefusesARepeatedOrStrayChunk) {
  const std::string bytes = Noise(2 * kChunkBytes);
  for (const int index : {0, 2}) {
    ManualPut put = BeginPut(bytes.size());
    Must(put.Send(bytes, 0));
    Must(put.link.Send(ChunkFrame(index, {})));
    EXPECT_TRUE(FailsWith(put.link.AwaitVerdict(0), "came twice or lies outside"));
  }
  ExpectAPutStillWorks(bytes);
}

TEST_P(Transfer, APeerRefusesACorruptChunk) {
  std::string bytes = "data";
  const std::jthread node = FaultyNode("dbta", [](Link& link, Carrier& carrier) {
    Must(carrier.Send(ChunkFrame(0, std::string("data")), std::string("dbta")));
    AwaitHangUp(link);
  });
  EXPECT_TRUE(FailsWith(Must(Connect()).Get("x", Into(bytes), ""), "chunk 0 was damaged"));
}

TEST_P(Transfer, APeerHearsWhyTheNodeHungUp) {
  const std::string bytes(64 * kChunkBytes, 'a');
  const std::jthread node = FaultyNode(
      "", [](Link& link, Carrier&) { Must(link.Reply(absl::DataLossError("the disk failed"))); });
  EXPECT_TRUE(FailsWith(Must(Connect()).Put("x", From(bytes)), "the disk failed"));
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
  const std::string bytes = Noise(kSeveralChunks);
  ManualPut put = BeginPut(bytes.size());
  Must(put.Send(bytes, 0));
  put.link.EndSending();
  EXPECT_TRUE(FailsWith(put.link.AwaitVerdict(0), "closed the connection"));
  EXPECT_TRUE(std::filesystem::is_empty(folder_.path() / "buffers"));
  ExpectAPutStillWorks(bytes);
}

TEST_P(Transfer, ASenderThatStallsCannotSpoilItsSuccessor) {
  Restart({.patience = kShortPatience});
  const std::string late = Noise(kChunkBytes, 2);
  const std::string bytes = Noise(kChunkBytes);
  ManualPut stalled = BeginPut(bytes.size());
  EXPECT_TRUE(FailsWith(stalled.link.AwaitVerdict(0), "nothing has moved for 300 ms"));
  Restart({});
  ExpectAPutStillWorks(bytes);
  stalled.Send(late, 0).IgnoreError();
  EXPECT_TRUE(Held("x", 0, bytes.size()) == bytes);
}

TEST_P(Transfer, ANodeThatDiesInMidTransferIsUnavailable) {
  std::string bytes = Noise(kSeveralChunks);
  const std::jthread node = FaultyNode(bytes, [bytes](Link&, Carrier& carrier) {
    Must(carrier.Send(ChunkFrame(0, ChunkBytes(bytes, 0)), ChunkBytes(bytes, 0)));
  });
  EXPECT_TRUE(absl::IsUnavailable(Must(Connect()).Get("x", Into(bytes), "")));
}

TEST_P(Transfer, ANodeThatStallsIsUnavailable) {
  std::string bytes = "data";
  const std::jthread node = FaultyNode(bytes, [](Link& link, Carrier&) { AwaitHangUp(link); });
  const absl::Status status = Must(Connect(absl::Seconds(1))).Get("x", Into(bytes), "");
  EXPECT_TRUE(absl::IsUnavailable(status));
  EXPECT_TRUE(FailsWith(status, "nothing has moved"));
}

TEST_P(Transfer, AnInterruptionEndsThisCallAndLaterOnes) {
  std::string bytes = "data";
  std::promise<Peer*> waiting;
  std::jthread node = FaultyNode(bytes, [&](Link& link, Carrier&) {
    waiting.get_future().get()->Interrupt();
    AwaitHangUp(link);
  });
  Peer peer = Must(Connect());
  waiting.set_value(&peer);
  EXPECT_TRUE(absl::IsCancelled(peer.Get("x", Into(bytes), "")));
  EXPECT_TRUE(absl::IsCancelled(peer.Release("x")));
  node.join();
}

TEST_P(Transfer, StoppingTheServerEndsItsTransfers) {
  Peer idle = Must(Connect());
  ManualPut put = BeginPut(1);
  server_.reset();
  EXPECT_TRUE(absl::IsUnavailable(put.link.AwaitVerdict(0)));
  EXPECT_FALSE(put.link.timed_out());
  EXPECT_FALSE(Arrived("x"));
  EXPECT_TRUE(absl::IsUnavailable(idle.Release("x")));
}

TEST_P(Transfer, AnotherNodeIsNotTakenForTheRightOne) {
  endpoint_.set_node("restarted");
  EXPECT_TRUE(FailsWith(Connect(), "another node answers"));
}

TEST_P(Transfer, SurvivesAClientOfAnotherProtocol) {
  Link link(Socket(), is_local(), kLongEnough);
  Must(link.SendBytes(std::string("GET / HTTP/1.1\r\n\r\n")));
  AwaitHangUp(link);
  EXPECT_FALSE(link.timed_out());
  Expect("x", 4);
  ExpectAPutStillWorks("data");
}

TEST_P(Transfer, IdleConnectionsMakeWayAndBusyOnesDoNot) {
  Restart({.max_connections = 1});
  Link silent(Socket(), is_local(), kLongEnough);
  ManualPut put = BeginPut(1);
  AwaitHangUp(silent);
  EXPECT_FALSE(silent.timed_out());
  EXPECT_TRUE(FailsWith(Connect(), "the node is busy"));
  Must(put.Send("a", 0));
  Must(put.link.AwaitVerdict(0));
}

TEST_P(Transfer, APeerComesBackAfterTheNodeClosedItsIdleConnection) {
  Restart({.patience = kShortPatience});
  Peer peer = Must(Connect());
  // The second of these is closed a whole period after the peer's connection.
  for (int i = 0; i < 2; ++i) {
    Link silent(Socket(), is_local(), kLongEnough);
    AwaitHangUp(silent);
    EXPECT_FALSE(silent.timed_out());
  }
  Expect("x", 4);
  Must(peer.Put("x", From("data")));
  EXPECT_EQ(Held("x", 0, 4), "data");
}

std::string NameOf(const ::testing::TestParamInfo<Transfer::ParamType>& info) {
  return absl::StrCat(std::get<Rail>(info.param) == Rail::kTcp ? "Tcp" : "Shm", "To",
                      std::get<Medium>(info.param) == Medium::kDisk ? "Disk" : "Memory");
}

INSTANTIATE_TEST_SUITE_P(, Transfer,
                         ::testing::Combine(::testing::Values(Rail::kSharedMemory, Rail::kTcp),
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
  constexpr uint64_t kSize = 4 * kGiB + kChunkBytes + 5;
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

INSTANTIATE_TEST_SUITE_P(, LargeTransfer,
                         ::testing::Values(std::tuple(Rail::kSharedMemory, Medium::kMemory),
                                           std::tuple(Rail::kTcp, Medium::kDisk)),
                         NameOf);

}  // namespace
}  // namespace encke::transport
