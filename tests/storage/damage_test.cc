// Reads of damaged files, in each version of the format and on each rail.
#include <fcntl.h>

#include <atomic>

#include "absl/strings/str_format.h"
#include "base/files.h"
#include "storage/disk_store.h"
#include "tests/support/support.h"
#include "tests/transport/noise.h"
#include "transport/peer.h"
#include "transport/server.h"
#include "trust/crypto.h"

namespace encke::storage {
namespace {

using testing::FailsWith;
using testing::Must;

class Damage : public ::testing::TestWithParam<std::tuple<transport::Rail, int>> {
 protected:
  void SetUp() override {
    const char* ip =
        rail() == transport::Rail::kRdma ? std::getenv("ENCKE_TEST_RDMA_IP") : "127.0.0.1";
    if (ip == nullptr) GTEST_SKIP() << "./dev test --all runs this in a guest with an RDMA device";
    ip_ = ip;
    Store();
  }

  static transport::Rail rail() { return std::get<transport::Rail>(GetParam()); }
  static int version() { return std::get<int>(GetParam()); }

  // Makes the file afresh, and opens the store on it.
  void Store() {
    std::filesystem::remove(path_);
    if (version() == 1) {
      Must(WriteFile(
          path_, absl::StrFormat("%s%s%016x encke-buffer 1\n", bytes_, checksum_, bytes_.size())));
    } else {
      const auto store = Must(DiskStore::Open(folder_.path()));
      const auto put = Must(store->BeginPut("x", bytes_.size()));
      Must(WriteAt(put->contents().fd, 0, bytes_));
      Must(put->Commit(checksum_));
    }
    Reopen();
  }

  void Reopen() {
    peer_.reset();
    server_.reset();
    store_ = Must(DiskStore::Open(folder_.path()));
    store_->OnDamage([this](const std::string&) { ++reports_; });
    server_ =
        Must(transport::Server::Start(*store_, {.ips = {ip_}}, {.secret = trust::RandomSecret()}));
    peer_ = Must(transport::Peer::Connect(server_->endpoint(),
                                          {.tcp_only = rail() == transport::Rail::kTcp,
                                           .rdma_only = rail() == transport::Rail::kRdma}));
  }

  void FlipBit(uint64_t offset) const {
    const Fd file(open(path_.c_str(), O_RDWR | O_CLOEXEC));
    std::string byte = ".";
    Must(ReadAt(file.get(), offset, byte));
    byte[0] ^= 1;
    Must(WriteAt(file.get(), offset, byte));
  }

  // Also checks that a success has the right bytes.
  absl::Status Read(uint64_t offset, uint64_t size_bytes) {
    std::string part(size_bytes, '\0');
    ENCKE_TRY(peer_->Read("x", offset, std::span<char>(part)));
    EXPECT_TRUE(part == bytes_.substr(offset, size_bytes)) << offset << " + " << size_bytes;
    return absl::OkStatus();
  }

  const std::string bytes_ = transport::Noise(2 * transport::kBlockBytes + 17);
  const std::string checksum_ = transport::ChecksumOf(bytes_);
  const TemporaryFolder folder_ = Must(TemporaryFolder::Create());
  const std::filesystem::path path_ = folder_.path() / "x.buffer";
  std::string ip_;
  std::atomic<int> reports_ = 0;
  std::unique_ptr<DiskStore> store_;
  std::unique_ptr<transport::Server> server_;
  std::optional<transport::Peer> peer_;
};

TEST_P(Damage, AnIntactFileGivesAnyRange) {
  const std::vector<uint64_t> ends = {0, 1, transport::kBlockBytes, transport::kBlockBytes + 1,
                                      bytes_.size()};
  for (const uint64_t begin : ends) {
    for (const uint64_t end : ends) {
      if (begin <= end) Must(Read(begin, end - begin));
    }
  }
  EXPECT_EQ(reports_, 0);
}

TEST_P(Damage, ARangeOfADamagedFileIsRefusedUntilAPutReplacesIt) {
  FlipBit(transport::kBlockBytes + 5);
  for (int time = 0; time < 2; ++time) {
    const absl::Status status = Read(transport::kBlockBytes - 8, 16);
    EXPECT_TRUE(absl::IsDataLoss(status));
    EXPECT_TRUE(FailsWith(status, "its file is damaged"));
  }
  EXPECT_EQ(reports_, 1);
  EXPECT_FALSE(store_->Find("x").has_value());
  EXPECT_TRUE(std::filesystem::exists(path_));
  Must(peer_->Put("x", std::span<const char>(bytes_)));
  Must(Read(transport::kBlockBytes - 8, 16));
}

TEST_P(Damage, AWholeReadFindsItToo) {
  FlipBit(0);
  EXPECT_TRUE(FailsWith(Read(0, bytes_.size()), "its file is damaged"));
  EXPECT_EQ(reports_, 1);
  store_->Remove("x");
  EXPECT_FALSE(std::filesystem::exists(path_));
}

TEST_P(Damage, ARangeNeedsOnlyItsOwnBlocksAndChecksThemEachTime) {
  if (version() == 1) Must(Read(0, 1));
  FlipBit(0);
  Must(Read(transport::kBlockBytes, transport::kBlockBytes + 17));
  EXPECT_TRUE(FailsWith(Read(1, 1), "the block at byte 0 fails its checksum"));
}

TEST_P(Damage, AFileThatIsCutShortIsDamaged) {
  std::filesystem::resize_file(path_, transport::kBlockBytes + 9);
  EXPECT_TRUE(FailsWith(Read(transport::kBlockBytes, 4), "damaged"));
  Reopen();
  EXPECT_TRUE(FailsWith(Read(0, 4), "damaged"));
}

TEST_P(Damage, ARangeOfOtherBytesUnderTheSameNameIsRefused) {
  std::string part = "....";
  EXPECT_TRUE(
      FailsWith(peer_->Read("x", 0, std::span<char>(part), transport::ChecksumOf({})), "damaged"));
  Must(peer_->Read("x", 0, std::span<char>(part), checksum_));
}

std::string RailAndVersion(const ::testing::TestParamInfo<Damage::ParamType>& info) {
  return absl::StrCat(std::array{"Shm", "Rdma", "Tcp"}[static_cast<int>(std::get<0>(info.param))],
                      "Version", std::get<1>(info.param));
}

INSTANTIATE_TEST_SUITE_P(, Damage,
                         ::testing::Combine(::testing::Values(transport::Rail::kSharedMemory,
                                                              transport::Rail::kRdma,
                                                              transport::Rail::kTcp),
                                            ::testing::Values(1, 2)),
                         RailAndVersion);

class DamageAtTheEnd : public Damage {};

TEST_P(DamageAtTheEnd, EveryByteAfterTheBufferIsChecked) {
  const uint64_t file_bytes = std::filesystem::file_size(path_);
  for (uint64_t offset = bytes_.size(); offset < file_bytes; ++offset) {
    FlipBit(offset);
    Reopen();
    EXPECT_TRUE(FailsWith(Read(3, 4), "damaged")) << offset;
    FlipBit(offset);
  }
}

INSTANTIATE_TEST_SUITE_P(, DamageAtTheEnd,
                         ::testing::Combine(::testing::Values(transport::Rail::kSharedMemory),
                                            ::testing::Values(1, 2)),
                         RailAndVersion);

}  // namespace
}  // namespace encke::storage
