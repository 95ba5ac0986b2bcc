#include "broker/buffers/mover.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "broker/changes.h"
#include "encke/v1/cluster.pb.h"
#include "proto/assignment.h"
#include "proto/failure.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

constexpr size_t kMaxStoreMoves = 64;
constexpr absl::Duration kStoreRetryDelay = absl::Seconds(10);

// False if the buffer has been recomputed meanwhile, which gives its bytes another name.
bool IsProductOf(const v1::Report& report, const v1::Buffer& buffer) {
  return !report.products().empty() && report.products(0).buffer() == buffer.array().buffer();
}

v1::Buffer BufferPutBy(const v1::Move& move, const v1::Array& arrived, absl::Time now) {
  v1::Buffer buffer;
  buffer.set_id(move.buffer());
  buffer.set_user(move.user());
  *buffer.mutable_array() = move.array();
  buffer.mutable_array()->set_checksum(arrived.checksum());
  buffer.set_held(true);
  buffer.set_holder(move.holder());
  buffer.set_durable(move.durable());
  buffer.set_made(true);
  buffer.set_created_unix_us(absl::ToUnixMicros(now));
  return buffer;
}

}  // namespace

std::string KeyOf(const v1::Move& move) {
  const bool copy = move.kind() == v1::Move::COPY;
  return schema::MoveKey(schema::JobKey(move.user(), move.buffer()),
                         absl::StrCat(copy ? move.worker() : "", "/", move.kind(),
                                      copy && move.rdma_only() ? "r" : ""));
}

std::optional<std::string> EmptiestWorker(const tuplespace::Space& space,
                                          const BufferCatalog& catalog, uint64_t size_bytes) {
  std::optional<std::string> emptiest;
  for (const auto& [name, worker] : catalog.workers()) {
    if (catalog.IsDraining(space, name) || worker.buffer_budget_bytes() < size_bytes) continue;
    if (!emptiest || catalog.NamesOn(name).size() < catalog.NamesOn(*emptiest).size()) {
      emptiest = name;
    }
  }
  return emptiest;
}

void AddInternalMove(const tuplespace::Space& space, const v1::Buffer& buffer, v1::Move move,
                     const std::string& reason, absl::Time now, std::vector<v1::Transaction>& out) {
  move.set_user(buffer.user());
  move.set_buffer(buffer.id());
  move.set_asked_unix_us(absl::ToUnixMicros(now));
  if (space.Find(schema::kMove, KeyOf(move))) return;
  v1::Tuple& tuple = schema::AddOut(out.emplace_back(), schema::kMove, KeyOf(move), move);
  schema::SetField(tuple, schema::kDrainsField, reason);
}

void MarkStored(v1::Transaction& transaction, const v1::Array& array) {
  v1::Mirror mirror;
  mirror.set_size_bytes(array.size_bytes());
  mirror.set_checksum(array.checksum());
  schema::AddPut(transaction, schema::kMirror, array.buffer(), mirror);
}

// Workers send new durable buffers to the store themselves. This covers the buffers that were made
// before the pool became a cluster, or that the store has lost.
void BufferMover::NoteIfNeedsStoring(const v1::Buffer* buffer) {
  if (buffer == nullptr || !catalog_.NeedsStoring(*buffer)) return;
  for_store_.insert(KeyOf(*buffer));
  next_store_moves_ = absl::InfinitePast();
}

void BufferMover::Observe(const tuplespace::Change& change) {
  const v1::Tuple& tuple = *change.tuple;
  const std::string& type = tuple.type();
  if (type == schema::kBuffer) NoteIfNeedsStoring(catalog_.Find(tuple.key()));
  if (type == schema::kMirror || type == schema::kCopy) {
    NoteIfNeedsStoring(catalog_.FindByName(tuple.key().substr(0, tuple.key().find('@'))));
  }
  if (type == schema::kBroker && Written(change)) {
    for (const auto& [key, buffer] : catalog_.buffers()) NoteIfNeedsStoring(&buffer);
  }
  if (type == schema::kWorker || type == schema::kDrain) {
    for (const auto& [key, tracked] : moves_) MarkDirty(key);
    next_store_moves_ = absl::InfinitePast();
  } else if (type == schema::kMove && (Written(change) || Left(change))) {
    const auto move = schema::Body<v1::Move>(tuple);
    const std::string buffer = schema::JobKey(move.user(), move.buffer());
    const std::string reason = schema::TextField(tuple, schema::kDrainsField);
    const bool for_store = reason == schema::kOutside;
    if (Written(change)) {
      moves_[tuple.key()] = {move, reason};
      catalog_.AddConsumer(buffer, tuple.key());
      store_moves_ += for_store;
    } else {
      moves_.erase(tuple.key());
      catalog_.RemoveConsumer(buffer, tuple.key());
      store_moves_ -= for_store;
      if (for_store && store_moves_ <= kMaxStoreMoves / 2) next_store_moves_ = absl::InfinitePast();
    }
    MarkDirty(tuple.key());
  }
}

std::vector<v1::Transaction> BufferMover::Step(absl::Time now) {
  std::vector<v1::Transaction> transactions;
  for (const std::string& key : std::exchange(dirty_, {})) {
    if (auto transaction = Reconcile(key, now)) transactions.push_back(*std::move(transaction));
  }
  for (const std::string& key : recovery_.TakeFetches()) {
    if (for_store_.insert(key).second) next_store_moves_ = absl::InfinitePast();
  }
  if (transactions.empty() && next_store_moves_ <= now) StartStoreMoves(now, transactions);
  return transactions;
}

std::optional<v1::Transaction> BufferMover::Reconcile(const std::string& key, absl::Time now) {
  const auto found = moves_.find(key);
  if (found == moves_.end() || found->second.move.done()) {
    // Observers have already seen the finished move, so its tuples can go.
    v1::Transaction transaction;
    for (const char* type :
         {schema::kMove, schema::kAssignment, schema::kReport, schema::kTransfer}) {
      if (space_.Find(type, key)) schema::AddRemove(transaction, type, key);
    }
    return transaction.operations().empty() ? std::nullopt : std::optional(transaction);
  }
  if (const auto report = space_.Find(schema::kReport, key)) {
    return Finish(key, schema::Body<v1::Report>(*report), now);
  }
  const tuplespace::TuplePtr assignment = space_.Find(schema::kAssignment, key);
  if (!assignment) return Start(key, found->second.move, now);
  const std::string worker = schema::Body<v1::MoveAssignment>(*assignment).move().worker();
  if (catalog_.workers().contains(worker)) return std::nullopt;
  return Finish(
      key, schema::FailedReport(v1::Failure::WORKER_LOST, "worker " + worker + " was lost"), now);
}

std::optional<v1::Transaction> BufferMover::Start(const std::string& key, const v1::Move& move,
                                                  absl::Time now) {
  v1::MoveAssignment assignment;
  *assignment.mutable_move() = move;
  if (move.kind() != v1::Move::PUT) {
    const std::string buffer_key = schema::JobKey(move.user(), move.buffer());
    const v1::Buffer* known = catalog_.Find(buffer_key);
    // The client can read the buffer from the store, which needs no worker.
    if (move.kind() != v1::Move::COPY && known != nullptr &&
        catalog_.StateOf(*known) == v1::Buffer::STORED) {
      return Finish(key, {}, now);
    }
    if (const auto blocker = recovery_.Require(buffer_key, move.asked_unix_us(), now)) {
      if (!blocker->cause) return std::nullopt;
      const std::string why = absl::StrCat("buffer ", move.buffer(), " ", blocker->reason);
      return Finish(key, schema::FailedReport(v1::Failure::INPUT, why), now);
    }
    if (move.kind() == v1::Move::LOCATE) return Finish(key, {}, now);
    const v1::Buffer& buffer = *catalog_.Find(buffer_key);
    if (move.kind() == v1::Move::EXPORT) {
      assignment.mutable_move()->set_worker(*catalog_.WorkersWith(buffer).begin());
    }
    assignment.mutable_move()->set_durable(buffer.durable());
    *assignment.mutable_source() = catalog_.Locate(buffer, assignment.move().worker());
  }
  catalog_.GrantStore(assignment);
  v1::Transaction transaction;
  schema::AddAssignment(transaction, key, assignment, assignment.move().worker());
  return transaction;
}

v1::Transaction BufferMover::Finish(const std::string& key, const v1::Report& report,
                                    absl::Time now) {
  auto [move, reason] = moves_.at(key);
  const std::string buffer_key = schema::JobKey(move.user(), move.buffer());
  v1::Transaction transaction;
  // The unreachable source has died. Discard the report, so the move restarts with a recovery.
  const v1::Buffer* buffer = catalog_.Find(buffer_key);
  if (space_.Find(schema::kReport, key) && report.failure().kind() == v1::Failure::INPUT &&
      buffer != nullptr && catalog_.StateOf(*buffer) != v1::Buffer::READY) {
    schema::AddRemove(transaction, schema::kReport, key);
    return transaction;
  }
  move.set_done(true);
  if (report.has_failure()) {
    *move.mutable_failure() = report.failure();
    if (reason == schema::kOutside) store_retries_[buffer_key] = now + kStoreRetryDelay;
  } else if (move.kind() == v1::Move::EXPORT && !reason.empty() && !catalog_.mirrored() &&
             buffer != nullptr && IsProductOf(report, *buffer)) {
    MarkStored(transaction, buffer->array());
  } else if (move.kind() == v1::Move::PUT && !report.products().empty() && buffer == nullptr) {
    schema::AddOut(transaction, schema::kBuffer, buffer_key,
                   BufferPutBy(move, report.products(0), now));
  }
  if (!report.arrivals().empty()) *move.mutable_traffic() = report.arrivals(0).traffic();
  schema::AddPut(transaction, schema::kMove, key, move);
  return transaction;
}

void BufferMover::StartStoreMoves(absl::Time now, std::vector<v1::Transaction>& transactions) {
  std::erase_if(store_retries_, [&](const auto& entry) { return entry.second <= now; });
  next_store_moves_ = absl::InfiniteFuture();
  for (const auto& [key, again] : store_retries_)
    next_store_moves_ = std::min(next_store_moves_, again);
  if (catalog_.workers().empty()) return;
  for (auto key = for_store_.begin(); key != for_store_.end();) {
    if (store_moves_ + transactions.size() >= kMaxStoreMoves) return;
    const v1::Buffer* buffer = catalog_.Find(*key);
    const bool outward = buffer != nullptr && catalog_.NeedsStoring(*buffer);
    if (!outward && (buffer == nullptr || !catalog_.IsNeeded(*buffer) ||
                     catalog_.StateOf(*buffer) != v1::Buffer::STORED)) {
      key = for_store_.erase(key);
      continue;
    }
    if (store_retries_.contains(*key++)) continue;
    v1::Move move;
    move.set_kind(outward ? v1::Move::EXPORT : v1::Move::PUT);
    if (!outward) {
      const auto worker = EmptiestWorker(space_, catalog_, buffer->array().size_bytes());
      if (!worker) continue;
      move.set_worker(*worker);
      move.set_durable(true);
      *move.mutable_array() = buffer->array();
    }
    AddInternalMove(space_, *buffer, std::move(move), schema::kOutside, now, transactions);
  }
}

}  // namespace encke::broker
