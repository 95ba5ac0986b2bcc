// A real CUDA executor, on the driver's stand-in and on a GPU. The test takes the network's part.
#include "worker/run/input_preloader.h"

#include <cstring>
#include <random>

#include "base/files.h"
#include "base/ids.h"
#include "tests/support/support.h"
#include "worker/executors/device_checksums.h"

namespace encke::worker {
namespace {

using testing::Must;
using transport::DeviceTarget;
using transport::kBlockBytes;

class Preloading : public ::testing::Test {
 protected:
  static constexpr uint64_t kWholeBlocks = 20;

  explicit Preloading(bool real = false) {
    std::ranges::generate(original_, [random = std::minstd_rand(1)]() mutable { return random(); });
    array_.set_buffer("input");
    array_.set_checksum(transport::ChecksumOf(original_));
    if (real) return;
    device_.launchers[0].environment = {{"LD_LIBRARY_PATH", InstallPrefix() / "tests/fake-cuda"},
                                        {"FAKE_CUDA_FAULTS", folder_.path() / "faults"}};
  }

  void SetUp() override {
    internal::Discovery found;
    auto [ours, theirs] = Must(Channel::Pair());
    const Process discovery = Must(
        device_.launchers[0].Start({"discover"}, folder_.path() / "found", {{3, theirs.get()}}));
    Must(ours.Receive(found, After(absl::Minutes(1))));
    if (found.devices().empty()) GTEST_SKIP() << "this host has no CUDA device";
    const std::string& reason = found.devices(0).runtimes(0).cannot_build();
    if (!reason.empty()) GTEST_SKIP() << reason;
  }

  // Delivers the blocks in reverse. With `by_nic`, the whole ones go to a dma-buf if there is one.
  absl::Status Deliver(const DeviceTarget& target, bool by_nic) {
    ++gets_;
    dma_bufs_ += target.dma_buf >= 0 ? 1 : 0;
    for (uint64_t block = kWholeBlocks + 1; block-- > 0;) {
      std::string bytes = original_.substr(block * kBlockBytes, kBlockBytes);
      const bool on_device = by_nic && target.dma_buf >= 0 && block < kWholeBlocks && block != 3;
      if (on_device && block == damaged_block_) bytes[7] ^= 1;
      Must(WriteAt(on_device ? target.dma_buf : region_->fd(), block * kBlockBytes, bytes));
      if (target.on_block) target.on_block(block, on_device);
      if (block == failing_block_) return absl::UnavailableError("the node has gone");
    }
    return absl::OkStatus();
  }

  absl::StatusOr<v1::Arrival::DeviceCopy> Fetch(bool by_nic, bool needs_host_copy = false) {
    return preloader_.Fetch({task_, key_, array_, *region_, needs_host_copy},
                            [&](const DeviceTarget& target) { return Deliver(target, by_nic); });
  }

  bool DeviceHasIt() {
    const auto checksums = ChecksumsOnDevice(*Must(pool_.Acquire(key_)), task_, "input", *region_);
    if (!checksums.ok()) return false;
    for (uint64_t block = 0; block < kWholeBlocks; ++block) {
      EXPECT_EQ((*checksums)[block],
                Checksum(std::span(original_).subspan(block * kBlockBytes, kBlockBytes)));
    }
    return true;
  }
  bool HostHasIt() const { return std::ranges::equal(region_->bytes(), original_); }

  std::string original_ = std::string(kWholeBlocks * kBlockBytes + 1000, '\0');
  v1::Array array_;
  storage::MemoryStore memory_{kGiB};
  const std::shared_ptr<storage::Region> region_ =
      Must(memory_.Allocate("ann", {{original_.size(), false}})).front();
  std::optional<uint64_t> damaged_block_;
  std::optional<uint64_t> failing_block_;
  int gets_ = 0;
  int dma_bufs_ = 0;

  TemporaryFolder folder_ = Must(TemporaryFolder::Create());
  Confinement confinement_ = Must(Confinement::Create({.enabled = false}, {}, folder_.path()));
  FoundDevice device_{
      .device = testing::Proto<v1::Device>("kind: GPU runtimes { api: API_CUDA }"),
      .launchers = {{.program = "encke-executor-cuda", .confinement = &confinement_}}};
  const ExecutorPool::Key key_{v1::API_CUDA, "ann"};
  ExecutorPool pool_{device_, folder_.path(), [] {}};
  InputPreloader preloader_{pool_, /*gpu_direct=*/true};
  Task task_;
};

TEST_F(Preloading, BlocksThatComeThroughTheHostAreOnTheDeviceAtTheEnd) {
  EXPECT_EQ(Must(Fetch(/*by_nic=*/false)), v1::Arrival::OVERLAPPED);
  EXPECT_TRUE(HostHasIt() && DeviceHasIt());
}

TEST_F(Preloading, BlocksFromTheNicAndFromTheHostMakeOneBufferThatIsNotFetchedAgain) {
  EXPECT_EQ(Must(Fetch(/*by_nic=*/true)), v1::Arrival::DIRECT);
  EXPECT_TRUE(!HostHasIt() && DeviceHasIt());
  EXPECT_EQ(Must(Fetch(/*by_nic=*/true)), v1::Arrival::DIRECT);
  EXPECT_EQ(gets_, 1);
}

TEST_F(Preloading, AnInputThatTheHostNeedsNeverGoesDirectly) {
  EXPECT_EQ(Must(Fetch(/*by_nic=*/true, /*needs_host_copy=*/true)), v1::Arrival::OVERLAPPED);
  EXPECT_EQ(dma_bufs_, 0);
}

TEST_F(Preloading, DamageOnTheDeviceIsFoundAndTheHostTakesOver) {
  damaged_block_ = 11;
  EXPECT_EQ(Must(Fetch(/*by_nic=*/true)), v1::Arrival::DEVICE_COPY_UNSPECIFIED);
  EXPECT_TRUE(HostHasIt() && !DeviceHasIt());
  EXPECT_EQ(Must(Fetch(/*by_nic=*/true)), v1::Arrival::OVERLAPPED);
  EXPECT_EQ(dma_bufs_, 1);
}

TEST_F(Preloading, HalfABufferNeverBecomesResident) {
  failing_block_ = 5;
  EXPECT_TRUE(testing::FailsWith(Fetch(/*by_nic=*/true), "the node has gone"));
  EXPECT_FALSE(DeviceHasIt());
}

TEST_F(Preloading, ADriverWithoutDmaBufsFallsBackToTheHost) {
  Must(WriteFile(folder_.path() / "faults", "cuMemGetHandleForAddressRange 801"));
  EXPECT_EQ(Must(Fetch(/*by_nic=*/true)), v1::Arrival::OVERLAPPED);
  EXPECT_TRUE(HostHasIt() && DeviceHasIt());
}

class PreloadingOnAGpu : public Preloading {
 protected:
  PreloadingOnAGpu() : Preloading(/*real=*/true) {}
};

TEST_F(PreloadingOnAGpu, TheDevicesChecksumsAreTheHosts) {
  EXPECT_EQ(Must(Fetch(/*by_nic=*/false)), v1::Arrival::OVERLAPPED);
  EXPECT_TRUE(DeviceHasIt());
  RecordProperty("dma_bufs", dma_bufs_);
}

}  // namespace
}  // namespace encke::worker
