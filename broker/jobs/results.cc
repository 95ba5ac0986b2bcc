#include "broker/jobs/results.h"

#include <algorithm>

#include "proto/buffers.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

void DropKept(const tuplespace::Space& space, const v1::Tuple& result,
              v1::Transaction& transaction) {
  if (!schema::HasField(result, schema::kKeepsField)) return;
  const auto job = schema::Body<v1::Job>(result);
  for (const v1::Output& kept : job.kept()) {
    const std::string key = schema::JobKey(schema::UserOf(result.key()), kept.array().pooled());
    const tuplespace::TuplePtr tuple = space.Find(schema::kBuffer, key);
    if (!tuple) continue;
    auto buffer = schema::Body<v1::Buffer>(*tuple);
    if (buffer.job() != job.id() || !buffer.holder().empty()) continue;
    buffer.set_held(false);
    schema::AddPut(transaction, schema::kBuffer, key, buffer);
  }
}

}  // namespace

OutputBytes OutputBytesOf(const v1::Call& call) {
  OutputBytes bytes;
  for (int i = 0; i < call.bindings_size(); ++i) {
    if (!call.bindings(i).returned()) continue;
    const v1::Array& array = call.bindings(schema::FinalPosition(call, i)).buffer();
    const bool large = array.has_buffer() || array.size_bytes() > schema::kMaxInlineBytes;
    // So that no sum can overflow.
    (large ? bytes.large : bytes.small) += std::min(array.size_bytes(), uint64_t{1} << 50);
  }
  return bytes;
}

OutputBytes OutputBytesOf(const v1::Job& job) {
  OutputBytes bytes;
  if (!job.staged()) return bytes;
  for (const v1::Output& output : job.outputs()) {
    bytes.small += output.array().data().size();
    if (output.array().has_buffer()) bytes.large += output.array().size_bytes();
  }
  return bytes;
}

bool AwaitsRetry(const v1::Job& job) { return !job.batch().empty() && job.has_failure(); }

bool StaysUntilFetched(const v1::Job& job) {
  if (AwaitsRetry(job)) return true;
  return job.staged() && !job.attached() && job.repeats().empty() &&
         (job.state() == v1::Job::SUCCEEDED || job.state() == v1::Job::FAILED);
}

bool IsUnfetched(const tuplespace::Space& space, const std::string& key, const v1::Job& job) {
  if (!StaysUntilFetched(job)) return false;
  const tuplespace::TuplePtr receipt = space.Find(schema::kReceipt, key);
  return !receipt || !CompletionOf(*receipt);
}

std::optional<absl::Time> CompletionOf(const v1::Tuple& receipt) {
  const int64_t completed_unix_us = schema::Body<v1::Receipt>(receipt).completed_unix_us();
  if (completed_unix_us == 0) return std::nullopt;
  return absl::FromUnixMicros(completed_unix_us);
}

v1::Transaction RemoveResult(const tuplespace::Space& space, const v1::Tuple& result) {
  const std::string& key = result.key();
  v1::Transaction transaction;
  schema::AddRemove(transaction, schema::kResult, key);
  if (schema::HasField(result, schema::kStagedField)) {
    schema::AddRemove(transaction, schema::kReceipt, key);
  }
  if (schema::HasField(result, schema::kBatchField)) {
    schema::AddRemove(transaction, schema::kRetry, key);
  }
  for (uint32_t number = 1; space.Find(schema::kDecision, schema::DecisionKey(key, number));
       ++number) {
    schema::AddRemove(transaction, schema::kDecision, schema::DecisionKey(key, number));
  }
  return transaction;
}

v1::Transaction ForgetTransaction(const tuplespace::Space& space, const std::string& key) {
  const tuplespace::TuplePtr result = space.Find(schema::kResult, key);
  v1::Transaction transaction = RemoveResult(space, *result);
  DropKept(space, *result, transaction);
  return transaction;
}

}  // namespace encke::broker
