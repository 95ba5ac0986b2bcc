#include "broker/store/blob_collector.h"

#include "broker/changes.h"
#include "broker/requests.h"
#include "encke/v1/job.pb.h"
#include "proto/schema.h"

namespace encke::broker {

std::vector<std::string> BlobCollector::ReferencedBy(const tuplespace::TuplePtr& referrer) const {
  const v1::Tuple& tuple = *referrer;
  const absl::string_view type = tuple.type();
  std::vector<std::string> buffers;
  if (type == schema::kBuffer) {
    const auto buffer = schema::Body<v1::Buffer>(tuple);
    if (buffer.array().has_buffer()) buffers.push_back(buffer.array().buffer());
  }
  if (type == schema::kMirror && !store_.mirrored()) buffers.push_back(tuple.key());
  // Only staged tuples refer to buffers, so the others need not be parsed.
  if (!schema::HasField(tuple, schema::kStagedField)) return buffers;
  if (HoldsRequest(tuple)) {
    const auto& request = SharedBody<v1::Request>(referrer);
    for (const v1::Binding& binding : request.call().bindings()) {
      if (binding.buffer().has_buffer()) buffers.push_back(binding.buffer().buffer());
    }
  } else if (type == schema::kResult) {
    const auto& job = SharedBody<v1::Job>(referrer);
    for (const v1::Output& output : job.outputs()) {
      if (output.array().has_buffer()) buffers.push_back(output.array().buffer());
    }
  } else if (type == schema::kKernel) {
    buffers.push_back(schema::Body<v1::Kernel>(tuple).source().binary().content().buffer());
  }
  return buffers;
}

void BlobCollector::Observe(const tuplespace::Change& change) {
  if (Written(change)) Hold(change.tuple);
  if (Left(change)) Release(change.tuple);
}

void BlobCollector::Hold(const tuplespace::TuplePtr& tuple) {
  for (const std::string& buffer : ReferencedBy(tuple)) ++references_[buffer];
}

void BlobCollector::Release(const tuplespace::TuplePtr& tuple) {
  for (const std::string& buffer : ReferencedBy(tuple)) {
    if (--references_[buffer] > 0) continue;
    references_.erase(buffer);
    // Few pool buffers are in the store, and each Discard forces an early commit.
    if (tuple->type() != schema::kBuffer || store_.Find(buffer)) Discard(buffer);
  }
}

void BlobCollector::Discard(const std::string& buffer) {
  if (references_.contains(buffer)) return;
  // If the buffer is referenced and released again meanwhile, only the later Discard may act.
  const uint64_t number = ++discards_;
  last_discard_[buffer] = number;
  journal_.WhenDurable([this, buffer, number] {
    const auto last = last_discard_.find(buffer);
    if (last->second != number) return;
    last_discard_.erase(last);
    if (!references_.contains(buffer)) store_.Remove(buffer);
  });
}

absl::Time BlobCollector::Turn(absl::Time now) {
  if (now < next_sweep_) return next_sweep_;
  std::vector<std::string> unreferenced = store_.List();
  std::erase_if(unreferenced, [this](const std::string& buffer) {
    return references_.contains(buffer) || folder_.IsForeign(buffer);
  });
  for (const std::string& buffer : orphans_.Sweep(unreferenced, now)) Discard(buffer);
  return next_sweep_ = now + storage::OrphanTracker::kSweepEvery;
}

}  // namespace encke::broker
