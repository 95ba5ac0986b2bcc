#include "tuplespace/etcd/foreign_keys.h"

#include <algorithm>

#include "base/clock.h"
#include "base/status.h"
#include "tuplespace/etcd/layout.h"

namespace encke::etcd {
namespace {

// Each revision takes two operations, of the 128 that etcd allows in a transaction by default.
constexpr int64_t kRevisionsPerRead = 32;

void AddFirstKeyRead(const std::string& from, const std::string& to, int64_t revision,
                     api::Txn& txn) {
  api::KeyRange& range = *txn.add_then()->mutable_read();
  range.set_key(from);
  range.set_end(to);
  range.set_revision(revision);
  range.set_limit(1);
  range.set_keys_only(true);
}

}  // namespace

absl::StatusOr<Tenancy> ForeignKeyScanner::Scan(absl::Time deadline) {
  absl::StatusOr<Tenancy> tenancy = ScanIfPermitted(deadline);
  if (absl::IsPermissionDenied(tenancy.status())) return Tenancy{.denied = true};
  return tenancy;
}

absl::StatusOr<Tenancy> ForeignKeyScanner::ScanIfPermitted(absl::Time deadline) {
  if (!found_.exclusive()) {
    absl::Status held = ReadFoundAgain(deadline);
    if (held.ok()) return found_;
    if (!absl::IsOutOfRange(held)) return held;
    found_ = {};
    cursor_ = top_ = clean_to_;
  }
  if (top_ == clean_to_) {
    ENCKE_ASSIGN(top_, ReadRevisions(0, 1, deadline));
    cursor_ = top_;
    // etcd has been restored from a snapshot, or replaced.
    if (top_ < clean_to_) clean_to_ = 0;
  }
  ENCKE_TRY(ScanHistory(deadline));
  // Another application may have written a key during the scan.
  if (found_.exclusive()) ENCKE_TRY(ReadRevisions(0, 1, deadline).status());
  return found_.exclusive() ? Tenancy{.revision = clean_to_} : found_;
}

absl::Status ForeignKeyScanner::ScanHistory(absl::Time deadline) {
  int64_t count = kRevisionsPerRead;
  while (found_.exclusive() && cursor_ > clean_to_ && count > 0) {
    count = std::min(count, cursor_ - clean_to_);
    const absl::Status status = ReadRevisions(cursor_, count, deadline).status();
    // One compacted revision fails the whole read, and the later ones must still be seen.
    if (absl::IsOutOfRange(status)) {
      count /= 2;
      continue;
    }
    ENCKE_TRY(status);
    cursor_ -= count;
  }
  if (found_.exclusive()) clean_to_ = cursor_ = top_;
  return absl::OkStatus();
}

absl::StatusOr<int64_t> ForeignKeyScanner::ReadRevisions(int64_t newest, int64_t count,
                                                         absl::Time deadline) {
  // A zero byte is the first of all keys, and as the end of a range it means past the last.
  const std::string zero(1, '\0');
  const api::KeyRange own = Layout::AllPools();
  api::Txn txn;
  for (int64_t i = 0; i < count; ++i) {
    AddFirstKeyRead(zero, own.key(), newest - i, txn);
    AddFirstKeyRead(own.end(), zero, newest - i, txn);
  }
  ENCKE_ASSIGN(const api::TxnReply reply, client_.Transact(txn, deadline - Now()));
  const int64_t present = reply.header().revision();
  for (int i = 0; i < reply.results_size() && found_.exclusive(); ++i) {
    for (const api::KeyValue& entry : reply.results(i).read().entries()) {
      found_ = {.foreign_key = entry.key(),
                .revision = newest == 0 ? present : txn.then(i).read().revision()};
    }
  }
  return present;
}

// One key costs etcd less to read than a range that may hold millions.
absl::Status ForeignKeyScanner::ReadFoundAgain(absl::Time deadline) {
  api::Txn txn;
  AddFirstKeyRead(found_.foreign_key, found_.foreign_key + '\0', found_.revision, txn);
  return client_.Transact(txn, deadline - Now()).status();
}

}  // namespace encke::etcd
