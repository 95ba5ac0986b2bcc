// Helpers and fixtures that the tests of the space share.
#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "base/files.h"
#include "tests/support/support.h"
#include "tests/tuplespace/stores.h"
#include "tuplespace/space.h"

namespace encke::tuplespace {

using testing::FailsWith;
using testing::Must;
using testing::Proto;

inline constexpr absl::Duration kTimeout = absl::Seconds(60);

// Each part is an operation in text format.
template <typename... Parts>
v1::Transaction Ops(const Parts&... parts) {
  return Proto<v1::Transaction>(absl::StrCat(absl::StrCat("operations {", parts, "}")...));
}

inline std::string OutOp(const std::string& type, const std::string& key,
                         const std::string& more = "") {
  return absl::StrCat("out { tuple { type: '", type, "' key: '", key, "' ", more, "}}");
}

inline std::string MatchOp(const std::string& verb, const std::string& type,
                           const std::string& more = "") {
  return absl::StrCat(verb, " { template { type: '", type, "' } ", more, "}");
}

inline v1::Transaction OutOfSize(const std::string& type, const std::string& key, size_t bytes) {
  v1::Transaction transaction = Ops(OutOp(type, key));
  v1::Tuple& tuple = *transaction.mutable_operations(0)->mutable_out()->mutable_tuple();
  tuple.mutable_body()->set_value(std::string(bytes, 'b'));
  return transaction;
}

// A real store whose commits can be stalled, or made to fail as they do on a full disk.
class FaultyStore final : public Store {
 public:
  enum class Mode { kWorking, kStalled, kFailing, kFailingAfterWriting };

  explicit FaultyStore(const std::filesystem::path& file) : real_(OpenTestStore(file)) {}

  void Set(Mode mode) {
    const std::lock_guard lock(mutex_);
    mode_ = mode;
    changed_.notify_all();
  }
  int commits() const { return commits_; }

  absl::StatusOr<Position> BeginTerm(const Visitor& visit) override {
    return real_->BeginTerm(visit);
  }

  absl::Status Commit(const Batch& batch) override {
    std::unique_lock lock(mutex_);
    const auto moving = [this] { return mode_ != Mode::kStalled; };
    changed_.wait_for(lock, absl::ToChronoSeconds(kTimeout), moving);
    ++commits_;
    if (mode_ != Mode::kFailing) ENCKE_TRY(real_->Commit(batch));
    return mode_ == Mode::kWorking ? absl::OkStatus() : absl::UnavailableError("the disk is full");
  }

 private:
  const std::unique_ptr<Store> real_;
  std::mutex mutex_;
  std::condition_variable changed_;
  Mode mode_ = Mode::kWorking;
  std::atomic<int> commits_ = 0;
};

using Entries = std::map<std::string, std::string>;

class StoreTest : public ::testing::Test {
 protected:
  Entries Begin(Store& store) {
    Entries entries;
    position_ = Must(store.BeginTerm([&](const std::string& key, const std::string& value) {
      entries[key] = value;
      return absl::OkStatus();
    }));
    return entries;
  }

  const TemporaryFolder folder_ = Must(TemporaryFolder::Create());
  const std::filesystem::path file_ = folder_.path() / "it's a space?.db";
  Position position_;
};

// A space in a file of its own.
class StoredSpace : public ::testing::Test {
 protected:
  StoredSpace() { Reopen(); }

  // Simulates a crash: what was not committed is lost.
  void Reopen() {
    store_.reset();
    store_ = std::make_unique<FaultyStore>(file_);
    space_ = Must(Space::Open(*store_, now_));
  }

  const TemporaryFolder folder_ = Must(TemporaryFolder::Create());
  const std::filesystem::path file_ = folder_.path() / "space.db";
  absl::Time now_ = absl::UnixEpoch();
  std::unique_ptr<FaultyStore> store_;
  std::unique_ptr<Space> space_;
};

}  // namespace encke::tuplespace
