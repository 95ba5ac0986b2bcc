// Tests of what is particular to the log in etcd, on three real members.
#include <random>

#include "tests/tuplespace/fixtures.h"
#include "tuplespace/etcd/presence.h"

namespace encke::tuplespace {
namespace {

class EtcdLogTest : public ::testing::Test {
 protected:
  EtcdLogTest() { TakeOver(options_, leader_, position_); }

  static etcd::Options SmallParts() {
    etcd::Options options =
        EtcdPool(::testing::UnitTest::GetInstance()->current_test_info()->name());
    options.part_bytes = 4 * kKiB;
    return options;
  }

  static void Apply(const std::vector<Write>& writes, Entries& entries) {
    for (const Write& write : writes) {
      entries.erase(write.key);
      if (write.value) entries[write.key] = write.value->Encode();
    }
  }

  void Commit(const std::vector<Write>& writes) {
    Must(leader_.Commit({position_.term, ++position_.last_batch, writes}));
    Apply(writes, expected_);
  }

  // Returns whether the follower had to reload the log from its start.
  bool ExpectToCatchUp(etcd::SpaceLog& follower, Entries& entries) {
    const etcd::SpaceLog::Update update = Must(follower.CatchUp());
    if (update.reloaded) entries.clear();
    Apply(update.writes, entries);
    EXPECT_TRUE(entries == expected_);
    return update.reloaded;
  }

  etcd_api::TxnReply::Found Parts() {
    etcd_api::Txn txn;
    *txn.add_then()->mutable_read() = etcd::Layout(options_.pool).parts(0);
    return Must(client_.Transact(txn, kTimeout)).results(0).read();
  }

  const etcd::Options options_ = SmallParts();
  etcd::Client client_{options_.members};
  etcd::SpaceLog leader_{options_};
  Position position_;
  Entries expected_;
};

TEST_F(EtcdLogTest, StaysNearWhatIsLiveAndFollowersAtAnyDistanceAgree) {
  std::mt19937 random(1);
  etcd::SpaceLog near(options_);
  etcd::SpaceLog far(options_);
  Entries near_entries;
  Entries far_entries;
  for (int i = 0; i < 100; ++i) Commit({{absl::StrCat("lasting", i), std::string(200, 'l')}});
  ExpectToCatchUp(far, far_entries);
  size_t most_bytes = 0;
  for (int i = 0; i < 400 && !HasFailure(); ++i) {
    const std::string value(random() % (i % 50 == 0 ? 10'000 : 1500), static_cast<char>(i));
    Commit({{absl::StrCat("a", random() % 20), value},
            {absl::StrCat("a", 20 + i - 1), std::nullopt},
            {absl::StrCat("a", 20 + i), "brief"}});
    EXPECT_FALSE(ExpectToCatchUp(near, near_entries));
    if (i % 10 == 0) most_bytes = std::max(most_bytes, Parts().ByteSizeLong());
  }
  // About 40 KB is live, and 400 KB was written.
  EXPECT_LT(most_bytes, 110'000);
  EXPECT_TRUE(ExpectToCatchUp(far, far_entries));
}

TEST_F(EtcdLogTest, NothingIsCommittedOnceTheLeaseHasEndedEvenIfNobodyElseLeads) {
  Commit({{"a", "1"}});
  etcd::SpaceLog follower(options_);
  const auto leader = Must(follower.CatchUp()).roster.leader.value_or(etcd::Roster::Entry());
  EXPECT_FALSE(Must(follower.Claim(leader.lease, "rival")).has_value());
  etcd::RevokeLease(options_, leader.lease);
  EXPECT_TRUE(absl::IsFailedPrecondition(leader_.Commit({position_.term, 2, {{"a", "2"}}})));
  EXPECT_TRUE(Must(follower.CatchUp()).writes.empty());
}

TEST_F(EtcdLogTest, AnyPartThatIsMissingOrChangedIsDamage) {
  Commit({{"a", std::string(10'000, 'a')}});
  Commit({{"b", "b"}});
  const etcd_api::TxnReply::Found parts = Parts();
  ASSERT_EQ(parts.entries_size(), 4);
  for (const etcd_api::KeyValue& part : parts.entries()) {
    etcd_api::Txn erase;
    erase.add_then()->mutable_erase()->set_key(part.key());
    Must(client_.Transact(erase, kTimeout));
    EXPECT_TRUE(FailsWith(etcd::SpaceLog(options_).CatchUp(), part.key() + " is missing"));
    for (const std::string& value : {"x" + part.value().substr(1), part.value()}) {
      etcd_api::Txn put;
      put.add_then()->mutable_put()->set_key(part.key());
      put.mutable_then(0)->mutable_put()->set_value(value);
      Must(client_.Transact(put, kTimeout));
      EXPECT_EQ(absl::IsDataLoss(etcd::SpaceLog(options_).CatchUp().status()),
                value != part.value());
    }
  }
}

TEST(EtcdUrls, AreTakenAsPeopleWriteThem) {
  const auto urls = [](const std::string& list, const rpc::Tls& tls) {
    std::string all;
    for (const etcd::Member& member : Must(etcd::ParseMembers(list, tls)))
      all += member.url() + " ";
    return all;
  };
  EXPECT_EQ(urls("HTTP://A:1/, b:2,https://[::1]:3,", {}),
            "http://a:1 http://b:2 https://[::1]:3 ");
  EXPECT_EQ(urls("a:1", {.authorities = "ca"}), "https://a:1 ");
  EXPECT_TRUE(FailsWith(etcd::ParseMembers("http://a:1", {.authorities = "ca"}), "write https://"));
  for (const char* wrong : {"a", "http://", "ftp://a:1", "unix:/a", "http://a:1/v3"}) {
    EXPECT_TRUE(FailsWith(etcd::ParseMembers(wrong, {}), "not the URL of an etcd member"));
  }
}

}  // namespace
}  // namespace encke::tuplespace
