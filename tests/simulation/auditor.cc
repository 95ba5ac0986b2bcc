#include "tests/simulation/auditor.h"

#include "broker/jobs/job_record.h"
#include "proto/assignment.h"
#include "proto/schema.h"

namespace encke::simulation {

std::string Signature(const std::string& job, const std::string& device,
                      const v1::Attempt& attempt) {
  return absl::StrCat(job, " on ", device, " as ", attempt.term(), ".", attempt.number());
}

bool MeetsRequirements(const v1::Request& request, const std::string& device) {
  return std::all_of(request.require().begin(), request.require().end(), [&](const auto& selector) {
    return selector == "worker=" + device.substr(0, device.find('/'));
  });
}

void Auditor::Observe(const FakeEtcd::Entries& entries) {
  const auto stored = entries.find(layout_.position());
  if (stored == entries.end()) return;
  const internal::LogPosition before =
      std::exchange(position_, layout_.DecodePosition(stored->second.value()).value());
  const auto order = [](const auto& at) {
    return std::tuple(at.term(), at.last_batch(), at.next());
  };
  world().Require(order(before) <= order(position_), "a stale write has replaced term ",
                  before.term(), ", batch ", before.last_batch());
  std::string record;
  for (uint64_t offset = before.next(); offset < position_.next();) {
    const auto entry = entries.find(layout_.part(offset));
    if (entry == entries.end()) return world().Require(false, "the log has a gap");
    const auto part = layout_.DecodePart(offset, entry->second);
    if (!part.ok()) return world().Require(false, part.status().message());
    absl::StrAppend(&record, part->bytes);
    offset += part->span();
    if (part->last) Apply(std::exchange(record, {}));
  }
}

void Auditor::Apply(const std::string& bytes) {
  internal::LogRecord record;
  world().Require(record.ParseFromString(bytes), "the log has a broken record");
  std::vector<tuplespace::Write> writes;
  for (const auto& entry : record.writes()) {
    writes.push_back(
        {entry.key(), entry.has_value() ? std::optional(entry.value()) : std::nullopt});
  }
  const absl::Status followed = space_.Follow(writes);
  world().Require(followed.ok(), followed.message());
  for (const tuplespace::Write& write : writes) {
    v1::Tuple tuple;
    if (!write.key.starts_with("t/") || !write.value ||
        !tuple.ParseFromString(write.value->Encode()))
      continue;
    if (tuple.type() == schema::kDecision) CheckDecision(tuple);
    if (tuple.type() == schema::kResult) CheckResult(tuple);
  }
  CheckAssignments();
  std::erase_if(unfinished_, [this](const std::string& id) { return results_.contains(id); });
  for (const std::string& id : unfinished_) world().Require(Knows(id), "job ", id, " has vanished");
}

void Auditor::CheckDecision(const v1::Tuple& tuple) {
  world().Require(!closed_.contains(tuple.key()), "attempt ", tuple.key(),
                  " changed after its end");
  if (schema::Body<v1::Decision>(tuple).has_actual()) closed_[tuple.key()] = tuple.body().value();
}

void Auditor::CheckResult(const v1::Tuple& tuple) {
  const auto job = schema::Body<v1::Job>(tuple);
  world().Require(results_.emplace(job.id(), job).second, "job ", job.id(), " has a second result");
  world().Require(!space_.Find(schema::kRequest, tuple.key()), "job ", job.id(),
                  " goes on after its result");
  std::vector<std::string> winners;
  for (const v1::Decision& decision : broker::ReadDecisions(space_, tuple.key())) {
    if (!decision.has_failure())
      winners.push_back(Signature(job.id(), decision.chosen(), decision.attempt()));
  }
  world().Require(job.state() != v1::Job::SUCCEEDED || winners == std::vector{job.printed()},
                  "the stale attempt ", job.printed(), " has counted");
}

// Only jobs that are known to be short may queue on a device behind one another. A speculative
// attempt may also wait behind a full queue of those, or behind one job of any length.
void Auditor::CheckAssignments() const {
  v1::Template pattern;
  pattern.set_type(schema::kAssignment);
  std::map<std::string, std::vector<v1::Estimate>> queues;
  for (const tuplespace::TuplePtr& tuple : space_.Read(pattern, SIZE_MAX)) {
    const auto assignment = schema::Body<v1::JobAssignment>(*tuple);
    if (!assignment.has_attempt()) continue;
    world().Require(MeetsRequirements(assignment.request(), assignment.device()), tuple->key(),
                    " breaks its requirement on ", assignment.device());
    std::vector<v1::Estimate>& queue = queues[assignment.device()];
    double ahead_seconds = 0;
    for (const v1::Estimate& ahead : queue) ahead_seconds += ahead.measured() ? ahead.seconds() : 1;
    const bool speculative = tuple->key() == schema::SpeculativeKey(schema::JobKeyOf(tuple->key()));
    const bool may_wait =
        ahead_seconds <= 0.01 || (speculative && (queue.size() == 1 || ahead_seconds <= 0.1));
    world().Require(may_wait && queue.size() < 64, assignment.device(),
                    " is overcommitted: ", tuple->key(), " waits behind ", queue.size(),
                    " jobs of ", ahead_seconds, " s");
    queue.push_back(assignment.estimate());
  }
}

const v1::Job* Auditor::ResultOf(const std::string& id) const {
  const auto result = results_.find(id);
  return result == results_.end() ? nullptr : &result->second;
}

bool Auditor::Knows(const std::string& id) const {
  return results_.contains(id) ||
         space_.Find(schema::kRequest, schema::JobKey(schema::kDefaultUser, id));
}

void Auditor::NoteAcknowledged(const std::string& id) {
  world().Require(Knows(id), "job ", id, " was acknowledged before it was committed");
  unfinished_.insert(id);
}

}  // namespace encke::simulation
