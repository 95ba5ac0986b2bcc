#include "worker/buffers/moves.h"

#include "base/status.h"
#include "transport/checksum.h"
#include "worker/buffers/input_gatherer.h"

namespace encke::worker {
namespace {

constexpr absl::Duration kProgressEvery = absl::Milliseconds(100);

Input InputOfMove(const v1::MoveAssignment& assignment) {
  const v1::Move& move = assignment.move();
  Input input{.label = move.buffer()};
  if (move.kind() == v1::Move::PUT) {
    input.origin =
        move.array().checksum().empty() ? Input::Origin::kClient : Input::Origin::kBroker;
    *input.locations.mutable_array() = move.array();
  } else {
    input.origin = Input::Origin::kPool;
    input.locations = assignment.source();
    input.cache_name = input.array().buffer();
  }
  return input;
}

std::optional<v1::Failure> Import(const TaskContext& context, Task& task, v1::Report& report) {
  const auto& assignment = std::get<v1::MoveAssignment>(task.assignment);
  const v1::Move& move = assignment.move();
  absl::Time next_progress = After(kProgressEvery);
  const auto on_progress = [&](uint64_t bytes) {
    if (Now() < next_progress) return;
    next_progress = After(kProgressEvery);
    v1::Transfer progress;
    progress.set_moved_bytes(bytes);
    context.WriteTransfer(task.key, progress);
  };
  InputGatherer gatherer(
      context, task,
      {.key = task.key,
       .user = move.user(),
       .rdma_only = move.rdma_only(),
       .inputs = {InputOfMove(assignment)},
       .on_arrival = [&](v1::Arrival arrival) { *report.add_arrivals() = std::move(arrival); },
       .on_progress = on_progress});
  if (std::optional<v1::Failure> failure = gatherer.Gather()) return failure;
  v1::Array& array = *report.add_products() = gatherer.inputs()[0].array();
  if (move.kind() == v1::Move::PUT) {
    const std::shared_ptr<storage::Region>& region = gatherer.region(0);
    array.set_checksum(transport::ChecksumOf(region->bytes()));
    context.cache.Keep(array.buffer(), region, array.checksum());
  }
  const absl::Status kept =
      context.copies.PersistAndPublish(array.buffer(), task.key, move.durable());
  const bool from_client = gatherer.inputs()[0].origin == Input::Origin::kClient;
  if (kept.ok() && from_client && move.durable() && context.session.mirrored()) {
    return Export(context, task, array.buffer());
  }
  return FailureOf(Annotate(kept, context.worker, " cannot keep it"), v1::Failure::TRANSFER);
}

}  // namespace

std::optional<v1::Failure> Export(const TaskContext& context, Task& task, const std::string& name) {
  const auto kept = context.cache.BeginGet(name);
  if (!kept.ok()) {
    context.copies.Retract(name, context.worker);
    return FailureOf(kept.status(), v1::Failure::INPUT);
  }
  bool damaged = false;
  const auto put = [&](transport::Peer& store) {
    const auto sent = store.Put(name, (*kept)->Whole());
    // The cache drops a file that fails its checksums.
    damaged = sent.ok() ? *sent != (*kept)->checksum()
                        : absl::IsDataLoss(sent.status()) && !context.cache.Keeps(name);
    return absl::IsAlreadyExists(sent.status()) ? absl::OkStatus() : sent.status();
  };
  const absl::Status status = context.WithBrokerStore(task, put).status();
  if (!damaged)
    return FailureOf(Annotate(status, "cannot send it to the broker"), v1::Failure::TRANSFER);
  context.copies.Retract(name, context.worker);
  return schema::MakeFailure(v1::Failure::INPUT, "its file on " + context.worker + " is damaged");
}

v1::Report RunMove(const TaskContext& context, Task& task) {
  v1::Report report;
  const auto& assignment = std::get<v1::MoveAssignment>(task.assignment);
  const v1::Array& source = assignment.source().array();
  const bool is_export = assignment.move().kind() == v1::Move::EXPORT;
  const auto failure =
      is_export ? Export(context, task, source.buffer()) : Import(context, task, report);
  if (failure) *report.mutable_failure() = *failure;
  if (!failure && is_export) *report.add_products() = source;
  return report;
}

}  // namespace encke::worker
