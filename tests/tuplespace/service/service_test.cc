// Tests of the methods other than Session, over a socket.
#include <cmath>

#include "absl/time/clock.h"
#include "tests/tuplespace/service/served_space.h"

namespace encke::tuplespace {
namespace {

using ::testing::ElementsAre;

// Reads until the message that says that a watch is established, or until `count` changes came.
std::vector<std::string> ReadChanges(Call& watch, size_t count = SIZE_MAX) {
  std::vector<std::string> seen;
  while (seen.size() < count) {
    const v1::Changes batch = Must(watch.Next<v1::Changes>());
    if (batch.changes().empty()) break;
    for (const v1::Change& change : batch.changes()) seen.push_back(Describe(change));
  }
  return seen;
}

v1::Transaction Waiting(v1::Transaction transaction, double seconds) {
  transaction.set_wait_seconds(seconds);
  return transaction;
}

using ServiceTest = ServedSpace;

TEST_F(ServiceTest, OutRdAndIn) {
  Call out = Start("Transact", OutOfSize("a", "k", 100));
  const v1::Tuple receipt = Must(out.Next<v1::TransactionReply>()).results(0).tuples(0);
  EXPECT_TRUE(FailsWith(out.Next<v1::TransactionReply>(), "finished"));
  EXPECT_EQ(receipt.key(), "k");
  EXPECT_FALSE(receipt.has_body());
  EXPECT_EQ(store_->commits(), 1);
  EXPECT_TRUE(absl::IsAlreadyExists(Transact(Ops(OutOp("a", "k"))).status()));
  for (const char* verb : {"rd", "in"}) {
    const v1::Tuple tuple = Must(Transact(Ops(MatchOp(verb, "a")))).results(0).tuples(0);
    EXPECT_EQ(tuple.id(), receipt.id());
    EXPECT_EQ(tuple.body().value(), std::string(100, 'b'));
  }
  EXPECT_TRUE(absl::IsNotFound(Transact(Ops(MatchOp("rd", "a"))).status()));
}

TEST_F(ServiceTest, ABlockedTransactionEndsWithAMatchOrItsWait) {
  Call blocked = Start("Transact", Waiting(Ops(MatchOp("in", "a"), OutOp("b", "k")), 600));
  const absl::Status expired = Transact(Waiting(Ops(MatchOp("rd", "b")), 0.02)).status();
  EXPECT_TRUE(absl::IsNotFound(expired)) << expired;
  Must(Transact(Ops(OutOp("a", "wanted"))));
  EXPECT_EQ(Must(blocked.Next<v1::TransactionReply>()).results(0).tuples(0).key(), "wanted");
  EXPECT_EQ(Must(Transact(Ops(MatchOp("rd", "b")))).results(0).tuples(0).key(), "k");
}

TEST_F(ServiceTest, ALongReplyIsTruncatedAndTheRestStays) {
  for (int i = 0; i < 5; ++i) Must(Transact(OutOfSize("a", "", kMiB)));
  std::vector<std::string> replies;
  for (int i = 0; i < 3; ++i) {
    const v1::Tuples result = Must(Transact(Ops(MatchOp("in", "a", "limit: 9")))).results(0);
    replies.push_back(absl::StrCat(result.tuples_size(), result.truncated() ? "+" : ""));
  }
  EXPECT_THAT(replies, ElementsAre("2+", "2+", "1"));
}

TEST_F(ServiceTest, AWatchSeesWhatExistsAndThenEveryKindOfChange) {
  const uint64_t lease = Must(Lease("ttl_seconds: 600"));
  const std::string under_lease = absl::StrCat("lease: ", lease);
  Must(Transact(Ops(OutOp("a", "old"), OutOp("b", "other"))));
  Call all = Start("Watch", Proto<v1::Subscription>("template { type: 'a' } existing: true"));
  Call one = Start("Watch", Proto<v1::Subscription>("template { key: 'old' }"));
  EXPECT_THAT(ReadChanges(all), ElementsAre("WRITTEN old"));
  EXPECT_THAT(ReadChanges(one), ElementsAre());

  Must(Transact(Ops(OutOp("a", "new", under_lease), MatchOp("in", "a", under_lease))));
  Must(Lease(under_lease + " revoke: true"));
  Must(Transact(Ops(MatchOp("in", "b"), MatchOp("in", "a"))));
  EXPECT_THAT(ReadChanges(all, 5), ElementsAre("WRITTEN new", "TAKEN old", "EXPIRED new",
                                               "RETURNED old", "REMOVED old"));
  EXPECT_THAT(ReadChanges(one, 3), ElementsAre("TAKEN old", "RETURNED old", "REMOVED old"));
}

TEST_F(ServiceTest, ALeaseEndsByItselfUnlessRenewed) {
  const uint64_t lasting = Must(Lease("ttl_seconds: 600"));
  Call watch = Start("Watch", v1::Subscription());
  ReadChanges(watch);
  const uint64_t brief = OnServer([this] {
    const uint64_t lease = Must(space_->GrantLease(absl::Milliseconds(100), Now()));
    Must(space_->Apply(Ops(OutOp("a", "k", absl::StrCat("lease: ", lease)))));
    return lease;
  });
  EXPECT_THAT(ReadChanges(watch, 2), ElementsAre("WRITTEN k", "EXPIRED k"));
  EXPECT_TRUE(FailsWith(Lease(absl::StrCat("lease: ", brief)), "has ended"));

  const auto expiry = [this] { return space_->NextExpiry(); };
  const absl::Time before = OnServer(expiry);
  EXPECT_EQ(Must(Lease(absl::StrCat("lease: ", lasting))), lasting);
  EXPECT_GT(OnServer(expiry), before);
}

TEST_F(ServiceTest, BadRequestsAreRefusedWithTheirCause) {
  EXPECT_TRUE(FailsWith(Transact(Ops(OutOp("a", ""), OutOp("private", ""))), "not yours"));
  EXPECT_TRUE(FailsWith(Transact(Ops("in { template { id: 5 } }")), "needs a type"));
  for (const double seconds : {-1.0, 1e9, std::nan("")}) {
    EXPECT_TRUE(FailsWith(Transact(Waiting(Ops(OutOp("a", "")), seconds)), "from 0 to 24h"));
  }
  EXPECT_TRUE(FailsWith(Lease(""), "from 100ms to 24h"));
  EXPECT_TRUE(FailsWith(Lease("revoke: true"), "name the lease"));
  EXPECT_TRUE(FailsWith(
      Start("Watch", Proto<v1::Subscription>("template { type: 'secret' }")).Next<v1::Changes>(),
      "not yours"));
  EXPECT_TRUE(FailsWith(Start("Transact", Proto<v1::Tuple>("type: 'a'")).Next<v1::Changes>(),
                        "not a message of this method"));
  Call silent = Open("Lease");
  silent.stream().Finish(absl::OkStatus());
  EXPECT_TRUE(FailsWith(silent.Next<v1::LeaseReply>(), "without a request"));
  EXPECT_EQ(OnServer([this] { return space_->change_count(); }), 0U);
}

TEST_F(ServiceTest, AFailingDiskStopsWritesButNotReads) {
  store_->Set(FaultyStore::Mode::kFailing);
  Call first = Start("Transact", Ops(OutOp("a", "first")));
  // A second commit shows that the journal has seen the first one fail.
  const absl::Time deadline = After(kTimeout);
  while (store_->commits() < 2 && Now() < deadline) absl::SleepFor(absl::Milliseconds(5));
  EXPECT_TRUE(FailsWith(Transact(Ops(OutOp("a", "second"))), "the disk is full"));
  EXPECT_EQ(Must(Transact(Ops(MatchOp("rd", "a", "limit: 9")))).results(0).tuples_size(), 1);
  store_->Set(FaultyStore::Mode::kWorking);
  EXPECT_EQ(Must(first.Next<v1::TransactionReply>()).results(0).tuples(0).key(), "first");
}

class SlowClientTest : public ServedSpace {
 protected:
  static constexpr int kTuples = 48;

  SlowClientTest() : ServedSpace({.call_queue_bytes = 4 * kMiB}) {}

  // Writes kTuples large tuples, and removes each again unless `keep`.
  void WriteMany(bool keep) {
    OnServer([&] {
      for (int i = 0; i < kTuples; ++i) {
        Must(space_->Apply(OutOfSize("a", absl::StrCat(i), kMiB / 2)));
        if (!keep) Must(space_->Apply(Ops(MatchOp("in", "a"))));
      }
    });
  }
};

TEST_F(SlowClientTest, ExistingTuplesPastTheQueueLimitAllArriveInOrder) {
  WriteMany(/*keep=*/true);
  Call watch = Start("Watch", Proto<v1::Subscription>("existing: true"));
  const std::vector<std::string> seen = ReadChanges(watch);
  ASSERT_EQ(seen.size(), kTuples);
  for (int i = 0; i < kTuples; ++i) EXPECT_EQ(seen[i], absl::StrCat("WRITTEN ", i));
}

TEST_F(SlowClientTest, AWatcherThatFallsBehindIsToldSo) {
  Call watch = Start("Watch", v1::Subscription());
  ReadChanges(watch);
  PauseClient();
  WriteMany(/*keep=*/false);
  ResumeClient();
  absl::Status status;
  while (status.ok()) status = watch.Next<v1::Changes>().status();
  EXPECT_TRUE(FailsWith(status, "behind; read faster"));
  Must(Transact(Ops(OutOp("b", ""))));
}

}  // namespace
}  // namespace encke::tuplespace
