// The engine with its chunks on other threads, on rails without a NIC.
#include <set>
#include <thread>

#include "tests/support/support.h"
#include "tests/transport/noise.h"
#include "tests/transport/null_rail.h"

namespace encke::transport {
namespace {

// The parameter is whether the rails are encrypted.
class ConcurrentRails : public ::testing::TestWithParam<bool> {
 protected:
  absl::Status Pull(const DeviceTarget& device = {}) {
    options_.encrypted = GetParam();
    NullRails rails(options_);
    const std::jthread node([&] { rails.Serve(original_, checksum_); });
    absl::Status status = rails.Pull(copy_, /*times=*/1, device);
    traffic_ = rails.traffic();
    return status;
  }

  static constexpr uint64_t kBlocks = 70;
  const std::shared_ptr<BlockChecksumCache> cache_ = BlockChecksumCache::Hold();
  std::string original_ = Noise(kBlocks * kBlockBytes - 5);
  const std::string checksum_ = ChecksumOf(original_);
  std::string copy_ = std::string(original_.size(), '\0');
  NullRails::Options options_;
  v1::Traffic traffic_;
};

TEST_P(ConcurrentRails, EachBlockIsAnnouncedOnceAndOnlyWhenItIsInPlace) {
  std::multiset<uint64_t> announced;
  const auto on_block = [&](uint64_t block, bool on_device) {
    announced.insert(block);
    const uint64_t offset = block * kBlockBytes;
    EXPECT_TRUE(!on_device &&
                copy_.compare(offset, kBlockBytes, original_, offset, kBlockBytes) == 0);
  };
  testing::Must(Pull({.on_block = on_block}));
  EXPECT_EQ(announced.size(), kBlocks);
  EXPECT_EQ(std::set(announced.begin(), announced.end()).size(), kBlocks);
  EXPECT_EQ(traffic_.resent_bytes(), 0);
}

TEST_P(ConcurrentRails, ALinkMayFailWhileItsChunksAreBeingChecked) {
  int arrivals = 0;
  options_.on_arrival = [&](size_t rail, std::span<char>) { return rail != 0 || ++arrivals < 5; };
  testing::Must(Pull());
  EXPECT_TRUE(copy_ == original_);
  EXPECT_EQ(traffic_.failovers(), 1);
}

TEST_P(ConcurrentRails, ALinkThatDamagesChunksIsGivenUp) {
  options_.on_arrival = [](size_t rail, std::span<char> bytes) {
    if (rail == 0) bytes[bytes.size() / 2] ^= 1;
    return true;
  };
  testing::Must(Pull());
  EXPECT_TRUE(copy_ == original_);
  EXPECT_GT(traffic_.resent_bytes(), 0);
}

// The block is asked for again only because its stored checksum was sent with it.
TEST_P(ConcurrentRails, StoredChecksumsAreUsedAndDoNotHideDamageToTheNodesMemory) {
  original_[9 * kBlockBytes] ^= 1;
  EXPECT_TRUE(testing::FailsWith(Pull(), "damaged since it was stored"));
  EXPECT_EQ(traffic_.resent_bytes(), kBlockBytes);
}

INSTANTIATE_TEST_SUITE_P(, ConcurrentRails, ::testing::Bool(),
                         [](const auto& each) { return each.param ? "encrypted" : "plain"; });

}  // namespace
}  // namespace encke::transport
