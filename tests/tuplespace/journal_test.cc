#include "tuplespace/journal.h"

#include "tests/tuplespace/fixtures.h"

namespace encke::tuplespace {
namespace {

class JournalTest : public StoredSpace {
 protected:
  using Mode = FaultyStore::Mode;

  void Write(const std::string& key) {
    Must(space_->Apply(Ops(OutOp("a", key))));
    journal_->WhenDurable([this, key] { durable_ += key; });
  }

  size_t CountAfterCrash() {
    journal_.reset();
    Reopen();
    return space_->Read({}, SIZE_MAX).size();
  }

  rpc::Loop loop_;
  std::string durable_;
  std::vector<absl::Status> fatal_;
  std::unique_ptr<Journal> journal_ = std::make_unique<Journal>(
      *space_, *store_, loop_, [this](const absl::Status& status) { fatal_.push_back(status); });
};

TEST_F(JournalTest, WhatChangesDuringACommitFormsOneBatch) {
  store_->Set(Mode::kStalled);
  for (const char* key : {"1", "2", "3", "4"}) {
    Write(key);
    journal_->Pump(now_);
  }
  EXPECT_EQ(durable_, "");
  store_->Set(Mode::kWorking);
  Must(journal_->Flush());
  EXPECT_EQ(durable_, "1234");
  EXPECT_EQ(store_->commits(), 2);
  EXPECT_EQ(CountAfterCrash(), 4U);
}

TEST_F(JournalTest, ChangesThatNobodyAwaitsAreCommittedLazily) {
  Must(space_->Apply(Ops(OutOp("a", ""))));
  const absl::Time due = journal_->Pump(now_);
  EXPECT_EQ(due, now_ + Journal::kLazyDelay);
  Must(space_->Apply(Ops(OutOp("a", ""))));
  EXPECT_EQ(journal_->Pump(due - absl::Milliseconds(1)), due);
  EXPECT_TRUE(space_->dirty());
  journal_->Pump(due);
  EXPECT_EQ(CountAfterCrash(), 2U);
}

TEST_F(JournalTest, WaitingOnACleanSpaceCostsNoCommit) {
  journal_->WhenDurable([this] { durable_ = "yes"; });
  EXPECT_EQ(durable_, "");
  journal_->Pump(now_);
  EXPECT_EQ(durable_, "yes");
  EXPECT_EQ(store_->commits(), 0);
}

TEST_F(JournalTest, AFailedCommitIsRepeatedWhateverItsOutcomeWas) {
  for (const Mode mode : {Mode::kFailing, Mode::kFailingAfterWriting}) {
    const std::string before = durable_;
    store_->Set(mode);
    Write(before + "x");
    EXPECT_TRUE(FailsWith(journal_->Flush(), "the disk is full"));
    EXPECT_TRUE(FailsWith(journal_->health(), "cannot save its state"));
    EXPECT_EQ(durable_, before);
    store_->Set(Mode::kWorking);
    const absl::Time retry = journal_->Pump(now_);
    EXPECT_GT(retry, now_);
    EXPECT_EQ(journal_->Pump(retry), absl::InfiniteFuture());
    Must(journal_->Flush());
    Must(journal_->health());
  }
  EXPECT_EQ(durable_, "xxx");
  EXPECT_EQ(CountAfterCrash(), 2U);
}

TEST_F(JournalTest, AFencedStoreIsFatalOnceAndAcknowledgesNothing) {
  Must(Space::Open(*OpenTestStore(file_), now_));
  for (const char* key : {"1", "2"}) {
    Write(key);
    EXPECT_TRUE(FailsWith(journal_->Flush(), "another broker"));
  }
  EXPECT_EQ(fatal_.size(), 1U);
  EXPECT_EQ(durable_, "");
}

}  // namespace
}  // namespace encke::tuplespace
