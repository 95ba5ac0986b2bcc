#include "broker/buffer_keeper.h"

#include "broker/changes.h"
#include "encke/v1/job.pb.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

constexpr absl::Duration kSweepEvery = absl::Minutes(1);
// Long enough to put the rest of a job's buffers, and then name them all.
constexpr absl::Duration kOrphanLife = absl::Hours(1);

std::vector<std::string> StoredBuffers(const v1::Tuple& tuple) {
  std::vector<std::string> buffers;
  // Only staged jobs have any, and parsing every other job would be wasted.
  if (!schema::HasField(tuple, schema::kStagedField)) return buffers;
  if (tuple.type() == schema::kRequest || tuple.type() == schema::kRecipe) {
    const auto request = schema::Body<v1::Request>(tuple);
    for (const v1::Binding& binding : request.call().bindings()) {
      if (binding.buffer().has_buffer()) buffers.push_back(binding.buffer().buffer());
    }
  } else if (tuple.type() == schema::kResult) {
    const auto job = schema::Body<v1::Job>(tuple);
    for (const v1::Output& output : job.outputs()) {
      if (output.array().has_buffer()) buffers.push_back(output.array().buffer());
    }
  } else if (tuple.type() == schema::kKernel) {
    buffers.push_back(schema::Body<v1::Kernel>(tuple).source().binary().content().buffer());
  }
  return buffers;
}

}  // namespace

void BufferKeeper::Observe(const tuplespace::Change& change) {
  if (change.tuple->type() == schema::kBuffer && Left(change)) {
    // It may have been sent here for a client that could reach no worker.
    const auto buffer = schema::Body<v1::Buffer>(*change.tuple);
    if (store_.Find(buffer.array().buffer())) Discard(buffer.array().buffer());
  }
  for (const std::string& buffer : StoredBuffers(*change.tuple)) {
    if (Written(change)) ++references_[buffer];
    if (Left(change) && --references_[buffer] == 0) {
      references_.erase(buffer);
      Discard(buffer);
    }
  }
}

void BufferKeeper::Discard(const std::string& buffer) {
  if (references_.contains(buffer)) return;
  // If it is named and dropped again meanwhile, only the later Discard may act.
  const uint64_t turn = ++discards_;
  last_discard_[buffer] = turn;
  journal_.WhenDurable([this, buffer, turn] {
    const auto last = last_discard_.find(buffer);
    if (last->second != turn) return;
    last_discard_.erase(last);
    if (!references_.contains(buffer)) store_.Remove(buffer);
  });
}

absl::Time BufferKeeper::Sweep(absl::Time now) {
  if (now < next_sweep_) return next_sweep_;
  absl::flat_hash_map<std::string, absl::Time> orphans;
  for (std::string& buffer : store_.List()) {
    if (references_.contains(buffer)) continue;
    const auto known = orphans_since_.find(buffer);
    const absl::Time since = known == orphans_since_.end() ? now : known->second;
    if (since + kOrphanLife <= now) Discard(buffer);
    orphans.emplace(std::move(buffer), since);
  }
  orphans_since_ = std::move(orphans);
  return next_sweep_ = now + kSweepEvery;
}

}  // namespace encke::broker
