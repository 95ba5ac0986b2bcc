#include "executor/build_cache.h"

#include <set>
#include <thread>

#include "base/files.h"
#include "tests/executor/harness.h"

namespace encke::executor {
namespace {

namespace fs = std::filesystem;
using testing::Must;

class BuildCacheTest : public ::testing::Test {
 protected:
  TemporaryFolder folder_ = Must(TemporaryFolder::Create());
  BuildCache cache_{folder_.path(), 3500};
};

TEST_F(BuildCacheTest, KeyCoversAllThatShapesTheCode) {
  const v1::Program program = testing::MakeProgram("k", "source", {{"h", "header"}});
  std::vector<v1::Program> variants(6, program);
  variants[1].set_entry("other");
  variants[2].mutable_files(0)->set_text("other");
  variants[3].mutable_files(1)->set_text("other");
  variants[4].add_build_options("-O0");
  variants[5].add_symbols("table");
  std::set<std::string> keys = {BuildCache::Key(program, "driver 2")};
  for (const v1::Program& variant : variants) keys.insert(BuildCache::Key(variant, "driver 1"));
  EXPECT_EQ(keys.size(), 7);
  EXPECT_TRUE(keys.contains(BuildCache::Key(program, "driver 1")));
}

TEST_F(BuildCacheTest, EveryDamagedByteAndEveryTruncationIsAMiss) {
  const std::string binary("code\n\0more", 10);
  Must(cache_.Store("a", binary));
  ASSERT_EQ(cache_.Find("a"), binary);
  const fs::path path = folder_.path() / "builds/a";
  const std::string entry = Must(ReadFile(path, kKiB));
  for (size_t at = 0; at < entry.size(); ++at) {
    std::string damaged = entry;
    damaged[at] ^= 1;
    Must(WriteFile(path, damaged));
    EXPECT_EQ(cache_.Find("a"), std::nullopt) << at;
    Must(WriteFile(path, entry.substr(0, at)));
    EXPECT_EQ(cache_.Find("a"), std::nullopt) << at;
  }
  Must(WriteFile(folder_.path() / "builds/b", entry));
  EXPECT_EQ(cache_.Find("b"), std::nullopt);
}

TEST_F(BuildCacheTest, EvictsTheLeastRecentlyUsed) {
  const std::string binary(1000, 'x');
  for (const char* key : {"a", "b", "c"}) Must(cache_.Store(key, binary));
  ASSERT_TRUE(cache_.Find("a"));
  Must(cache_.Store("d", binary));
  EXPECT_FALSE(cache_.Find("b"));
  EXPECT_TRUE(testing::FailsWith(cache_.Store("e", std::string(4000, 'x')), "larger than"));
  for (const char* key : {"a", "c", "d"}) EXPECT_TRUE(cache_.Find(key)) << key;
}

TEST_F(BuildCacheTest, ConcurrentWritersLeaveWholeEntries) {
  const std::string first(1000, 'x');
  const std::string second(500, 'y');
  const auto store_and_find = [&](const std::string& binary) {
    const BuildCache cache(folder_.path());
    for (int round = 0; round < 100; ++round) {
      EXPECT_TRUE(cache.Store("a", binary).ok());
      EXPECT_THAT(cache.Find("a"), ::testing::Optional(::testing::AnyOf(first, second)));
    }
  };
  const std::jthread other(store_and_find, first);
  store_and_find(second);
}

TEST_F(BuildCacheTest, RemovesOnlyAbandonedScratchFolders) {
  Must(MakePrivateFolder(cache_.scratch() / "old/inner"));
  Must(MakePrivateFolder(cache_.scratch() / "new"));
  fs::last_write_time(cache_.scratch() / "old",
                      fs::file_time_type::clock::now() - std::chrono::hours(25));
  Must(cache_.Store("a", "code"));
  EXPECT_FALSE(fs::exists(cache_.scratch() / "old"));
  EXPECT_TRUE(fs::exists(cache_.scratch() / "new"));
}

}  // namespace
}  // namespace encke::executor
