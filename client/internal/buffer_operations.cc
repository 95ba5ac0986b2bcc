// The client's calls for buffers in the pool.
#include <numeric>

#include "base/clock.h"
#include "base/ids.h"
#include "base/text.h"
#include "client/internal/buffer_state.h"
#include "client/internal/job_runner.h"
#include "client/internal/outputs.h"
#include "client/internal/reply_stream.h"

namespace encke::client {
namespace {

using Outcome = v1::MoveEvent::Outcome;
using UsePeer = std::function<absl::Status(transport::Peer&)>;

constexpr absl::Duration kProgressEvery = absl::Milliseconds(100);
// A try that fails because a worker has died ends once the broker knows, so the next finds a way.
constexpr int kMaxTries = 3;

// One call's talk with the broker and the workers.
class BufferOperation {
 public:
  BufferOperation(Engine& engine, const MoveOptions& options)
      : engine_(engine), options_(options) {}

  void SetTotal(uint64_t size_bytes) { total_bytes_ = size_bytes; }

  // Whether to go on.
  absl::Status Progress(std::optional<uint64_t> done_bytes = std::nullopt) {
    done_bytes_ = done_bytes.value_or(done_bytes_);
    if (options_.on_progress && !options_.on_progress(done_bytes_, total_bytes_)) {
      stop_ = absl::CancelledError("the transfer was stopped");
    } else if (Now() > options_.deadline) {
      stop_ = absl::DeadlineExceededError(
          total_bytes_ == 0
              ? "the buffer did not exist in time; `encke buffer list` shows its state"
              : "the buffer did not move in time");
    }
    return stop_;
  }

  absl::StatusOr<v1::Move> MoveOf(v1::Move::Kind kind, const Buffer& buffer) {
    std::optional<absl::Status> outcome;
    while (!(outcome = buffer.state().AwaitOutcome(After(kProgressEvery)))) ENCKE_TRY(Progress());
    ENCKE_TRY(*outcome);
    v1::Move move;
    move.set_kind(kind);
    move.set_buffer(buffer.id());
    return move;
  }

  // `supply` answers a worker's request for the bytes of a PUT.
  absl::StatusOr<Outcome> Make(
      const v1::Move& move, const std::function<absl::Status(const v1::Endpoint&)>& supply = {}) {
    ReplyStream replies(engine_.link(), {.method = BrokerMethod("MoveBuffer"),
                                         .request = std::make_shared<v1::Move>(move)});
    while (true) {
      const absl::StatusOr<std::string> message = replies.Take(After(kProgressEvery));
      v1::MoveEvent event;
      if (!absl::IsDeadlineExceeded(message.status())) {
        ENCKE_TRY(message.status());
        if (!event.ParseFromString(*message))
          return absl::InternalError("cannot read the broker's reply");
      }
      if (event.has_outcome()) return event.outcome();
      if (event.transfer().has_to() && supply) ENCKE_TRY(supply(event.transfer().to()));
      ENCKE_TRY(Progress(std::max(done_bytes_, event.transfer().moved_bytes())));
    }
  }

  absl::Status Visit(const v1::Endpoint& node, const UsePeer& use) {
    transport::TransferClient transfers = engine_.MakeTransferClient(options_.rdma_only);
    return VisitWith(transfers, node, use);
  }

  absl::Status VisitStore(const UsePeer& use) {
    absl::Status visited;
    absl::Status status = engine_.VisitStore(
        options_.rdma_only, [&](transport::TransferClient& transfers, const v1::Endpoint& store) {
          return visited = VisitWith(transfers, store, use);
        });
    // Any other error is from the search for a broker.
    if (status.ok() || !stop_.ok() || status != visited) return status;
    return absl::AbortedError(
        absl::StrCat("neither a worker nor the broker's store would do: ", status.message()));
  }

  // The broker's store may help where a node failed in this way.
  bool CanRelay(const absl::Status& status) const {
    return stop_.ok() && (transport::IsUnreachable(status) || absl::IsNotFound(status) ||
                          absl::IsDataLoss(status));
  }

 private:
  absl::Status VisitWith(transport::TransferClient& transfers, const v1::Endpoint& node,
                         const UsePeer& use) {
    transfers.OnProgress([&](uint64_t bytes) {
      if (!Progress(bytes).ok()) transfers.Interrupt();
    });
    absl::Status status = transfers.WithPeer(node, use);
    return stop_.ok() ? status : stop_;
  }

  Engine& engine_;
  const MoveOptions& options_;
  uint64_t done_bytes_ = 0;
  uint64_t total_bytes_ = 0;
  absl::Status stop_;
};

absl::StatusOr<v1::Array> PartOf(const v1::Buffer& buffer, const std::optional<ByteRange>& range) {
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
absl::Status FetchInto(BufferOperation& operation, v1::Move move, Outcome found,
                       const std::optional<ByteRange>& range, const transport::Sink& sink) {
  const auto get = [&](transport::Peer& peer) {
    const v1::Array& array = found.whereabouts().array();
    return range ? peer.Read(array.buffer(), range->offset, sink, array.checksum())
                 : peer.Get(array.buffer(), sink, array.checksum());
  };
  for (int tries = 1;; ++tries) {
    for (const v1::BufferLocations::Source& source : found.whereabouts().sources()) {
      const absl::Status status = operation.Visit(source.endpoint(), get);
      if (!operation.CanRelay(status)) return Annotate(status, "from ", source.worker());
    }
    move.set_kind(v1::Move::EXPORT);
    absl::StatusOr<Outcome> exported = operation.Make(move);
    if (exported.ok()) found = *exported;
    absl::Status status = exported.ok() ? operation.VisitStore(get) : exported.status();
    if (!absl::IsAborted(status) || tries == kMaxTries) return status;
    move.set_kind(v1::Move::LOCATE);
    ENCKE_ASSIGN(found, operation.Make(move));
  }
}

// Delivers the buffer as if it were a job's output.
absl::StatusOr<Result> Fetch(Engine& engine, const Buffer& buffer, const Output& output,
                             const std::optional<ByteRange>& range, const MoveOptions& options) {
  ENCKE_TRY(CheckDestinations({output}));
  BufferOperation operation(engine, options);
  ENCKE_ASSIGN(const v1::Move move, operation.MoveOf(v1::Move::LOCATE, buffer));
  ENCKE_ASSIGN(const Outcome found, operation.Make(move));
  v1::Job job;
  job.set_state(v1::Job::SUCCEEDED);
  job.add_outputs()->set_name(output.name);
  ENCKE_ASSIGN(*job.mutable_outputs(0)->mutable_array(), PartOf(found.buffer(), range));
  operation.SetTotal(job.outputs(0).array().size_bytes());
  return WriteOutputs(std::move(job), {.outputs = {output},
                                       .fetch =
                                           [&](const v1::Array&, const transport::Sink& sink) {
                                             return FetchInto(operation, move, found, range, sink);
                                           },
                                       .interrupted = [&] { return !operation.Progress().ok(); }});
}

absl::StatusOr<Buffer> PutOnce(Engine& engine, const Array& array, const PutOptions& options) {
  BufferOperation operation(engine, options.move);
  operation.SetTotal(array.size_bytes());
  v1::Move move;
  move.set_kind(v1::Move::PUT);
  move.set_worker(ValidUtf8(options.worker));
  if (!options.lasting) move.set_holder(engine.BecomeHolder());
  v1::Array& described = *move.mutable_array() = array.Describe();
  const auto name_afresh = [&] {
    move.set_buffer(RandomId());
    described.set_buffer(engine.buffer_prefix() + RandomId());
  };
  absl::StatusOr<std::string> checksum;
  const auto put = [&](transport::Peer& peer) {
    return (checksum = peer.Put(described.buffer(), array.source())).status();
  };
  bool relay = false;
  name_afresh();
  absl::StatusOr<Outcome> outcome = operation.Make(move, [&](const v1::Endpoint& worker) {
    absl::Status status = operation.Visit(worker, put);
    // It has them already, or has ended the move and tells the broker why.
    if (absl::IsAlreadyExists(status) || absl::IsNotFound(status)) return absl::OkStatus();
    relay = operation.CanRelay(status);
    return status;
  });
  if (relay) {
    ENCKE_TRY(operation.VisitStore([&](transport::Peer& store) {
      // An earlier try may have arrived, and its answer with the checksum been lost.
      name_afresh();
      return put(store);
    }));
    described.set_checksum(*checksum);
    outcome = operation.Make(move);
  }
  ENCKE_TRY(outcome.status());
  Buffer buffer(std::make_shared<BufferState>(move.buffer(), std::nullopt));
  buffer.state().MarkCreated(options.lasting ? nullptr : engine.dropper());
  return buffer;
}

}  // namespace

absl::StatusOr<Buffer> Client::Put(const Array& array, const PutOptions& options) {
  for (int tries = 1;; ++tries) {
    absl::StatusOr<Buffer> buffer = PutOnce(*engine_, array, options);
    if (!absl::IsAborted(buffer.status()) || !options.worker.empty() || tries == kMaxTries)
      return buffer;
  }
}

absl::StatusOr<v1::Traffic> Client::Copy(const Buffer& buffer, const std::string& worker,
                                         const MoveOptions& options) {
  BufferOperation operation(*engine_, options);
  ENCKE_ASSIGN(v1::Move move, operation.MoveOf(v1::Move::LOCATE, buffer));
  ENCKE_ASSIGN(const Outcome found, operation.Make(move));
  operation.SetTotal(found.buffer().array().size_bytes());
  move.set_kind(v1::Move::COPY);
  move.set_worker(ValidUtf8(worker));
  move.set_rdma_only(options.rdma_only);
  ENCKE_ASSIGN(const Outcome copied, operation.Make(move));
  return copied.traffic();
}

absl::StatusOr<Array> Client::Get(const Buffer& buffer, std::optional<ByteRange> range,
                                  const MoveOptions& options) {
  const Output output(buffer.id());
  ENCKE_ASSIGN(const Result result, Fetch(*engine_, buffer, output, range, options));
  return result.Find(output.name);
}

absl::StatusOr<uint64_t> Client::Save(const Buffer& buffer, const std::filesystem::path& path,
                                      std::optional<ByteRange> range, const MoveOptions& options) {
  ENCKE_ASSIGN(const Result result,
               Fetch(*engine_, buffer, Output::ToFile(buffer.id(), path), range, options));
  return result.job.outputs(0).array().size_bytes();
}

absl::StatusOr<std::vector<v1::Buffer>> Client::ListBuffers() {
  std::vector<v1::Buffer> buffers;
  ENCKE_TRY((AskPages<v1::ListBuffersRequest, v1::BufferList>(
      engine_->link(), "ListBuffers", [&](const v1::BufferList& page) {
        buffers.insert(buffers.end(), page.buffers().begin(), page.buffers().end());
      })));
  return buffers;
}

absl::StatusOr<v1::Buffer> Client::Drop(const Buffer& buffer) {
  v1::BufferNames names;
  names.add_ids(buffer.id());
  ENCKE_ASSIGN(const auto dropped,
               Ask<v1::BufferList>(engine_->link(), {BrokerMethod("DropBuffers")}, names));
  if (!dropped.buffers().empty()) return dropped.buffers(0);
  return absl::FailedPreconditionError(absl::StrCat(
      "there is no buffer ", buffer.id(), " to drop; `encke buffer list` shows those that remain"));
}

}  // namespace encke::client
