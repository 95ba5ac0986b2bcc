#include "broker/jobs/results.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "base/clock.h"
#include "base/ids.h"
#include "base/status.h"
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

void AddToReceipt(Core& core, const std::string& key, const v1::Receipt& given) {
  const tuplespace::TuplePtr result = core.space().Find(schema::kResult, key);
  if (!result || !schema::HasField(*result, schema::kStagedField)) return;
  const auto job = schema::Body<v1::Job>(*result);
  const tuplespace::TuplePtr stored = core.space().Find(schema::kReceipt, key);
  const v1::Receipt before = stored ? schema::Body<v1::Receipt>(*stored) : v1::Receipt();
  if (job.finished_unix_us() != given.finished_unix_us() || before.completed_unix_us() != 0) return;
  v1::Receipt receipt;
  absl::flat_hash_set<absl::string_view> fetched(given.outputs().begin(), given.outputs().end());
  fetched.insert(before.outputs().begin(), before.outputs().end());
  for (const v1::Output& output : job.outputs()) {
    if (fetched.contains(output.name())) receipt.add_outputs(output.name());
  }
  if (receipt.outputs_size() == job.outputs_size()) {
    receipt.clear_outputs();
    receipt.set_completed_unix_us(absl::ToUnixMicros(Now()));
  } else if (receipt.outputs_size() == before.outputs_size()) {
    return;
  }
  v1::Transaction transaction;
  schema::AddPut(transaction, schema::kReceipt, key, receipt);
  core.Commit(std::move(transaction));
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

bool StaysUntilFetched(const v1::Job& job) {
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

v1::Transaction ForgetTransaction(const tuplespace::Space& space, const std::string& key) {
  v1::Transaction transaction;
  const tuplespace::TuplePtr result = space.Find(schema::kResult, key);
  schema::AddRemove(transaction, schema::kResult, key);
  if (schema::HasField(*result, schema::kStagedField)) {
    schema::AddRemove(transaction, schema::kReceipt, key);
  }
  DropKept(space, *result, transaction);
  for (uint32_t number = 1; space.Find(schema::kDecision, schema::DecisionKey(key, number));
       ++number) {
    schema::AddRemove(transaction, schema::kDecision, schema::DecisionKey(key, number));
  }
  return transaction;
}

absl::Status MarkFetched(Core& core, const std::string& user, const v1::Receipts& receipts) {
  if (receipts.receipts_size() > schema::kMaxNamesPerCall) {
    return Invalid("mark at most ", schema::kMaxNamesPerCall, " jobs at once");
  }
  for (const v1::Receipt& receipt : receipts.receipts()) {
    ENCKE_TRY(CheckName("a job's id", receipt.id()));
    AddToReceipt(core, schema::JobKey(user, receipt.id()), receipt);
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::JobNames> ForgetJobs(Core& core, const std::string& user,
                                        const v1::JobNames& names) {
  if (names.ids_size() > schema::kMaxNamesPerCall) {
    return Invalid("forget at most ", schema::kMaxNamesPerCall, " jobs at once");
  }
  core.Settle(Now());
  for (const std::string& id : names.ids()) {
    ENCKE_TRY(CheckName("a job's id", id));
    if (!core.space().Find(schema::kRequest, schema::JobKey(user, id))) continue;
    return absl::FailedPreconditionError(
        absl::StrCat("job ", id, " has not ended; wait for it, or cancel it first"));
  }
  v1::JobNames forgotten;
  for (const std::string& id : names.ids()) {
    const std::string key = schema::JobKey(user, id);
    if (!core.space().FindRef(schema::kResult, key)) continue;
    core.Commit(ForgetTransaction(core.space(), key));
    core.Settle(Now());
    forgotten.add_ids(id);
  }
  return forgotten;
}

}  // namespace encke::broker
