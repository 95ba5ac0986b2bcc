#include "client/internal/buffer_operations.h"

#include <numeric>

#include "base/clock.h"
#include "base/text.h"
#include "client/internal/outputs.h"
#include "client/internal/reply_stream.h"

namespace encke::client {
namespace {

using Outcome = v1::MoveEvent::Outcome;
using UsePeer = std::function<absl::Status(transport::Peer&)>;

constexpr absl::Duration kProgressInterval = absl::Milliseconds(100);
// If a worker dies, a try fails only once the broker knows, so the next try avoids that worker.
constexpr int kMaxTries = 3;

// The broker calls and transfers of one operation, with its progress callback and deadline.
class MoveSession {
 public:
  MoveSession(BrokerConnection& connection, StoreAccess& store, const MoveOptions& options)
      : connection_(connection), store_(store), options_(options) {}

  void SetTotal(uint64_t size_bytes) { total_bytes_ = size_bytes; }

  // Returns an error once the caller has stopped the operation, or the deadline has passed.
  absl::Status ReportProgress(std::optional<uint64_t> done_bytes = std::nullopt) {
    done_bytes_ = done_bytes.value_or(done_bytes_);
    if (options_.on_progress && !options_.on_progress(done_bytes_, total_bytes_)) {
      stopped_ = absl::CancelledError("the transfer was stopped");
    } else if (Now() > options_.deadline) {
      stopped_ = absl::DeadlineExceededError(
          total_bytes_ == 0
              ? "the buffer did not exist in time; `encke buffer list` shows its state"
              : "the buffer did not move in time");
    }
    return stopped_;
  }

  absl::StatusOr<v1::Move> PrepareLocate(const Buffer& buffer) {
    std::optional<absl::Status> outcome;
    while (!(outcome = buffer.state().AwaitOutcome(After(kProgressInterval))))
      ENCKE_TRY(ReportProgress());
    ENCKE_TRY(*outcome);
    v1::Move move;
    move.set_kind(v1::Move::LOCATE);
    move.set_buffer(buffer.id());
    return move;
  }

  // Waits for the outcome of MoveBuffer. `supply` sends a PUT's bytes once a worker is ready.
  absl::StatusOr<Outcome> CallBroker(
      const v1::Move& move, const std::function<absl::Status(const v1::Endpoint&)>& supply = {}) {
    ReplyStream replies(connection_,
                        {.method = "MoveBuffer", .request = std::make_shared<v1::Move>(move)});
    while (true) {
      const absl::StatusOr<std::string> message = replies.Next(After(kProgressInterval));
      v1::MoveEvent event;
      if (!absl::IsDeadlineExceeded(message.status())) {
        ENCKE_TRY(message.status());
        if (!event.ParseFromString(*message))
          return absl::InternalError("cannot read the broker's reply");
      }
      if (event.has_outcome()) return event.outcome();
      if (event.transfer().has_to() && supply) ENCKE_TRY(supply(event.transfer().to()));
      ENCKE_TRY(ReportProgress(std::max(done_bytes_, event.transfer().moved_bytes())));
    }
  }

  absl::Status WithPeer(const v1::Endpoint& node, const UsePeer& use) {
    transport::TransferClient client = store_.MakeTransferClient(options_.rdma_only);
    return WithPeer(client, node, use);
  }

  absl::Status WithStore(const UsePeer& use) {
    absl::Status last;
    const auto try_store = [&](transport::TransferClient& client, const v1::Endpoint& store) {
      return last = WithPeer(client, store, use);
    };
    absl::Status status = store_.WithStore(try_store, options_.rdma_only);
    // An error other than the last transfer's came from asking the broker where its store is.
    if (status.ok() || !stopped_.ok() || status != last) return status;
    return absl::AbortedError(
        absl::StrCat("neither a worker nor the broker's store would do: ", status.message()));
  }

  // Whether going through the broker's store may succeed, after a worker has failed in this way.
  bool CanRelay(const absl::Status& status) const {
    return stopped_.ok() && (transport::IsUnreachable(status) || absl::IsNotFound(status) ||
                             absl::IsDataLoss(status));
  }

 private:
  absl::Status WithPeer(transport::TransferClient& client, const v1::Endpoint& node,
                        const UsePeer& use) {
    client.OnProgress([&](uint64_t bytes) {
      if (!ReportProgress(bytes).ok()) client.Interrupt();
    });
    absl::Status status = client.WithPeer(node, use);
    return stopped_.ok() ? status : stopped_;
  }

  BrokerConnection& connection_;
  StoreAccess& store_;
  const MoveOptions& options_;
  uint64_t done_bytes_ = 0;
  uint64_t total_bytes_ = 0;
  absl::Status stopped_;
};

absl::StatusOr<v1::Array> DescribeRange(const v1::Buffer& buffer,
                                        const std::optional<ByteRange>& range) {
  const v1::Array& whole = buffer.array();
  if (!range) return whole;
  if (range->offset > whole.size_bytes() ||
      range->size_bytes > whole.size_bytes() - range->offset) {
    return absl::OutOfRangeError(absl::StrCat("the range ends past the ", whole.size_bytes(),
                                              " bytes of buffer ", buffer.id()));
  }
  v1::Array part;
  part.set_buffer(whole.buffer());
  part.set_size_bytes(range->size_bytes);
  const uint64_t count =
      std::accumulate(whole.shape().begin(), whole.shape().end(), uint64_t{1}, std::multiplies());
  const uint64_t element_bytes =
      whole.dtype().empty() || count == 0 ? 0 : whole.size_bytes() / count;
  if (element_bytes > 0 && range->offset % element_bytes == 0 &&
      range->size_bytes % element_bytes == 0) {
    part.set_dtype(whole.dtype());
    part.add_shape(range->size_bytes / element_bytes);
  }
  return part;
}

// Fills the sink from a worker that has the buffer, or else through the broker.
absl::Status FetchInto(MoveSession& session, v1::Move move, Outcome found,
                       const std::optional<ByteRange>& range, const transport::Sink& sink) {
  const auto get = [&](transport::Peer& peer) {
    const v1::Array& array = found.whereabouts().array();
    return range ? peer.Read(array.buffer(), range->offset, sink, array.checksum())
                 : peer.Get(array.buffer(), sink, array.checksum());
  };
  for (int tries = 1;; ++tries) {
    for (const v1::BufferLocations::Source& source : found.whereabouts().sources()) {
      const absl::Status status = session.WithPeer(source.endpoint(), get);
      if (!session.CanRelay(status)) return Annotate(status, "from ", source.worker());
    }
    move.set_kind(v1::Move::EXPORT);
    absl::StatusOr<Outcome> exported = session.CallBroker(move);
    if (exported.ok()) found = *exported;
    absl::Status status = exported.ok() ? session.WithStore(get) : exported.status();
    if (!absl::IsAborted(status) || tries == kMaxTries) return status;
    move.set_kind(v1::Move::LOCATE);
    ENCKE_ASSIGN(found, session.CallBroker(move));
  }
}

}  // namespace

absl::StatusOr<Result> BufferOperations::Fetch(const Buffer& buffer, const Output& output,
                                               const std::optional<ByteRange>& range,
                                               const MoveOptions& options) {
  ENCKE_TRY(CheckDestinations({output}));
  jobs_.InformBrokerOf(buffer);
  MoveSession session(connection_, store_, options);
  ENCKE_ASSIGN(const v1::Move move, session.PrepareLocate(buffer));
  ENCKE_ASSIGN(const Outcome found, session.CallBroker(move));
  v1::Job job;
  job.set_state(v1::Job::SUCCEEDED);
  job.add_outputs()->set_name(output.name);
  ENCKE_ASSIGN(*job.mutable_outputs(0)->mutable_array(), DescribeRange(found.buffer(), range));
  session.SetTotal(job.outputs(0).array().size_bytes());
  const auto fetch = [&](const v1::Array&, const transport::Sink& sink) {
    return FetchInto(session, move, found, range, sink);
  };
  const auto stopped = [&] { return !session.ReportProgress().ok(); };
  return WriteOutputs(job, {.outputs = {output}, .fetch = fetch, .interrupted = stopped});
}

absl::StatusOr<Buffer> BufferOperations::PutOnce(const Array& array, const PutOptions& options) {
  MoveSession session(connection_, store_, options.move);
  session.SetTotal(array.size_bytes());
  v1::Move move;
  move.set_kind(v1::Move::PUT);
  move.set_worker(ValidUtf8(options.worker));
  if (!options.lasting) move.set_holder(jobs_.BecomeHolder());
  v1::Array& described = *move.mutable_array() = array.Describe();
  const auto assign_new_ids = [&] {
    move.set_buffer(RandomId());
    described.set_buffer(store_.buffer_prefix() + RandomId());
  };
  absl::StatusOr<std::string> checksum;
  const auto put = [&](transport::Peer& peer) {
    return (checksum = peer.Put(described.buffer(), array.source())).status();
  };
  bool relay = false;
  assign_new_ids();
  absl::StatusOr<Outcome> outcome = session.CallBroker(move, [&](const v1::Endpoint& worker) {
    absl::Status status = session.WithPeer(worker, put);
    // The worker has the bytes already, or has ended the move and will tell the broker why.
    if (absl::IsAlreadyExists(status) || absl::IsNotFound(status)) return absl::OkStatus();
    relay = session.CanRelay(status);
    return status;
  });
  if (relay) {
    ENCKE_TRY(session.WithStore([&](transport::Peer& store) {
      // An earlier try may have arrived, and its answer with the checksum been lost.
      assign_new_ids();
      return put(store);
    }));
    described.set_checksum(*checksum);
    outcome = session.CallBroker(move);
  }
  ENCKE_TRY(outcome.status());
  Buffer buffer(std::make_shared<BufferState>(move.buffer(), std::nullopt));
  buffer.state().Confirm(options.lasting ? nullptr : jobs_.drops());
  return buffer;
}

absl::StatusOr<Buffer> BufferOperations::Put(const Array& array, const PutOptions& options) {
  for (int tries = 1;; ++tries) {
    absl::StatusOr<Buffer> buffer = PutOnce(array, options);
    if (!absl::IsAborted(buffer.status()) || !options.worker.empty() || tries == kMaxTries)
      return buffer;
  }
}

absl::StatusOr<v1::Traffic> BufferOperations::Copy(const Buffer& buffer, const std::string& worker,
                                                   const MoveOptions& options) {
  jobs_.InformBrokerOf(buffer);
  MoveSession session(connection_, store_, options);
  ENCKE_ASSIGN(v1::Move move, session.PrepareLocate(buffer));
  ENCKE_ASSIGN(const Outcome found, session.CallBroker(move));
  session.SetTotal(found.buffer().array().size_bytes());
  move.set_kind(v1::Move::COPY);
  move.set_worker(ValidUtf8(worker));
  move.set_rdma_only(options.rdma_only);
  ENCKE_ASSIGN(const Outcome copied, session.CallBroker(move));
  return copied.traffic();
}

absl::StatusOr<v1::Buffer> BufferOperations::Drop(const Buffer& buffer) {
  v1::BufferNames names;
  names.add_ids(buffer.id());
  ENCKE_ASSIGN(const auto dropped, connection_.Invoke<v1::BufferList>({"DropBuffers"}, names));
  if (!dropped.buffers().empty()) return dropped.buffers(0);
  return absl::FailedPreconditionError(absl::StrCat(
      "there is no buffer ", buffer.id(), " to drop; `encke buffer list` shows those that remain"));
}

}  // namespace encke::client
