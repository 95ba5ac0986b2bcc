#include "tuplespace/service/reply_stream.h"

#include <google/protobuf/arena.h>

#include <array>

#include "absl/strings/str_cat.h"
#include "tuplespace/validation.h"

namespace encke::tuplespace {
namespace {

// Events are serialized only while the stream's backlog is below this size.
constexpr uint64_t kWindowBytes = 4 * kMiB;

// A message on an arena frees none of its parts, so it can borrow a tuple instead of copying it.
v1::Tuple* Lend(const TuplePtr& tuple) { return const_cast<v1::Tuple*>(tuple.get()); }

void Fill(const Notice& notice, v1::Change& change) {
  change.set_kind(notice.kind);
  change.unsafe_arena_set_allocated_tuple(Lend(notice.tuple));
}

void Fill(const Space::Outcome& outcome, v1::TransactionReply& reply) {
  for (const std::vector<TuplePtr>& result : outcome.results) {
    auto& tuples = *reply.add_results()->mutable_tuples();
    for (const TuplePtr& tuple : result) tuples.UnsafeArenaAddAllocated(Lend(tuple));
  }
  for (const int operation : outcome.truncated) {
    reply.mutable_results(operation)->set_truncated(true);
  }
}

void Fill(const Event& event, v1::SessionEvent& message) {
  if (const auto* notice = std::get_if<Notice>(&event)) {
    Fill(*notice, *message.mutable_change());
  } else if (const auto* outcome = std::get_if<Space::Outcome>(&event)) {
    Fill(*outcome, *message.mutable_reply());
  } else if (const auto* answer = std::get_if<LeaseAnswer>(&event)) {
    message.mutable_lease()->set_lease(answer->lease);
  } else if (const auto* status = std::get_if<absl::Status>(&event)) {
    message.mutable_refusal()->set_code(status->raw_code());
    message.mutable_refusal()->set_message(std::string(status->message()));
  } else {
    message.mutable_reply();
  }
}

}  // namespace

uint64_t EventBytes(const Event& event) {
  uint64_t bytes = kTupleOverheadBytes;
  if (const auto* notice = std::get_if<Notice>(&event)) bytes += Footprint(*notice->tuple);
  if (const auto* outcome = std::get_if<Space::Outcome>(&event)) {
    for (const std::vector<TuplePtr>& result : outcome->results) {
      bytes += sizeof(std::vector<TuplePtr>);
      for (const TuplePtr& tuple : result) bytes += Footprint(*tuple);
    }
  }
  return bytes;
}

ReplyStream::ReplyStream(Method method, std::shared_ptr<rpc::Stream> stream,
                         uint64_t max_queue_bytes, OnCongested on_congested)
    : method_(method),
      stream_(std::move(stream)),
      max_queue_bytes_(max_queue_bytes),
      on_congested_(std::move(on_congested)) {}

bool ReplyStream::CanWrite() const { return stream_->backlog_bytes() < kWindowBytes; }

void ReplyStream::Send(uint64_t tag, Event event) {
  if (over()) return;
  if (!congested() && CanWrite()) {
    Write(tag, event);
    return;
  }
  const uint64_t bytes = EventBytes(event);
  Enqueue({tag, std::move(event), bytes});
}

void ReplyStream::SendExisting(uint64_t tag, v1::Change::Kind kind, TupleRef tuple,
                               const Quota::Charge& charge) {
  if (over()) return;
  if (!congested() && CanWrite()) {
    Write(tag, Notice{kind, tuple.Load()});
    return;
  }
  Enqueue({tag, Existing{kind, std::move(tuple), charge}, sizeof(Queued)});
}

void ReplyStream::Enqueue(Queued queued) {
  if (!congested()) on_congested_(shared_from_this());
  stream_->held_back_bytes += queued.bytes;
  queue_.push_back(std::move(queued));
  if (stream_->held_back_bytes > max_queue_bytes_) {
    Finish(absl::ResourceExhaustedError(absl::StrCat("the client has fallen ",
                                                     FormatBytes(max_queue_bytes_),
                                                     " behind; read faster, or ask for less")));
  }
}

void ReplyStream::Drain() {
  if (over()) return Finish(absl::CancelledError("the call has ended"));
  while (congested() && CanWrite()) {
    const Queued next = std::move(queue_.front());
    queue_.pop_front();
    stream_->held_back_bytes -= next.bytes;
    if (const auto* existing = std::get_if<Existing>(&next.content)) {
      Write(next.tag, Notice{existing->kind, existing->tuple.Load()});
    } else {
      Write(next.tag, std::get<Event>(next.content));
    }
  }
  FinishIfDone();
}

void ReplyStream::Write(uint64_t tag, const Event& event) {
  if (const auto* refusal = std::get_if<absl::Status>(&event); refusal && !in_session()) {
    Finish(*refusal);
    return;
  }
  using google::protobuf::Arena;
  alignas(std::max_align_t) std::array<char, 1024> block;
  Arena arena(block.data(), block.size());
  auto& batch = *Arena::CreateMessage<v1::SessionEvents>(&arena);
  v1::SessionEvent& message = *batch.add_events();
  message.set_tag(tag);
  Fill(event, message);
  if (in_session()) {
    stream_->SendBatched(batch);
  } else if (method_ == Method::kTransact) {
    stream_->Send(message.reply());
  } else if (method_ == Method::kLease) {
    stream_->Send(message.lease());
  } else if (message.has_change()) {
    auto& changes = *Arena::CreateMessage<v1::Changes>(&arena);
    changes.mutable_changes()->UnsafeArenaAddAllocated(message.mutable_change());
    stream_->SendBatched(changes);
  } else {
    stream_->Send(v1::Changes());
  }
}

void ReplyStream::Answer(uint64_t tag, Event event) {
  if (tag != 0 || std::holds_alternative<absl::Status>(event)) Send(tag, std::move(event));
  --open_requests_;
  FinishIfDone();
}

void ReplyStream::FinishWhenAnswered() {
  finishing_ = true;
  FinishIfDone();
}

void ReplyStream::FinishIfDone() {
  if (finishing_ && open_requests_ == 0 && !congested()) Finish(absl::OkStatus());
}

void ReplyStream::Finish(const absl::Status& status) {
  if (std::exchange(over_, true)) return;
  queue_.clear();
  stream_->held_back_bytes = 0;
  stream_->Finish(status);
}

}  // namespace encke::tuplespace
