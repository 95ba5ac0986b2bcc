#include "storage/buffer_cache.h"

#include <fcntl.h>

#include <atomic>
#include <random>
#include <thread>

#include "base/files.h"
#include "tests/support/support.h"
#include "transport/checksum.h"

namespace encke::storage {
namespace {

using ::testing::ElementsAre;
using testing::FailsWith;
using ::testing::IsEmpty;
using testing::Must;
using ClaimResult = BufferCache::Reservation::ClaimResult;

constexpr uint64_t kBytes = 64 * kKiB;

std::string BytesOf(const std::string& name) { return std::string(kBytes, name[0]); }

// The cache's memory holds three buffers.
class BufferCacheTest : public ::testing::Test {
 protected:
  std::unique_ptr<BufferCache> Open(size_t max_regions = 100) {
    return Must(BufferCache::Open(memory_, folder_.path(), max_regions, [this] { ++changes_; }));
  }

  absl::StatusOr<std::vector<BufferCache::Reservation>> Reserve(
      const std::vector<std::string>& names) {
    std::vector<BufferCache::RegionRequest> wants;
    wants.reserve(names.size());
    for (const std::string& name : names) wants.push_back({name, kBytes});
    return cache_->Reserve("user", wants);
  }

  void Keep(const std::string& name) {
    const auto reservations = Must(Reserve({""}));
    std::ranges::copy(BytesOf(name), reservations[0].region()->bytes().begin());
    cache_->Keep(name, reservations[0].region(), transport::ChecksumOf(BytesOf(name)));
  }

  absl::StatusOr<std::string> Read(const std::string& name) {
    std::string bytes(kBytes, '\0');
    ENCKE_TRY(cache_->CopyTo(name, bytes));
    return bytes;
  }

  std::set<std::string> OnDisk() const {
    std::set<std::string> names;
    for (const auto& file : std::filesystem::directory_iterator(folder_.path())) {
      names.insert(file.path().stem());
    }
    return names;
  }

  TemporaryFolder folder_ = Must(TemporaryFolder::Create());
  MemoryStore memory_{3 * kBytes};
  std::atomic<int> changes_ = 0;
  std::unique_ptr<BufferCache> cache_ = Open();
};

TEST_F(BufferCacheTest, SpillsTheLongestIdleAndNoMoreThanItMust) {
  for (const char* name : {"a", "b", "c"}) Keep(name);
  EXPECT_THAT(OnDisk(), IsEmpty());
  Must(Read("a"));
  Keep("d");
  EXPECT_THAT(OnDisk(), ElementsAre("b"));
  for (const char* name : {"a", "b", "c", "d"}) EXPECT_EQ(Must(Read(name)), BytesOf(name));
  cache_->Drop("b");
  EXPECT_THAT(OnDisk(), IsEmpty());
  EXPECT_TRUE(absl::IsNotFound(Read("b").status()));
}

TEST_F(BufferCacheTest, ReservesAllOrNothingAndNeverWhatIsInUse) {
  Keep("a");
  auto held = Must(Reserve({"a", ""}));
  EXPECT_EQ(held[0].Claim(), ClaimResult::kFilled);
  const int changes = changes_;
  EXPECT_TRUE(absl::IsUnavailable(Reserve({"x", "y"}).status()));
  EXPECT_EQ(changes_, changes) << "a waiter would wake itself for ever";
  EXPECT_TRUE(absl::IsResourceExhausted(Reserve({"", "", "", ""}).status()));
  EXPECT_EQ(Must(Reserve({"a", "x", "x"})).size(), 3) << "a name needs one region";
  held.clear();
  EXPECT_GT(changes_, changes);
  Must(Reserve({"", "", ""}));
  EXPECT_EQ(Must(Read("a")), BytesOf("a"));
}

TEST_F(BufferCacheTest, OneReservationFillsANameAndNobodyRefillsAfterItFails) {
  auto first = Must(Reserve({"a"}));
  auto second = Must(Reserve({"a"}));
  EXPECT_EQ(first[0].Claim(), ClaimResult::kClaimed);
  EXPECT_EQ(second[0].Claim(), ClaimResult::kClaimedByOther);
  EXPECT_TRUE(absl::IsNotFound(cache_->BeginGet("a").status())) << "it has not all arrived";
  first[0].Withdraw();
  EXPECT_EQ(second[0].Claim(), ClaimResult::kWithdrawn);
  auto third = Must(Reserve({"a"}));
  EXPECT_NE(third[0].region(), first[0].region());
  EXPECT_EQ(third[0].Claim(), ClaimResult::kClaimed);
  third[0].Filled("sum");
  EXPECT_EQ(Must(cache_->BeginGet("a"))->checksum(), "sum");
}

TEST_F(BufferCacheTest, ABufferWithoutAChecksumIsEvictedWithoutGoingToDisk) {
  {
    auto early = Must(Reserve({"early"}));
    early[0].Claim();
    early[0].Filled("");
  }
  EXPECT_EQ(Must(Reserve({"early"}))[0].Claim(), ClaimResult::kFilled);
  EXPECT_THAT(cache_->List(), IsEmpty());
  Must(Reserve({"", "", ""}));
  EXPECT_THAT(OnDisk(), IsEmpty());
  EXPECT_EQ(Must(Reserve({"early"}))[0].Claim(), ClaimResult::kClaimed);
}

TEST_F(BufferCacheTest, KeepsWhatWasPersistedAcrossARestartAndFindsDamage) {
  for (const char* name : {"a", "b", "c"}) Keep(name);
  Must(cache_->Persist("a"));
  Must(cache_->Persist("b"));
  cache_ = Open();
  EXPECT_THAT(cache_->List(), ElementsAre("a", "b"));
  Must(WriteAt(Fd(open((folder_.path() / "b.buffer").c_str(), O_WRONLY)).get(), 9,
               std::string("!")));
  EXPECT_EQ(Must(Read("a")), BytesOf("a"));
  std::vector<std::string> damaged;
  cache_->OnDamage([&](const std::string& name) { damaged.push_back(name); });
  EXPECT_TRUE(FailsWith(Read("b"), "damaged"));
  EXPECT_THAT(damaged, ElementsAre("b"));
  EXPECT_THAT(cache_->List(), ElementsAre("a"));
}

TEST_F(BufferCacheTest, ABufferThatChangedInMemoryIsLostAndHoldsUpNoOther) {
  for (const char* name : {"a", "b", "c"}) Keep(name);
  Must(Reserve({"a"}))[0].region()->bytes()[0] = '!';
  Must(Reserve({"", "", ""}));
  EXPECT_THAT(cache_->List(), ElementsAre("b", "c"));
}

TEST_F(BufferCacheTest, BoundsItsDescriptors) {
  cache_ = Open(/*max_regions=*/1);
  for (const char* name : {"a", "b", "c"}) Keep(name);
  EXPECT_THAT(OnDisk(), ElementsAre("a"));
}

TEST_F(BufferCacheTest, ThreadsNeverSeeAnotherBuffersBytes) {
  const auto work = [this](unsigned seed) {
    std::mt19937 random(seed);
    for (int i = 0; i < 200; ++i) {
      const std::string name(1, static_cast<char>('a' + random() % 6));
      auto reservations = Reserve({name});
      if (absl::IsUnavailable(reservations.status())) continue;
      Must(reservations.status());
      BufferCache::Reservation& reservation = reservations->front();
      const std::span<char> bytes = reservation.region()->bytes();
      if (const ClaimResult turn = reservation.Claim(); turn == ClaimResult::kFilled) {
        ASSERT_EQ(std::string(bytes.begin(), bytes.end()), BytesOf(name));
      } else if (turn == ClaimResult::kClaimed) {
        if (!cache_->CopyTo(name, bytes).ok()) std::ranges::copy(BytesOf(name), bytes.begin());
        reservation.Filled(transport::ChecksumOf(bytes));
      }
      if (random() % 8 == 0) cache_->Drop(name);
    }
  };
  { const std::jthread one(work, 1), two(work, 2), three(work, 3); }
  for (const std::string& name : cache_->List()) {
    EXPECT_EQ(Must(Read(name)), BytesOf(name));
    cache_->Drop(name);
  }
  EXPECT_THAT(OnDisk(), IsEmpty());
  Must(Reserve({"", "", ""}));
}

}  // namespace
}  // namespace encke::storage
