#include "broker/jobs/job_tracker.h"

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/units.h"
#include "broker/changes.h"
#include "broker/requests.h"
#include "proto/assignment.h"

namespace encke::broker {

// A job is chained behind its producer only while it has had fewer attempts than this, since a
// chained attempt is wasted if the producer's fails.
constexpr size_t kMaxChainedAttempts = 2;

constexpr char kHolderWent[] =
    "its client went away, or was suspended or cut off for longer than the broker's "
    "--retain-silent";

void JobTracker::MarkDirty(const std::string& key) {
  if (is_dirty_.insert(key).second) dirty_.push_back(key);
}

void JobTracker::NoteDeviceGone(const std::string& device) {
  const PoolDevice* gone = matchmaker_.pool().Find(device);
  if (gone == nullptr) return;
  for (const Slot& slot : gone->queue) {
    for (AttemptPlace& place : table_.jobs().at(slot.job).places) {
      place.lost |= place.device == device;
    }
    MarkDirty(slot.job);
  }
}

void JobTracker::Observe(const tuplespace::Change& change) {
  const v1::Tuple& tuple = *change.tuple;
  const std::string key = schema::JobKeyOf(tuple.key());
  MarkDirty(key);
  if (tuple.type() == schema::kRequest && Written(change)) {
    TrackedJob& job = table_.jobs()[key];
    if (job.order == 0) job.order = tuple.id();
    job.request = ParsedRequest::Of(change.tuple);
    for (const std::string& input : InputsOf(job.request->outline))
      catalog_.AddConsumer(input, key);
    return table_.TrimRequest(job);
  }
  const auto found = table_.jobs().find(key);
  if (found == table_.jobs().end()) return;
  TrackedJob& job = found->second;
  if (tuple.type() == schema::kRequest && Gone(change) && !job.request) {
    job.request = ParsedRequest::Of(change.tuple);
  }
  if (change.kind == v1::Change::RETURNED) {
    job.place(key == tuple.key() ? AttemptKind::kPrimary : AttemptKind::kSpeculative).lost = true;
  }
}

std::vector<v1::Transaction> JobTracker::ReconcileDirty(absl::Time now) {
  std::vector<v1::Transaction> transactions;
  is_dirty_.clear();
  for (const std::string& key : std::exchange(dirty_, {})) {
    if (Update update = Reconcile(key, now)) transactions.push_back(*std::move(update));
  }
  return transactions;
}

JobTracker::Update JobTracker::Reconcile(const std::string& key, absl::Time now) {
  const auto entry = table_.jobs().find(key);
  if (entry == table_.jobs().end()) {
    const Update primary = TakeReport(key, AttemptKind::kPrimary, nullptr, now);
    return primary ? primary : TakeReport(key, AttemptKind::kSpeculative, nullptr, now);
  }
  if (!space_.Find(schema::kRequest, key)) return End(entry, now);
  TrackedJob& job = entry->second;
  JobRecord record(space_, job.request = table_.RequestOf(key));
  for (const AttemptKind kind : kAttemptKinds) {
    if (Update update = TakeReport(key, kind, &record, now)) {
      inputs_.MarkConsumersDirty(key);
      return update;
    }
  }
  if (space_.Find(schema::kReport, key)) {
    SetState(key, job, JobState::kAwaitingProducer);
    return std::nullopt;
  }
  for (const AttemptKind kind : kAttemptKinds) {
    if (record.open(kind) == nullptr) {
      if (!job.places.empty()) Vacate(key, job.place(kind), now);
    } else if (Update update = CheckAttempt(job, kind, record, now)) {
      return update;
    }
  }
  if (record.any_open()) {
    SetState(key, job, job.has_device() ? JobState::kAssigned : JobState::kAwaitingUpload);
    return std::nullopt;
  }
  table_.TrimRequest(job);
  return Enqueue(entry->first, job, record, now);
}

void JobTracker::SetState(const std::string& key, TrackedJob& job, JobState state) {
  if (!IsAllowed(job.state, state)) {
    ++unexpected_transitions_;
    Log("job ", key, " went from ", TransitionsOf(job.state).name, " to ",
        TransitionsOf(state).name, ", which is a bug in Encke");
  }
  job.state = state;
}

JobTracker::Update JobTracker::End(JobMap::iterator entry, absl::Time now) {
  auto& [key, job] = *entry;
  const v1::Request& request = job.request->outline;
  Update update;
  // Without a result, it was the end of a lease that removed the request.
  if (!space_.Find(schema::kResult, key)) {
    update = Cancel(key, request.holder().empty() ? kClientWent : kHolderWent, now);
  }
  Withdraw(key, job, now);
  for (const std::string& input : InputsOf(request)) catalog_.RemoveConsumer(input, key);
  recovery_.NoteEnded(request);
  SetState(key, job, JobState::kEnded);
  table_.jobs().erase(entry);
  return update;
}

JobTracker::Update JobTracker::TakeReport(const std::string& key, AttemptKind kind,
                                          JobRecord* record, absl::Time now) const {
  const tuplespace::TuplePtr tuple = space_.Find(schema::kReport, AttemptKey(key, kind));
  if (!tuple) return std::nullopt;
  auto report = schema::Body<v1::Report>(*tuple);
  const v1::Decision* open = record == nullptr ? nullptr : record->open(kind);
  if (open == nullptr || report.attempt().term() != open->attempt().term() ||
      report.attempt().number() != open->attempt().number()) {
    v1::Transaction discard;
    schema::AddRemove(discard, schema::kReport, tuple->key());
    return discard;
  }
  const JobInputs::Validity validity = inputs_.ValidityOf(report, record->request().user());
  if (validity == JobInputs::Validity::kUndecided) return std::nullopt;
  if (validity == JobInputs::Validity::kInvalid) {
    report = schema::FailedReport(v1::Failure::RECALLED,
                                  "its input came from an attempt that did not count");
  }
  if (!report.has_failure() && report.products_size() != record->request().products_size()) {
    report = schema::FailedReport(v1::Failure::DEVICE, "its worker did not keep its buffers");
  }
  return outcomes_.EndAttempt(*record, kind, std::move(report), now);
}

JobTracker::Update JobTracker::Enqueue(const std::string& key, TrackedJob& job,
                                       const JobRecord& record, absl::Time now) {
  const v1::Request& request = record.request();
  const std::optional<InputBlocker> blocker = inputs_.Require(request, now);
  Withdraw(key, job, now);
  if (blocker && blocker->cause) {
    return outcomes_.Fail(record, blocker->cause->kind(), blocker->reason, now, blocker->cause);
  }
  const bool ready = !blocker || (record.decisions().size() < kMaxChainedAttempts &&
                                  !inputs_.ProducersDevice(request).empty());
  if (record.awaits_client()) {
    SetState(key, job, JobState::kAwaitingClient);
  } else if (!ready) {
    SetState(key, job, JobState::kAwaitingInputs);
  } else {
    SetState(key, job, JobState::kQueued);
    matchmaker_.backlog().Add(job.order, key, matchmaker_.ClassOf(request, record.FailedAttempts()),
                              request, record.Sender(), now);
  }
  return std::nullopt;
}

JobTracker::Update JobTracker::CheckAttempt(TrackedJob& job, AttemptKind kind, JobRecord& record,
                                            absl::Time now) {
  const auto end = [&](v1::Failure::Kind cause, const std::string& why) {
    return outcomes_.EndAttempt(record, kind, schema::FailedReport(cause, why), now);
  };
  const std::string& key = record.tuple().key();
  const v1::Request& request = record.request();
  const tuplespace::TuplePtr assignment = space_.Find(schema::kAssignment, AttemptKey(key, kind));
  if (!assignment) return end(v1::Failure::WORKER_LOST, "its worker gave it up");
  AttemptPlace& place = job.place(kind);
  if (matchmaker_.pool().Find(record.open(kind)->chosen()) == nullptr || place.lost) {
    return end(v1::Failure::WORKER_LOST, "its worker was lost: it died, left or stopped answering");
  }
  if (inputs_.ProducerFailed(request)) {
    return end(v1::Failure::RECALLED, "the job ahead of it did not make its input");
  }
  // Since the attempt began, the client has asked for its buffers to go through the broker.
  if (!request.relay_reason().empty() &&
      !schema::Body<v1::JobAssignment>(*assignment).request().staged()) {
    return end(v1::Failure::RECALLED, request.relay_reason());
  }
  if (record.awaits_client()) {
    // The worker is asking for inputs that nobody will send.
    const tuplespace::TuplePtr transfer = space_.Find(schema::kTransfer, key);
    if (transfer && !space_.Inherited(*transfer)) return end(v1::Failure::RECALLED, kClientIsAway);
  }
  Occupy(job, kind, record, assignment->id(), now);
  // This attempt will not count, so no more jobs are chained behind it. It is not recalled, since
  // that might kill its executor.
  if (place.brief && inputs_.ProducerLeft(request, place.device)) {
    place.brief = false;
    inputs_.MarkConsumersDirty(key);
  }
  return std::nullopt;
}

void JobTracker::Occupy(TrackedJob& job, AttemptKind kind, const JobRecord& record,
                        uint64_t assignment_id, absl::Time now) {
  const std::string& key = record.tuple().key();
  const v1::Decision& decision = *record.open(kind);
  AttemptPlace& place = job.place(kind);
  matchmaker_.backlog().Remove(job.order);
  const std::string sender = record.Sender();
  if (!sender.empty() && space_.Find(schema::kInputWait, AttemptKey(key, kind))) {
    // Each further job of this client would leave a device idle for a while too.
    matchmaker_.backlog().Pause(sender);
    Vacate(key, place, now);
    place.late_sender = sender;
    return;
  }
  if (!place.device.empty()) return;
  uint64_t position = assignment_id;
  if (!place.late_sender.empty()) {
    Vacate(key, place, now);
    // Now that the inputs have come, the worker runs it right after the job that has the device.
    const auto& queue = matchmaker_.pool().Find(decision.chosen())->queue;
    if (!queue.empty()) position = queue.front().assignment_id;
  }
  place.device = decision.chosen();
  const bool brief = matchmaker_.Occupy(key, record.request(), decision, position, now);
  place.brief = brief && kind == AttemptKind::kPrimary;
  if (place.brief) inputs_.MarkConsumersDirty(key);
}

void JobTracker::Vacate(const std::string& key, AttemptPlace& place, absl::Time now) {
  place.lost = false;
  if (!place.late_sender.empty()) {
    matchmaker_.backlog().Resume(std::exchange(place.late_sender, {}));
    matchmaker_.PlaceSoon();
  }
  if (place.device.empty()) return;
  matchmaker_.Release(key, std::exchange(place.device, {}), now);
  if (std::exchange(place.brief, false)) inputs_.MarkConsumersDirty(key);
}

void JobTracker::Withdraw(const std::string& key, TrackedJob& job, absl::Time now) {
  matchmaker_.backlog().Remove(job.order);
  for (AttemptPlace& place : job.places) Vacate(key, place, now);
  matchmaker_.PlaceSoon();
}

v1::Transaction JobTracker::StartAttempt(BacklogPlanner::Placement placement) {
  const std::string& key = placement.job;
  const v1::Request& request = (table_.jobs().at(key).request = table_.RequestOf(key))->outline;
  if (request.has_tuning() && plan_trial_) plan_trial_(request, placement.decision);
  return table_.RecordOf(key).Assign(std::move(placement.decision), catalog_);
}

v1::Transaction JobTracker::Cancel(const std::string& key, const std::string& why,
                                   absl::Time now) const {
  return outcomes_.Fail(table_.RecordOf(key), v1::Failure::CANCELLED, "cancelled: " + why, now);
}

std::vector<v1::Transaction> JobTracker::FailOverdue(absl::Time now) const {
  std::vector<v1::Transaction> transactions;
  for (const std::string& key : matchmaker_.backlog().Overdue(now)) {
    const JobRecord record = table_.RecordOf(key);
    const std::string why = absl::StrCat("no device could run this within the --device-timeout of ",
                                         FormatSeconds(record.request().device_timeout_seconds()),
                                         " (", explainer_.Blocked(key), ")");
    transactions.push_back(outcomes_.Fail(record, v1::Failure::NO_DEVICE, why, now));
  }
  return transactions;
}

Work JobTracker::WorkOf(const std::string& key) const {
  const std::shared_ptr<const ParsedRequest> request = table_.RequestOf(key);
  Work work = Work::Of(request->outline);
  work.producer_device = inputs_.ProducersDevice(request->outline);
  return work;
}

}  // namespace encke::broker
