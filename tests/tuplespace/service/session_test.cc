// Tests of the Session method, over a socket.
#include "tests/tuplespace/service/served_space.h"

namespace encke::tuplespace {
namespace {

using Lines = std::vector<std::string>;

template <typename... Parts>
std::string Txn(int tag, double wait_seconds, const Parts&... parts) {
  return absl::StrCat("tag: ", tag, " transaction { wait_seconds: ", wait_seconds,
                      absl::StrCat(" operations {", parts, "}")..., "}");
}

std::string TakeJobs(int tag, uint64_t lease, int credits) {
  return absl::StrCat("tag: ", tag, " take { template { type: 'job' } lease: ", lease,
                      " credits: ", credits, "}");
}

// Shows events as lines: "1 TAKEN a", "2 reply a b", "3 lease", "4 NOT_FOUND".
class Session {
 public:
  explicit Session(Call call) : call_(std::move(call)) {}

  Call& call() { return call_; }
  const v1::SessionEvent& last() const { return last_; }

  // Sends the requests in one message, so that the service handles them in one turn.
  template <typename... Parts>
  void Send(const Parts&... parts) {
    call_.stream().Send(
        Proto<v1::SessionRequests>(absl::StrCat(absl::StrCat("requests {", parts, "}")...)));
  }

  Lines Next(size_t count) {
    Lines lines;
    while (lines.size() < count) {
      if (events_.empty()) {
        const v1::SessionEvents batch = Must(call_.Next<v1::SessionEvents>());
        events_.assign(batch.events().begin(), batch.events().end());
        continue;
      }
      last_ = std::move(events_.front());
      events_.pop_front();
      lines.push_back(absl::StrCat(last_.tag(), " ", Show(last_)));
    }
    return lines;
  }

  // Whether the service has handled all that was sent, and has nothing more to say.
  bool IsQuiet() {
    // Two rounds are needed: events from the first request's turn may follow its answer.
    for (int round = 0; round < 2; ++round) {
      Send(Txn(99, 0, MatchOp("rd", "nothing")));
      if (Next(1) != Lines{"99 NOT_FOUND"}) return false;
    }
    return true;
  }

 private:
  static std::string Show(const v1::SessionEvent& event) {
    if (event.has_change()) return Describe(event.change());
    if (event.has_lease()) return "lease";
    if (event.has_refusal()) {
      return absl::StatusCodeToString(static_cast<absl::StatusCode>(event.refusal().code()));
    }
    std::string line = event.has_reply() ? "reply" : "nothing";
    for (const v1::Tuples& result : event.reply().results()) {
      for (const v1::Tuple& tuple : result.tuples()) absl::StrAppend(&line, " ", tuple.key());
    }
    return line;
  }

  Call call_;
  std::deque<v1::SessionEvent> events_;
  v1::SessionEvent last_;
};

class SessionTest : public ServedSpace {
 protected:
  explicit SessionTest(const ServiceLimits& limits = {}) : ServedSpace(limits) {}

  uint64_t IdOfJob(const std::string& key) {
    return OnServer([&] { return space_->Find("job", key)->id(); });
  }

  const uint64_t lease_ = Must(Lease("ttl_seconds: 600"));
  const std::string under_lease_ = absl::StrCat("lease: ", lease_);
  Session session_{Open("Session")};
};

TEST_F(SessionTest, AnswersThatWaitForTheDiskAreOvertaken) {
  store_->Set(FaultyStore::Mode::kStalled);
  session_.Send(Txn(1, 600, MatchOp("rd", "never")), "tag: 2 watch {}",
                Txn(3, 0, OutOp("private", "a")), Txn(4, 0, OutOp("private", "a")),
                Txn(5, 0, MatchOp("rd", "private")), "tag: 6 lease {" + under_lease_ + "}",
                "tag: 7 transaction {}");
  EXPECT_EQ(session_.Next(4), (Lines{"2 reply", "5 reply a", "6 lease", "2 WRITTEN a"}));
  EXPECT_TRUE(session_.IsQuiet());
  store_->Set(FaultyStore::Mode::kWorking);
  EXPECT_EQ(session_.Next(3), (Lines{"3 reply a", "4 ALREADY_EXISTS", "7 reply"}));
}

TEST_F(SessionTest, WithTagZeroOnlyFailuresAreAnswered) {
  session_.Send(Txn(0, 0, OutOp("a", "k")), "lease {" + under_lease_ + "}",
                Txn(0, 0, MatchOp("rd", "a")), Txn(0, 0, OutOp("a", "k")), "",
                "watch { template { type: 'a' } existing: true }");
  EXPECT_EQ(session_.Next(4),
            (Lines{"0 ALREADY_EXISTS", "0 INVALID_ARGUMENT", "0 WRITTEN k", "0 reply"}));
  EXPECT_TRUE(session_.IsQuiet());
}

TEST_F(SessionTest, BlockedTransactionsAndTakesAreServedInOrderOfArrival) {
  const std::string in = MatchOp("in", "job");
  session_.Send(Txn(1, 600, in), TakeJobs(2, lease_, 1), Txn(3, 600, in));
  EXPECT_EQ(session_.Next(1), Lines{"2 reply"});
  session_.Send(Txn(0, 0, OutOp("job", "a"), OutOp("job", "b"), OutOp("job", "c")),
                Txn(4, 600, in));
  EXPECT_EQ(session_.Next(3), (Lines{"2 TAKEN b", "1 reply a", "3 reply c"}));
  EXPECT_TRUE(session_.IsQuiet());
}

TEST_F(SessionTest, ATakeHoldsNoMoreThanItsCredits) {
  session_.Send(Txn(0, 0, OutOp("job", "a"), OutOp("job", "b", "body { value: 'x' }"),
                    OutOp("job", "c"), OutOp("job", "d")),
                TakeJobs(1, lease_, 2));
  EXPECT_EQ(session_.Next(3), (Lines{"1 reply", "1 TAKEN a", "1 TAKEN b"}));
  EXPECT_EQ(session_.last().change().tuple().body().value(), "x");
  EXPECT_TRUE(session_.IsQuiet());

  session_.Send(Txn(0, 0, absl::StrCat("settle { id: ", IdOfJob("a"), " ", under_lease_, "}")));
  EXPECT_EQ(session_.Next(1), Lines{"1 TAKEN c"});

  Must(Transact(Ops("in { template { type: 'job' key: 'b' } even_taken: true }")));
  EXPECT_EQ(session_.Next(1), Lines{"1 REMOVED b"});
  EXPECT_FALSE(session_.last().change().tuple().has_body());
  EXPECT_EQ(session_.Next(1), Lines{"1 TAKEN d"});
}

TEST_F(SessionTest, ANewerTakeInheritsWhatTheLeaseHolds) {
  session_.Send(Txn(0, 0, OutOp("job", "a"), OutOp("job", "b")), TakeJobs(1, lease_, 1));
  EXPECT_EQ(session_.Next(2), (Lines{"1 reply", "1 TAKEN a"}));
  Session newer(Open("Session"));
  newer.Send(TakeJobs(2, lease_, 2));
  EXPECT_EQ(newer.Next(3), (Lines{"2 TAKEN a", "2 reply", "2 TAKEN b"}));
  EXPECT_EQ(session_.Next(1), Lines{"1 ABORTED"});
}

TEST_F(SessionTest, WhenALeaseEndsItsTuplesGoToTheNextTaker) {
  session_.Send(Txn(0, 0, OutOp("job", "a")), TakeJobs(1, lease_, 1),
                Txn(2, 600, MatchOp("in", "never", under_lease_)));
  EXPECT_EQ(session_.Next(2), (Lines{"1 reply", "1 TAKEN a"}));
  Session next(Open("Session"));
  next.Send(TakeJobs(3, Must(Lease("ttl_seconds: 600")), 1));
  EXPECT_EQ(next.Next(1), Lines{"3 reply"});
  Must(Lease(under_lease_ + " revoke: true"));
  EXPECT_EQ(session_.Next(3),
            (Lines{"1 REMOVED a", "1 FAILED_PRECONDITION", "2 FAILED_PRECONDITION"}));
  EXPECT_EQ(next.Next(1), Lines{"3 TAKEN a"});
}

TEST_F(SessionTest, ATakeDeliversMoreThanFitsOneReply) {
  constexpr int kJobs = 24;
  for (int i = 0; i < kJobs; ++i) Must(Transact(OutOfSize("job", absl::StrCat(i), kMiB)));
  session_.Send(TakeJobs(1, lease_, kJobs));
  EXPECT_EQ(session_.Next(kJobs + 1).back(), absl::StrCat("1 TAKEN ", kJobs - 1));
}

TEST_F(SessionTest, ABrokenStreamShortensOnlyTheLeasesThatItRenewedLast) {
  const std::string moved = absl::StrCat("lease: ", Must(Lease("ttl_seconds: 600")));
  const std::string grace = " disconnect_grace_seconds: 0.01 }";
  session_.Send(Txn(0, 0, OutOp("a", "moved", moved), OutOp("a", "left", under_lease_)),
                "lease {" + moved + grace, "lease {" + under_lease_ + grace,
                Txn(1, 600, MatchOp("in", "job")));
  EXPECT_TRUE(session_.IsQuiet());
  Session other(Open("Session"));
  other.Send("lease {" + moved + "}", "tag: 1 watch { template { type: 'a' } }");
  EXPECT_EQ(other.Next(1), Lines{"1 reply"});
  session_.call().stream().Cancel();
  EXPECT_EQ(other.Next(1), Lines{"1 EXPIRED left"});
  EXPECT_TRUE(other.IsQuiet());

  // The broken session's blocked `in` has ended with it, and so does not take this tuple.
  Must(Transact(Ops(OutOp("job", "k"))));
  Must(Transact(Ops(MatchOp("rd", "job"))));
}

TEST_F(SessionTest, EndingTheClientsHalfEndsWatchesAndTakesButAnswersRequests) {
  session_.Send("tag: 1 watch {}", TakeJobs(2, lease_, 1), Txn(3, 600, MatchOp("in", "job")),
                Txn(4, 0.2, MatchOp("in", "never")));
  session_.call().stream().Finish(absl::OkStatus());
  EXPECT_EQ(session_.Next(3), (Lines{"1 reply", "2 reply", "4 NOT_FOUND"}));
  Must(Transact(Ops(OutOp("job", "a"))));
  EXPECT_EQ(session_.Next(1), Lines{"3 reply a"});
  EXPECT_TRUE(FailsWith(session_.call().Next<v1::SessionEvents>(), "finished"));
}

TEST_F(SessionTest, ABadRequestIsRefusedAloneAndTheSessionGoesOn) {
  session_.Send(TakeJobs(1, 0, 1), TakeJobs(2, lease_, 0), TakeJobs(3, lease_ + 1, 1),
                "tag: 4 take { template { type: 'secret' } credits: 1 " + under_lease_ + "}",
                "tag: 5 lease { ttl_seconds: 1 disconnect_grace_seconds: -1 }",
                Txn(6, 600, MatchOp("in", "never"), OutOp("a", "", "lease: 1")));
  EXPECT_EQ(session_.Next(6),
            (Lines{"1 INVALID_ARGUMENT", "2 INVALID_ARGUMENT", "3 FAILED_PRECONDITION",
                   "4 PERMISSION_DENIED", "5 INVALID_ARGUMENT", "6 FAILED_PRECONDITION"}));
  EXPECT_TRUE(session_.IsQuiet());
}

class SessionLimitsTest : public SessionTest {
 protected:
  SessionLimitsTest()
      : SessionTest(
            {.watches = 1, .takes = 1, .blocked_transactions = 1, .unsent_reply_bytes = 1}) {
    OnServer([this] { space_->set_capacity_bytes(10 * kKiB); });
  }
};

TEST_F(SessionLimitsTest, WhatWaitsIsBounded) {
  const std::string watch = " watch { template { type: 'never' } }";
  session_.Send("tag: 1" + watch, "tag: 2" + watch, TakeJobs(3, lease_, 1),
                TakeJobs(4, Must(Lease("ttl_seconds: 600")), 1),
                Txn(5, 600, MatchOp("in", "never")), Txn(6, 600, MatchOp("in", "never")),
                Txn(7, 0, OutOp("a", "k")), Txn(8, 0, OutOp("a", "l")));
  EXPECT_EQ(session_.Next(7),
            (Lines{"1 reply", "2 RESOURCE_EXHAUSTED", "3 reply", "4 RESOURCE_EXHAUSTED",
                   "6 RESOURCE_EXHAUSTED", "8 RESOURCE_EXHAUSTED", "7 reply k"}));
}

TEST_F(SessionLimitsTest, AFullSpaceRefusesTransactBeforeSessions) {
  Must(Transact(OutOfSize("a", "big", 10 * kKiB)));
  EXPECT_TRUE(FailsWith(Transact(Ops(OutOp("a", ""))), "the space is full"));
  const std::string body = absl::StrCat("body { value: '", std::string(10 * kKiB, 'b'), "' }");
  session_.Send(Txn(0, 0, OutOp("a", "", body)), Txn(1, 0, OutOp("a", "")));
  EXPECT_EQ(session_.Next(1), Lines{"1 RESOURCE_EXHAUSTED"});
  EXPECT_EQ(Must(Transact(Ops(MatchOp("in", "a", "limit: 9")))).results(0).tuples_size(), 2);
  Must(Transact(Ops(OutOp("a", ""))));
}

}  // namespace
}  // namespace encke::tuplespace
