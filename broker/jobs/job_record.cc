#include "broker/jobs/job_record.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "broker/requests.h"
#include "proto/assignment.h"
#include "proto/names.h"

namespace encke::broker {
namespace {

std::string WorkerOfDevice(const std::string& id) { return id.substr(0, id.find('/')); }

}  // namespace

void KeepOnlyTheChoice(v1::Decision& decision) {
  decision.mutable_candidates()->DeleteSubrange(1, decision.candidates_size() - 1);
  decision.clear_omitted();
}

std::vector<v1::Decision> ReadDecisions(const tuplespace::Space& space, const std::string& key) {
  std::vector<v1::Decision> decisions;
  while (const auto tuple =
             space.Find(schema::kDecision, schema::DecisionKey(key, decisions.size() + 1))) {
    decisions.push_back(schema::Body<v1::Decision>(*tuple));
  }
  return decisions;
}

std::string AttemptKey(const std::string& job_key, AttemptKind kind) {
  return kind == AttemptKind::kPrimary ? job_key : schema::SpeculativeKey(job_key);
}

std::shared_ptr<const ParsedRequest> ParsedRequest::Of(tuplespace::TuplePtr tuple) {
  auto outline = schema::Body<v1::Request>(*tuple);
  v1::Call& call = *outline.mutable_call();
  // Clearing a string would keep its memory.
  for (v1::Binding& binding : *call.mutable_bindings()) {
    if (binding.buffer().has_data()) std::string().swap(*binding.mutable_buffer()->mutable_data());
  }
  call.mutable_symbols()->DeleteSubrange(0, call.symbols_size());
  return std::make_shared<const ParsedRequest>(ParsedRequest{std::move(tuple), std::move(outline)});
}

JobRecord::JobRecord(const tuplespace::Space& space, std::shared_ptr<const ParsedRequest> request)
    : parsed_(std::move(request)),
      tuple_(*parsed_->tuple),
      key_(tuple_.key()),
      term_(space.term()),
      awaits_client_(tuple_.lease() != 0 && space.Inherited(tuple_)),
      request_(parsed_->outline),
      decisions_(ReadDecisions(space, key_)) {}

const v1::Decision* JobRecord::open(AttemptKind kind) const {
  const auto found = std::ranges::find_if(decisions_, [&](const v1::Decision& decision) {
    return !decision.has_actual() && decision.racing() == (kind == AttemptKind::kSpeculative);
  });
  return found == decisions_.end() ? nullptr : &*found;
}

std::vector<FailedAttempt> JobRecord::FailedAttempts() const {
  std::vector<FailedAttempt> failed_attempts;
  for (const v1::Decision& decision : decisions_) {
    const v1::Failure::Kind kind = decision.failure().kind();
    if (decision.has_failure() && kind != v1::Failure::WORKER_LOST &&
        kind != v1::Failure::RECALLED && kind != v1::Failure::INPUT) {
      const v1::Implementation& tried = decision.implementation();
      failed_attempts.push_back(
          {decision.chosen(), kind, tried.has_tuned() ? FailedAttempt::kTuned : tried.variant(),
           tried.ported_to() != v1::API_UNSPECIFIED, schema::IsForLackOfDisk(decision.failure())});
    }
  }
  return failed_attempts;
}

void JobRecord::AddAttemptHistory(v1::Decision& decision) const {
  decision.mutable_attempt()->set_term(term_);
  decision.mutable_attempt()->set_number(decisions_.size() + 1);
  if (decisions_.empty() || decision.racing()) return;
  // An attempt that succeeded is followed by another only if its outputs could not be fetched.
  const v1::Decision& last = decisions_.back();
  decision.set_fallback(absl::StrCat(
      "attempt ", last.attempt().number(), " on ", last.chosen(),
      " ended: ", last.has_failure() ? last.failure().message() : request_.relay_reason(),
      decision.fallback().empty() ? "" : "; ", decision.fallback()));
}

std::string JobRecord::Sender() const {
  return ClientSendsInputs(request_) ? absl::StrCat(request_.user(), "/", tuple_.lease()) : "";
}

v1::Job JobRecord::DescribeUnfinished() const {
  v1::Job job;
  job.set_id(request_.id());
  job.set_state(v1::Job::PENDING);
  job.set_kernel(request_.kernel());
  job.set_kernel_name(request_.kernel_name());
  job.set_attempts(decisions_.size());
  job.set_submitted_unix_us(request_.submitted_unix_us());
  job.set_digest(request_.digest());
  job.set_staged(request_.staged());
  job.set_attached(request_.staged() && !request_.detached());
  if (!request_.kept().empty()) {
    *job.mutable_kept() = request_.kept();
    job.set_kept_for_client(!request_.holder().empty());
  }
  *job.mutable_taken() = request_.taken();
  if (!request_.repeats().empty()) job.set_repeats(request_.repeats());
  if (IsInBatch(request_)) {
    job.set_batch(request_.batch());
    *job.mutable_tags() = request_.tags();
  }
  if (!decisions_.empty()) {
    const v1::Decision* first = open(AttemptKind::kPrimary);
    const v1::Decision& reported =
        closed_ ? decisions_[*closed_] : (first != nullptr ? *first : decisions_.back());
    if (reported.has_implementation()) *job.mutable_implementation() = reported.implementation();
    job.set_device(reported.chosen());
    job.set_worker(WorkerOfDevice(reported.chosen()));
  }
  return job;
}

v1::JobAssignment JobRecord::AssignmentTo(const std::string& device,
                                          const BufferCatalog& catalog) const {
  const std::string worker = WorkerOfDevice(device);
  v1::JobAssignment assignment;
  schema::Embed(tuple_, v1::JobAssignment::kRequestFieldNumber, assignment);
  assignment.set_device(device);
  for (const std::string& key : InputsOf(request_)) {
    const v1::Buffer& buffer = *catalog.Find(key);
    v1::BufferLocations& input = *assignment.add_inputs() = catalog.Locate(buffer, worker);
    if (!buffer.made()) input.mutable_array()->set_pooled(buffer.id());
  }
  catalog.GrantStore(request_, worker, assignment);
  return assignment;
}

v1::Transaction JobRecord::Prefetch(const std::string& device, const BufferCatalog& catalog) const {
  v1::JobAssignment assignment = AssignmentTo(device, catalog);
  assignment.set_prefetch(true);
  v1::Transaction transaction;
  schema::AddAssignment(transaction, schema::PrefetchKey(key_), std::move(assignment),
                        WorkerOfDevice(device));
  return transaction;
}

v1::Transaction JobRecord::Assign(v1::Decision decision, const BufferCatalog& catalog) const {
  AddAttemptHistory(decision);
  v1::JobAssignment assignment = AssignmentTo(decision.chosen(), catalog);
  *assignment.mutable_attempt() = decision.attempt();
  *assignment.mutable_estimate() = decision.candidates(0).run();
  if (decision.has_implementation()) {
    *assignment.mutable_implementation() = decision.implementation();
  }
  if (decision.has_trial()) *assignment.mutable_trial() = decision.trial();

  v1::Transaction transaction;
  schema::AddOut(transaction, schema::kDecision,
                 schema::DecisionKey(key_, decision.attempt().number()), decision);
  schema::AddAssignment(transaction, decision.racing() ? schema::SpeculativeKey(key_) : key_,
                        std::move(assignment), WorkerOfDevice(decision.chosen()));
  return transaction;
}

v1::Transaction JobRecord::Close(AttemptKind kind, const v1::Report& report, absl::Time now) {
  // NOLINTNEXTLINE(bugprone-pointer-arithmetic-on-polymorphic-object): both are in one vector.
  const size_t index = open(kind) - decisions_.data();
  v1::Decision& decision = decisions_[index];
  if (!closed_) closed_ = index;
  *decision.mutable_actual() = report.times();
  decision.set_actual_seconds(
      absl::ToDoubleSeconds(now - absl::FromUnixMicros(decision.decided_unix_us())));
  if (report.has_failure()) *decision.mutable_failure() = report.failure();
  *decision.mutable_arrivals() = report.arrivals();
  decision.set_uploaded_bytes(report.uploaded_bytes());
  if (!report.tuned_local_size().empty()) decision.set_tuned_local_size(report.tuned_local_size());
  if (decision.has_trial() && report.has_trial()) {
    *decision.mutable_trial()->mutable_outcome() = report.trial();
  }

  v1::Transaction transaction;
  v1::Tuple& closed =
      schema::AddPut(transaction, schema::kDecision,
                     schema::DecisionKey(key_, decision.attempt().number()), decision);
  if (decision.has_trial() || decision.implementation().has_tuned()) {
    schema::SetField(closed, schema::kTunedField, 1);
  }
  schema::AddRemove(transaction, schema::kAssignment, AttemptKey(key_, kind));
  schema::AddRemove(transaction, schema::kReport, AttemptKey(key_, kind));
  schema::AddRemove(transaction, schema::kInputWait, AttemptKey(key_, kind));
  if (!any_open()) schema::AddRemove(transaction, schema::kTransfer, key_);
  return transaction;
}

void JobRecord::Finish(v1::Report report, absl::Time now, v1::Transaction& transaction) const {
  v1::Job job = DescribeUnfinished();
  job.set_finished_unix_us(absl::ToUnixMicros(now));
  job.set_printed(std::move(*report.mutable_printed()));
  *job.mutable_times() = report.times();
  if (report.has_failure()) {
    const bool cancelled = report.failure().kind() == v1::Failure::CANCELLED;
    job.set_state(cancelled ? v1::Job::CANCELLED : v1::Job::FAILED);
    *job.mutable_failure() = report.failure();
  } else {
    job.set_state(v1::Job::SUCCEEDED);
    job.mutable_outputs()->Swap(report.mutable_outputs());
    if (report.has_outputs_at()) *job.mutable_outputs_at() = report.outputs_at();
  }
  schema::AddRemove(transaction, schema::kRequest, key_);
  v1::Tuple& result = schema::AddOut(transaction, schema::kResult, key_, job);
  schema::SetField(result, schema::kKernelField, job.kernel());
  schema::SetField(result, schema::kStateField, schema::Name(job.state()));
  if (job.staged()) schema::SetField(result, schema::kStagedField, 1);
  if (!job.kept().empty()) schema::SetField(result, schema::kKeepsField, 1);
  if (job.batch().empty()) return;
  schema::SetField(result, schema::kBatchField, schema::JobKey(request_.user(), job.batch()));
  if (job.state() == v1::Job::SUCCEEDED) return;
  v1::Out& retry = *transaction.add_operations()->mutable_out();
  retry.set_replace(true);
  retry.mutable_tuple()->set_type(schema::kRetry);
  retry.mutable_tuple()->set_key(key_);
  *retry.mutable_tuple()->mutable_fields() = tuple_.fields();
  *retry.mutable_tuple()->mutable_body() = tuple_.body();
}

void JobRecord::RecordWait(const v1::Decision& decision, v1::Transaction& transaction) const {
  schema::AddOut(transaction, schema::kDecision, schema::DecisionKey(key_, decisions_.size() + 1),
                 decision);
}

}  // namespace encke::broker
