#include "broker/api/buffer_service.h"

#include "base/clock.h"
#include "broker/api/buffer_queries.h"
#include "broker/api/methods.h"
#include "broker/changes.h"
#include "broker/jobs/submission.h"
#include "broker/store/tuples.h"

namespace encke::broker {
namespace {

void SendTransfer(rpc::Stream& stream, const v1::Tuple& transfer) {
  v1::MoveEvent event;
  *event.mutable_transfer() = schema::Body<v1::Transfer>(transfer);
  stream.Send(event);
}

}  // namespace

BufferService::BufferService(const Parts& parts) : parts_(parts) {
  parts_.core.Subscribe([this](const tuplespace::Change& change) { Observe(change); });
}

void BufferService::AddMethods(rpc::Methods& methods) {
  methods[Method("ListBuffers")] =
      Unary<v1::ListBuffersRequest>([this](const StreamPtr& stream, const auto& page) {
        Reply<v1::BufferList>(*stream, ListBuffers(parts_.core, stream->identity, page));
      });
  methods[Method("DropBuffers")] =
      Unary<v1::BufferNames>([this](const StreamPtr& stream, const auto& names) {
        if (!parts_.journal.health().ok()) return stream->Finish(parts_.journal.health());
        ReplyWhenDurable(parts_.journal, stream,
                         DropBuffers(parts_.core, stream->identity.user, names));
      });
  methods[Method("MoveBuffer")] = [this](const StreamPtr& stream) {
    const auto key = std::make_shared<std::string>();
    rpc::Stream::Handlers handlers =
        Receive<v1::Move>(stream, /*streaming=*/false, [this, stream, key](const v1::Move& move) {
          const absl::StatusOr<std::string> begun = BeginMove(stream, move);
          if (!begun.ok()) return stream->Finish(begun.status());
          *key = *begun;
        });
    handlers.on_close = [this, stream, key](const absl::Status&) { RemoveWaiter(*key, stream); };
    return handlers;
  };
}

absl::StatusOr<std::string> BufferService::BeginMove(const StreamPtr& stream,
                                                     const v1::Move& asked) {
  tuplespace::Space& space = parts_.core.space();
  ENCKE_ASSIGN(const v1::Move move, CheckMove(parts_.core, stream->identity.user, asked));
  std::string key = KeyOf(move);
  if (move.kind() == v1::Move::LOCATE || move.kind() == v1::Move::EXPORT) {
    const v1::Buffer::State state = FindBuffer(parts_.core, move.user(), move.buffer())->state();
    // These need no tuple, so buffers can be read however full the space is.
    if (state == v1::Buffer::STORED ||
        (state == v1::Buffer::READY && move.kind() == v1::Move::LOCATE)) {
      Answer(move, {stream});
      return key;
    }
  }
  if (!space.Find(schema::kMove, key)) {
    ENCKE_TRY(parts_.journal.health());
    ENCKE_TRY(CheckRoom(space));
    // Only a put leaves a tuple behind, and a user at its limit must still be able to read.
    const uint64_t space_bytes = move.kind() == v1::Move::PUT ? move.ByteSizeLong() : 0;
    ENCKE_TRY(parts_.quotas.CheckQuota(
        stream->identity, {.space_bytes = space_bytes, .buffer_bytes = move.array().size_bytes()}));
    ENCKE_TRY(parts_.holders.EnsureLease(move.user(), move.holder(), Now()));
    v1::Transaction transaction;
    schema::AddOut(transaction, schema::kMove, key, move);
    ENCKE_TRY(space.Apply(std::move(transaction)).status());
  }
  if (const auto transfer = space.Find(schema::kTransfer, key)) SendTransfer(*stream, *transfer);
  waiting_[key].push_back(stream);
  return key;
}

// A move is cancelled once no call waits for it, unless the broker itself asked for it.
void BufferService::RemoveWaiter(const std::string& key, const StreamPtr& stream) {
  const auto found = waiting_.find(key);
  if (found == waiting_.end() || std::erase(found->second, stream) == 0) return;
  if (!found->second.empty()) return;
  waiting_.erase(found);
  const tuplespace::TuplePtr move = parts_.core.space().Find(schema::kMove, key);
  if (move && !schema::HasField(*move, schema::kDrainsField))
    RemoveTuple(parts_.core, schema::kMove, key);
}

void BufferService::Observe(const tuplespace::Change& change) {
  const v1::Tuple& tuple = *change.tuple;
  if (waiting_.empty() || !Written(change)) return;
  const auto found = waiting_.find(tuple.key());
  if (found == waiting_.end()) return;
  if (tuple.type() == schema::kTransfer) {
    for (const StreamPtr& stream : found->second) SendTransfer(*stream, tuple);
  } else if (tuple.type() == schema::kMove) {
    const auto move = schema::Body<v1::Move>(tuple);
    if (!move.done()) return;
    if (!move.array().checksum().empty()) parts_.blob_collector.Discard(move.array().buffer());
    Answer(move, waiting_.extract(found).mapped());
  }
}

void BufferService::MarkObserved(const std::string& key) {
  // This reads the space, which may be ahead of the catalog.
  auto buffer = FindBody<v1::Buffer>(parts_.core.space(), schema::kBuffer, key);
  if (!buffer || buffer->observed() || buffer->job().empty()) return;
  buffer->set_observed(true);
  PutTuple(parts_.core, schema::kBuffer, key, *buffer);
}

void BufferService::Answer(const v1::Move& move, const Streams& streams) {
  const BufferCatalog& catalog = parts_.core.scheduler().catalog();
  const v1::Buffer* buffer = catalog.Find(schema::JobKey(move.user(), move.buffer()));
  absl::StatusOr<v1::MoveEvent> event = absl::AbortedError(move.failure().message());
  if (!move.has_failure() && buffer != nullptr) {
    v1::MoveEvent::Outcome& outcome = *event.emplace().mutable_outcome();
    *outcome.mutable_buffer() = catalog.Describe(*buffer);
    *outcome.mutable_whereabouts() = catalog.Locate(*buffer, "");
    *outcome.mutable_traffic() = move.traffic();
    if (move.kind() != v1::Move::COPY) MarkObserved(KeyOf(*buffer));
  }
  for (const StreamPtr& stream : streams) {
    if (move.kind() == v1::Move::PUT) {
      ReplyWhenDurable(parts_.journal, stream, event);
    } else {
      Reply(*stream, event);
    }
  }
}

}  // namespace encke::broker
