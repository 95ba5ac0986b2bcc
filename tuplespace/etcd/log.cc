#include "tuplespace/etcd/log.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "base/status.h"

namespace encke::etcd {
namespace {

constexpr absl::Duration kReadTimeout = absl::Seconds(3);
// Longer than a lease, so that an election in etcd is a pause and no error.
constexpr absl::Duration kCommitTimeout = absl::Seconds(10);

// These count parts: how many are read at once, and how much garbage a log of any size may have.
constexpr uint64_t kPageParts = 4;
constexpr uint64_t kSlackParts = 2;

void Expect(api::Txn& txn, const std::string& key, const std::optional<std::string>& value) {
  api::Comparison& comparison = *txn.add_when();
  comparison.set_key(key);
  if (!value) return comparison.set_version(0);
  comparison.set_target(api::Comparison::VALUE);
  comparison.set_value(*value);
}

api::Put& AddPut(api::Txn& txn, const std::string& key, std::string value) {
  api::Put& put = *txn.add_then()->mutable_put();
  put.set_key(key);
  put.set_value(std::move(value));
  return put;
}

}  // namespace

SpaceLog::SpaceLog(const Options& options)
    : layout_(options.pool), part_bytes_(options.part_bytes), client_(options.members) {}

// Reads the state and some parts at one revision. Keys are offsets, so a range is bounded in bytes.
absl::StatusOr<api::TxnReply> SpaceLog::ReadPage(uint64_t from, uint64_t to) {
  api::Txn txn;
  *txn.add_then()->mutable_read() = layout_.state();
  *txn.add_then()->mutable_read() =
      layout_.parts(from, std::min(to, from + kPageParts * part_bytes_));
  return client_.Transact(txn, kReadTimeout);
}

absl::Status SpaceLog::ReadParts(const api::TxnReply::Found& page, uint64_t limit, Reader& reader,
                                 RecordVisitor visit) const {
  if (page.entries().empty() && reader.offset < limit) {
    return layout_.Damaged(layout_.part(reader.offset) + " is missing");
  }
  for (const api::KeyValue& entry : page.entries()) {
    // The rest belong to a batch that has not been committed.
    if (reader.offset >= limit) break;
    ENCKE_ASSIGN(const Layout::Part part, layout_.DecodePart(reader.offset, entry));
    absl::StrAppend(&reader.unfinished, part.bytes);
    reader.offset += part.span();
    if (!part.last) continue;
    Record record;
    if (!record.ParseFromString(std::exchange(reader.unfinished, {}))) {
      return layout_.Damaged(entry.key() + " ends no record");
    }
    visit(std::exchange(reader.record_begin, reader.offset), reader.offset, record);
  }
  return absl::OkStatus();
}

absl::StatusOr<SpaceLog::Update> SpaceLog::CatchUp() {
  Update update;
  std::optional<uint64_t> goal;
  while (!goal || reader_.record_begin < *goal) {
    ENCKE_ASSIGN(const api::TxnReply page, ReadPage(reader_.offset, UINT64_MAX));
    update.roster = layout_.RosterIn(page.results(0).read());
    const std::optional<std::string> value = layout_.PositionIn(page.results(0).read());
    if (!value) {
      if (!position_ && page.results(1).read().entries().empty()) return update;
      return layout_.Damaged("its position is missing");
    }
    ENCKE_ASSIGN(const internal::LogPosition position, layout_.DecodePosition(*value));
    if (position.next() < reader_.offset) return layout_.Damaged("its log has become shorter");
    update.term = position.term();
    if (reader_.offset < position.first()) {
      // The log was cleaned past this reader, which may so have missed deletions. It starts over.
      live_.clear();
      records_.clear();
      unreported_.clear();
      live_bytes_ = 0;
      reader_ = {position.first(), position.first()};
      reloaded_ = true;
      goal.reset();
    } else {
      if (!goal) goal = position.next();
      ENCKE_TRY(ReadParts(page.results(1).read(), position.next(), reader_,
                          std::bind_front(&SpaceLog::Ingest, this)));
    }
    position_ = position;
  }
  if (position_ && reader_.record_begin == position_->next()) Adopt(*position_);
  update.reloaded = std::exchange(reloaded_, false);
  update.writes.reserve(unreported_.size());
  for (auto& [key, value] : std::exchange(unreported_, {})) {
    update.writes.push_back({key, std::move(value)});
  }
  return update;
}

void SpaceLog::Ingest(uint64_t begin, uint64_t end, Record& record) {
  for (const Record::Entry& entry : record.carried()) {
    if (!live_.contains(entry.key())) unreported_[entry.key()] = entry.value();
  }
  Index(begin, end, record);
  for (Record::Entry& entry : *record.mutable_writes()) {
    std::optional<std::string>& value = unreported_[entry.key()] = std::nullopt;
    if (entry.has_value()) value = std::move(*entry.mutable_value());
  }
}

void SpaceLog::Index(uint64_t begin, uint64_t end, const Record& record) {
  Extent& extent = records_[begin] = {end};
  for (const auto* entries : {&record.carried(), &record.writes()}) {
    for (const Record::Entry& entry : *entries) {
      if (const auto old = live_.find(entry.key()); old != live_.end()) {
        --records_.at(old->second.record).live_keys;
        live_bytes_ -= old->second.bytes;
        live_.erase(old);
      }
      if (!entry.has_value()) continue;
      const uint64_t bytes = entry.key().size() + entry.value().size();
      live_[entry.key()] = {begin, bytes};
      live_bytes_ += bytes;
      ++extent.live_keys;
    }
  }
}

void SpaceLog::Adopt(const internal::LogPosition& position) {
  records_.erase(records_.begin(), records_.lower_bound(position.first()));
  position_ = position;
}

// A transaction that requires an unchanged position. Otherwise it reads the state, which tells
// whether an earlier try of the same transaction succeeded.
api::Txn SpaceLog::IfUnchanged() const {
  api::Txn txn;
  Expect(txn, layout_.position(),
         position_ ? std::optional(layout_.EncodePosition(*position_)) : std::nullopt);
  *txn.add_otherwise()->mutable_read() = layout_.state();
  return txn;
}

absl::StatusOr<std::optional<tuplespace::Position>> SpaceLog::Claim(int64_t lease,
                                                                    const std::string& name) {
  internal::LogPosition position = position_.value_or(internal::LogPosition());
  if (reader_.record_begin != position.next()) return std::nullopt;
  position.set_term(position.term() + 1);
  position.clear_last_batch();
  const std::string value = layout_.EncodePosition(position);

  api::Txn txn = IfUnchanged();
  Expect(txn, layout_.leader(), std::nullopt);
  AddPut(txn, layout_.leader(), name).set_lease(lease);
  AddPut(txn, layout_.position(), value);
  *txn.add_then()->mutable_erase() = layout_.parts(position.next());
  ENCKE_ASSIGN(const api::TxnReply reply, client_.Transact(txn, kReadTimeout));
  if (!reply.succeeded()) {
    const api::TxnReply::Found& state = reply.results(0).read();
    const std::optional<Roster::Entry> leader = layout_.RosterIn(state).leader;
    if (!leader || leader->lease != lease || layout_.PositionIn(state) != value)
      return std::nullopt;
  }
  lease_ = lease;
  Adopt(position);
  return tuplespace::Position{position.term(), 0};
}

absl::Status SpaceLog::Fenced() const {
  return absl::FailedPreconditionError(
      "this broker's lease in etcd has ended, and another broker may lead");
}

absl::Status SpaceLog::Commit(const tuplespace::Batch& batch) {
  if (!position_ || lease_ == 0 || batch.term != position_->term()) return Fenced();
  const uint64_t last_batch = position_->last_batch();
  if (batch.number == last_batch && batch.number != 0) return absl::OkStatus();
  if (batch.number != last_batch + 1) {
    return absl::FailedPreconditionError(
        absl::StrCat("batch ", batch.number, " does not follow batch ", last_batch, " in etcd"));
  }
  if (!draft_) {
    ENCKE_ASSIGN(draft_, PrepareDraft(batch));
  }
  ENCKE_TRY(Send(*draft_));
  const Draft draft = *std::exchange(draft_, std::nullopt);
  Index(reader_.offset, draft.position.next(), draft.record);
  reader_ = {draft.position.next(), draft.position.next()};
  Adopt(draft.position);
  return absl::OkStatus();
}

absl::StatusOr<SpaceLog::Draft> SpaceLog::PrepareDraft(const tuplespace::Batch& batch) {
  Draft draft;
  for (const tuplespace::Write& write : batch.writes) {
    Record::Entry& entry = *draft.record.add_writes();
    entry.set_key(write.key);
    if (write.value) entry.set_value(write.value->Encode());
  }
  draft.position.set_term(batch.term);
  draft.position.set_last_batch(batch.number);
  draft.position.set_first(CleanUpTo(draft.record.ByteSizeLong()));
  ENCKE_TRY(Carry(draft.position.first(), draft.record));
  draft.bytes = draft.record.SerializeAsString();
  return draft;
}

// Returns the log's new first offset. Cleaning outruns writing, so the log stays under twice the
// size of the live data.
uint64_t SpaceLog::CleanUpTo(uint64_t batch_bytes) const {
  const uint64_t end = reader_.offset;
  const uint64_t first = FirstOffset();
  if (end - first <= live_bytes_ * 3 / 2 + kSlackParts * part_bytes_) return first;
  // The last part's worth of the log stays for the followers, which would otherwise have to reload.
  const uint64_t goal =
      std::min(first + std::max(part_bytes_ / 2, 4 * batch_bytes), end - part_bytes_);
  auto record = records_.lower_bound(goal);
  // Records with no live keys cost nothing to clean, so cleaning goes on through them.
  while (record != records_.end() && record->second.live_keys == 0 &&
         record->second.end < end - part_bytes_) {
    ++record;
  }
  return record == records_.end() ? records_.rbegin()->first : record->first;
}

absl::Status SpaceLog::Carry(uint64_t up_to, Record& record) {
  const auto leaving_end = records_.lower_bound(up_to);
  const auto first_live = std::find_if(records_.begin(), leaving_end,
                                       [](const auto& old) { return old.second.live_keys > 0; });
  if (first_live == leaving_end) return absl::OkStatus();
  absl::flat_hash_set<absl::string_view> written;
  for (const Record::Entry& entry : record.writes()) written.insert(entry.key());
  const auto carry = [&](uint64_t begin, uint64_t /*end*/, Record& old) {
    for (auto* entries : {old.mutable_carried(), old.mutable_writes()}) {
      for (Record::Entry& entry : *entries) {
        const auto live = live_.find(entry.key());
        if (live != live_.end() && live->second.record == begin && !written.contains(entry.key())) {
          *record.add_carried() = std::move(entry);
        }
      }
    }
  };
  for (Reader reader{first_live->first, first_live->first}; reader.offset < up_to;) {
    ENCKE_ASSIGN(const api::TxnReply page, ReadPage(reader.offset, up_to));
    // Another leader may have cleaned these records away.
    const std::optional<Roster::Entry> leader = layout_.RosterIn(page.results(0).read()).leader;
    if (!leader || leader->lease != lease_) return Fenced();
    ENCKE_TRY(ReadParts(page.results(1).read(), up_to, reader, carry));
  }
  return absl::OkStatus();
}

// Parts are written past the log's end, where nobody reads them, until the last moves the position.
absl::Status SpaceLog::Send(Draft& draft) {
  absl::string_view rest = draft.bytes;
  const uint64_t parts = std::max<uint64_t>(1, (rest.size() + part_bytes_ - 1) / part_bytes_);
  const uint64_t first = FirstOffset();
  uint64_t offset = reader_.offset;
  draft.position.set_next(offset + rest.size() + parts * Layout::Part().span());
  const std::string position = layout_.EncodePosition(draft.position);
  for (uint64_t number = 1; number <= parts; ++number) {
    const Layout::Part part{rest.substr(0, part_bytes_), number == parts};
    api::Txn txn = IfUnchanged();
    api::Comparison& leading = *txn.add_when();
    leading.set_key(layout_.leader());
    leading.set_target(api::Comparison::LEASE);
    leading.set_lease(lease_);
    AddPut(txn, layout_.part(offset), layout_.EncodePart(offset, part));
    if (part.last) AddPut(txn, layout_.position(), position);
    if (part.last && first < draft.position.first()) {
      *txn.add_then()->mutable_erase() = layout_.parts(first, draft.position.first());
    }
    ENCKE_ASSIGN(const api::TxnReply reply, client_.Transact(txn, kCommitTimeout));
    if (!reply.succeeded()) {
      return layout_.PositionIn(reply.results(0).read()) == position ? absl::OkStatus() : Fenced();
    }
    rest.remove_prefix(part.bytes.size());
    offset += part.span();
  }
  return absl::OkStatus();
}

}  // namespace encke::etcd
