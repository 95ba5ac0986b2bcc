#include "broker/scheduler/matchmaker.h"

#include "base/status.h"
#include "base/units.h"
#include "broker/changes.h"
#include "proto/assignment.h"
#include "proto/failure.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

using schema::MakeFailure;

constexpr size_t kMaxFailedAttempts = 3;
// Each takes some seconds, so together they outlast the lease of a worker that has hung.
constexpr int kMaxUnreachedInputs = 6;
// How soon a job that waits for a busy device looks again at the free one that it passed up.
constexpr absl::Duration kReconsiderAfter = absl::Milliseconds(25);
// Bounds the attempts that may be spent in vain behind the job that makes an input.
constexpr size_t kMaxFollowingAttempts = 2;
// Among more jobs than this, those that wait are not kept parsed.
constexpr size_t kParsedJobs = 4096;
// The same for those with large inline arguments, which the space may then keep on disk alone.
constexpr size_t kParsedLargeJobs = 256;
constexpr size_t kLargeRequestBytes = 8 * kKiB;

constexpr char kInputDidNotCount[] = "its input came from an attempt that did not count";
constexpr char kHolderWent[] =
    "its client went away, or was suspended or cut off for longer than the broker's "
    "--retain-silent";

v1::Report Failed(v1::Failure failure) {
  v1::Report report;
  *report.mutable_failure() = std::move(failure);
  return report;
}

bool SameAttempt(const v1::Attempt& a, const v1::Attempt& b) {
  return a.term() == b.term() && a.number() == b.number();
}

}  // namespace

bool Matchmaker::AwaitsItsClient(const JobRecord& record) const {
  return record.tuple().lease() != 0 && space_.Inherited(record.tuple());
}

std::shared_ptr<const QueuedRequest> Matchmaker::RequestOf(const std::string& key) const {
  const Tracked& job = jobs_.at(key);
  return job.request ? job.request : QueuedRequest::Of(space_.Find(schema::kRequest, key));
}

void Matchmaker::ShedRequest(Tracked& job) const {
  const bool large = job.request->outline.staged() &&
                     job.request->tuple->body().value().size() > kLargeRequestBytes;
  if (jobs_.size() > (large ? kParsedLargeJobs : kParsedJobs)) job.request = nullptr;
}

void Matchmaker::MarkDirty(const std::string& key) {
  if (is_dirty_.insert(key).second) dirty_.push_back(key);
}

void Matchmaker::ObserveDevice(const tuplespace::Change& change) {
  const PoolDevice* device = pool_.Find(change.tuple->key());
  if (device == nullptr || !Gone(change)) return;
  for (const Slot& slot : device->queue) {
    for (Tracked::Place& place : jobs_.at(slot.job).places) {
      place.lost |= place.device == change.tuple->key();
    }
    MarkDirty(slot.job);
  }
}

void Matchmaker::ObserveErrand(const tuplespace::Change& change) {
  const v1::Tuple& tuple = *change.tuple;
  const schema::WorkKind errand = schema::KindOfKey(tuple.key());
  if (errand == schema::WorkKind::kBufferMove) mover_.MarkDirty(tuple.key());
  if (errand == schema::WorkKind::kPrefetch) {
    prefetches_.Observe(change);
    line_changed_ = true;
  }
  if (errand != schema::WorkKind::kAttempt) return;
  const std::string key = schema::JobKeyOf(tuple.key());
  MarkDirty(key);
  if (tuple.type() == schema::kRequest && Written(change)) {
    Tracked& job = jobs_[tuple.key()];
    if (job.order == 0) job.order = tuple.id();
    job.request = QueuedRequest::Of(change.tuple);
    for (const std::string& input : InputsOf(job.request->outline)) {
      catalog_.AddConsumer(input, tuple.key());
    }
    ShedRequest(job);
  }
  if (tuple.type() == schema::kRequest && Gone(change)) {
    const auto job = jobs_.find(tuple.key());
    if (job != jobs_.end() && !job->second.request) {
      job->second.request = QueuedRequest::Of(change.tuple);
    }
  }
  if (const auto job = jobs_.find(key); change.kind == v1::Change::RETURNED && job != jobs_.end()) {
    job->second.in(key == tuple.key() ? AttemptKind::kPrimary : AttemptKind::kSpeculative).lost =
        true;
  }
}

void Matchmaker::Observe(const tuplespace::Change& change) {
  const v1::Tuple& tuple = *change.tuple;
  const std::string& type = tuple.type();
  if (change.kind == v1::Change::TAKEN || type == schema::kDecision || type == schema::kResult)
    return;
  if (type == schema::kRequest || type == schema::kAssignment || type == schema::kReport ||
      type == schema::kTransfer || type == schema::kInputWait) {
    return ObserveErrand(change);
  }
  catalog_.Observe(change);
  recovery_.Observe(change);
  mover_.Observe(change);
  evacuator_.Observe(change);
  collector_.Observe(change);
  if (type == schema::kKernel) {
    if (Written(change)) {
      kernels_[tuple.key()] =
          std::make_shared<KernelFacts>(KernelFacts::Of(schema::Body<v1::Kernel>(tuple)));
    }
    if (Gone(change)) kernels_.erase(tuple.key());
  }
  if (type == schema::kDevice) ObserveDevice(change);
  devices_changed_ |= pool_.Observe(change);
  if (devices_changed_ || type == schema::kModel || type == schema::kCopy)
    next_placement_ = absl::InfinitePast();
}

std::vector<v1::Transaction> Matchmaker::ReconcileDirty(absl::Time now) {
  std::vector<v1::Transaction> transactions;
  // A job that takes or leaves its place stirs those that follow it, though no tuple changes.
  while (transactions.empty()) {
    for (const std::string& user : catalog_.TakeDirtyConsumers()) {
      if (schema::KindOfKey(user) == schema::WorkKind::kBufferMove) {
        mover_.MarkDirty(user);
      } else {
        MarkDirty(user);
      }
    }
    if (dirty_.empty()) break;
    is_dirty_.clear();
    for (const std::string& key : std::exchange(dirty_, {})) {
      if (auto transaction = Reconcile(key, now)) transactions.push_back(*std::move(transaction));
    }
  }
  return transactions;
}

std::vector<v1::Transaction> Matchmaker::Step(absl::Time now) {
  if (std::exchange(devices_changed_, false)) backlog_.Reassess(now);
  recovery_.MarkOverdueDirty(now);
  // Each stage sees the effects of the one before, so a step ends at the first that has any.
  std::vector<v1::Transaction> transactions = ReconcileDirty(now);
  if (transactions.empty()) transactions = mover_.Step(now);
  if (transactions.empty()) transactions = evacuator_.Step(now);
  if (transactions.empty()) transactions = recovery_.Step(now);
  if (transactions.empty()) transactions = EnforceDeadlines(now);
  if (transactions.empty() && next_placement_ <= now) transactions = Place(now);
  if (transactions.empty()) transactions = Speculate(now);
  if (transactions.empty() && line_changed_) transactions = Prefetch(now);
  if (transactions.empty()) transactions = collector_.Step();
  return transactions;
}

absl::Time Matchmaker::NextStep() const {
  absl::Time next = std::min({next_placement_, backlog_.NextOverdue(), recovery_.NextStep(),
                              mover_.NextStep(), evacuator_.NextStep()});
  for (const Ranking* due : {&pool_.recalls(), &pool_.speculation_checks()}) {
    if (!due->empty()) next = std::min(next, due->begin()->first.first);
  }
  return next;
}

void Matchmaker::Unqueue(const std::string& key, Tracked& job, absl::Time now) {
  backlog_.Remove(job.order);
  for (Tracked::Place& place : job.places) Vacate(key, place, now);
  next_placement_ = absl::InfinitePast();
}

void Matchmaker::Vacate(const std::string& key, Tracked::Place& place, absl::Time now) {
  place.lost = false;
  if (!place.late_sender.empty()) {
    backlog_.Resume(std::exchange(place.late_sender, {}));
    next_placement_ = absl::InfinitePast();
  }
  if (place.device.empty()) return;
  if (PoolDevice* device = pool_.Find(place.device)) {
    shares_.Correct(schema::UserOf(key), pool_.Dequeue(*device, key, now));
  }
  place.device.clear();
  if (std::exchange(place.brief, false)) MarkFollowersDirty(key);
  next_placement_ = absl::InfinitePast();
}

// `ledger` is null if there is no such job.
std::optional<v1::Transaction> Matchmaker::TakeReport(const std::string& key, AttemptKind kind,
                                                      JobRecord* record, absl::Time now) const {
  const tuplespace::TuplePtr report = space_.Find(schema::kReport, AttemptKey(key, kind));
  if (!report) return std::nullopt;
  auto account = schema::Body<v1::Report>(*report);
  const v1::Decision* open = record == nullptr ? nullptr : record->open(kind);
  if (open == nullptr || !SameAttempt(account.attempt(), open->attempt())) {
    v1::Transaction discard;
    schema::AddRemove(discard, schema::kReport, report->key());
    return discard;
  }
  const InputValidity footing = ValidityOfInputs(account, record->request().user());
  if (footing == InputValidity::kUndecided) return std::nullopt;
  if (footing == InputValidity::kVoid) {
    account = Failed(MakeFailure(v1::Failure::RECALLED, kInputDidNotCount));
  }
  if (!account.has_failure() && account.products_size() != record->request().products_size()) {
    account = Failed(MakeFailure(v1::Failure::DEVICE, "its worker did not keep its buffers"));
  }
  return Conclude(*record, kind, std::move(account), now);
}

std::optional<v1::Transaction> Matchmaker::Reconcile(const std::string& key, absl::Time now) {
  const auto found = jobs_.find(key);
  if (found == jobs_.end()) {
    const auto first = TakeReport(key, AttemptKind::kPrimary, nullptr, now);
    return first ? first : TakeReport(key, AttemptKind::kSpeculative, nullptr, now);
  }
  Tracked& job = found->second;

  if (!space_.Find(schema::kRequest, key)) {
    std::optional<v1::Transaction> transaction;
    if (!space_.Find(schema::kResult, key)) {
      transaction =
          Cancel(key, job.request->outline.holder().empty() ? kClientWent : kHolderWent, now);
    }
    Unqueue(key, job, now);
    for (const std::string& input : InputsOf(job.request->outline))
      catalog_.RemoveConsumer(input, key);
    recovery_.NoteEnded(job.request->outline);
    jobs_.erase(found);
    return transaction;
  }

  JobRecord record(space_, job.request = RequestOf(key));
  for (const AttemptKind kind : kAttemptKinds) {
    if (auto transaction = TakeReport(key, kind, &record, now)) {
      MarkFollowersDirty(key);
      return transaction;
    }
  }
  // Its report awaits that of the job which it followed.
  if (space_.Find(schema::kReport, key)) return std::nullopt;
  for (const AttemptKind kind : kAttemptKinds) {
    if (record.open(kind) == nullptr) {
      if (!job.places.empty()) Vacate(key, job.in(kind), now);
    } else if (auto transaction = Follow(job, kind, record, now)) {
      return transaction;
    }
  }
  if (record.any_open()) return std::nullopt;
  ShedRequest(job);
  return Enqueue(found->first, job, record, now);
}

template <typename Look>
std::optional<Matchmaker::InputBlocker> Matchmaker::BlockerOf(const v1::Request& request,
                                                              Look look) {
  std::optional<InputBlocker> first;
  for (const v1::Binding& binding : request.call().bindings()) {
    if (!binding.buffer().has_pooled()) continue;
    const std::string& id = binding.buffer().pooled();
    const auto obstacle = look(schema::JobKey(request.user(), id), request.submitted_unix_us());
    if (!obstacle || (first && !obstacle->cause)) continue;
    first = {
        absl::StrCat("its input `", binding.name(), "` (buffer ", id, ") ", obstacle->predicate),
        obstacle->cause};
    if (first->cause) break;
  }
  return first;
}

void Matchmaker::ExplainInputs(const v1::Request& request, v1::Decision& decision,
                               absl::Time now) const {
  const auto hindrance = BlockerOf(request, [&](const std::string& input, int64_t since) {
    return recovery_.Examine(input, since, now);
  });
  if (!hindrance) return;
  decision.set_verdict(v1::Decision::NO_INPUT);
  decision.clear_chosen();
  decision.set_reason(hindrance->reason);
}

std::optional<v1::Transaction> Matchmaker::Enqueue(const std::string& key, Tracked& job,
                                                   const JobRecord& record, absl::Time now) {
  const v1::Request& request = record.request();
  const auto hindrance = BlockerOf(request, [&](const std::string& input, int64_t since) {
    return recovery_.Require(input, since, now);
  });
  Unqueue(key, job, now);
  if (hindrance && hindrance->cause) {
    return Abandon(key, MakeFailure(hindrance->cause->kind(), hindrance->reason), now,
                   hindrance->cause);
  }
  const bool follows = hindrance && record.decisions().size() < kMaxFollowingAttempts &&
                       !DeviceToFollow(request).empty();
  if ((hindrance && !follows) || AwaitsItsClient(record)) return std::nullopt;
  backlog_.Add(job.order, key, SchedulingClassOf(request, record.FailedAttempts()), request,
               record.Sender(), now);
  return std::nullopt;
}

std::optional<v1::Transaction> Matchmaker::Follow(Tracked& job, AttemptKind kind, JobRecord& record,
                                                  absl::Time now) {
  const auto end = [&](v1::Failure::Kind cause, const std::string& why) {
    return Conclude(record, kind, Failed(MakeFailure(cause, why)), now);
  };
  const std::string& key = record.tuple().key();
  const tuplespace::TuplePtr assignment = space_.Find(schema::kAssignment, AttemptKey(key, kind));
  if (!assignment) return end(v1::Failure::WORKER_LOST, "its worker gave it up");
  const v1::Decision& decision = *record.open(kind);
  PoolDevice* device = pool_.Find(decision.chosen());
  Tracked::Place& place = job.in(kind);
  if (device == nullptr || place.lost) {
    return end(v1::Failure::WORKER_LOST, "its worker was lost: it died, left or stopped answering");
  }
  if (FollowsInVain(record.request())) {
    return end(v1::Failure::RECALLED, "the job ahead of it did not make its input");
  }
  const std::string& relay_reason = record.request().relay_reason();
  if (!relay_reason.empty() && !schema::Body<v1::JobAssignment>(*assignment).request().staged()) {
    return end(v1::Failure::RECALLED, relay_reason);
  }
  if (AwaitsItsClient(record)) {
    // The device would stand idle, asking for inputs that nobody sends.
    const tuplespace::TuplePtr transfer = space_.Find(schema::kTransfer, key);
    if (transfer && !space_.Inherited(*transfer)) return end(v1::Failure::RECALLED, kClientIsAway);
  }
  Occupy(job, kind, record, *device, assignment->id(), now);
  // Or the rest of its chain would run in vain too. Taking it back might cost its executor.
  if (place.brief && FollowsNobody(record.request(), place.device)) {
    place.brief = false;
    MarkFollowersDirty(key);
  }
  return std::nullopt;
}

void Matchmaker::Occupy(Tracked& job, AttemptKind kind, const JobRecord& record, PoolDevice& device,
                        uint64_t assignment_id, absl::Time now) {
  const std::string& key = record.tuple().key();
  const v1::Decision& decision = *record.open(kind);
  Tracked::Place& place = job.in(kind);
  backlog_.Remove(job.order);
  const std::string sender = record.Sender();
  if (!sender.empty() && space_.Find(schema::kInputWait, AttemptKey(key, kind))) {
    // Each further job of that client would keep a device from others for a while too.
    backlog_.Pause(sender);
    Vacate(key, place, now);
    place.late_sender = sender;
    return;
  }
  if (!place.device.empty()) return;
  if (!place.late_sender.empty()) {
    Vacate(key, place, now);
    // Its worker runs it right after the job that has the device now.
    if (!device.queue.empty()) assignment_id = device.queue.front().assignment_id;
  }
  place.device = decision.chosen();
  NoteAssigned(record.request(), decision.implementation().variant(), device, now);
  Slot slot = SlotFor(key, assignment_id, decision, pool_.models().UsualBuildSeconds(device.spec));
  place.brief = slot.brief && kind == AttemptKind::kPrimary;
  if (place.brief) MarkFollowersDirty(key);
  shares_.Charge(record.request().user(), slot.seconds);
  pool_.Enqueue(device, std::move(slot), now);
}

bool Matchmaker::WorthRetrying(const JobRecord& record, v1::Failure::Kind kind) const {
  if (kind == v1::Failure::INPUT) {
    const auto kind_of = [](const v1::Decision& decision) { return decision.failure().kind(); };
    return std::ranges::count(record.decisions(), kind, kind_of) < kMaxUnreachedInputs;
  }
  std::vector<FailedAttempt> failed_attempts = record.FailedAttempts();
  // A port that does not build is no fault of the job's, and must not cost it its native devices.
  // Nor is a full disk, which every device of its worker may report in turn.
  const size_t failed = std::ranges::count_if(failed_attempts, [](const FailedAttempt& earlier) {
    return !earlier.disk_full && (!earlier.ported || earlier.kind != v1::Failure::BUILD);
  });
  if (kind == v1::Failure::TIMEOUT || failed >= kMaxFailedAttempts) return false;
  if (kind != v1::Failure::BUILD && kind != v1::Failure::LAUNCH) return true;
  // The user wants the compiler's log now, not after a wait for some other compiler.
  const SchedulingClass job_class = SchedulingClassOf(record.request(), std::move(failed_attempts));
  return !Eligibility::Of(job_class, pool_).preferred.empty();
}

v1::Transaction Matchmaker::Conclude(JobRecord& record, AttemptKind kind, v1::Report report,
                                     absl::Time now) const {
  v1::Transaction transaction = record.Close(kind, report, now);
  const v1::Failure::Kind cause = report.failure().kind();
  if (report.has_failure() &&
      (record.any_open() ? cause != v1::Failure::TIMEOUT : WorthRetrying(record, cause))) {
    return transaction;
  }
  if (record.any_open()) {
    const char* why = report.has_failure() ? "the other attempt ran out of time"
                                           : "the other attempt finished first";
    transaction.MergeFrom(record.Close(
        kind == AttemptKind::kPrimary ? AttemptKind::kSpeculative : AttemptKind::kPrimary,
        Failed(MakeFailure(v1::Failure::RECALLED, why)), now));
  }
  recovery_.Conclude(record.request(), record.tuple(), report, std::nullopt, now, transaction);
  record.Finish(std::move(report), now, transaction);
  return transaction;
}

v1::Transaction Matchmaker::Abandon(const std::string& key, v1::Failure failure, absl::Time now,
                                    const std::optional<v1::Failure>& cause) const {
  JobRecord record = RecordOf(key);
  v1::Report report = Failed(std::move(failure));
  v1::Transaction transaction;
  if (record.any_open()) {
    for (const AttemptKind kind : kAttemptKinds) {
      if (record.open(kind) != nullptr) transaction.MergeFrom(record.Close(kind, report, now));
    }
  } else if (v1::Decision wait = ExplainWait(key, record, now); wait.chosen().empty()) {
    *wait.mutable_failure() = report.failure();
    record.RecordWait(wait, transaction);
  }
  recovery_.Conclude(record.request(), record.tuple(), report, cause, now, transaction);
  record.Finish(std::move(report), now, transaction);
  return transaction;
}

v1::Transaction Matchmaker::Cancel(const std::string& key, const std::string& why,
                                   absl::Time now) const {
  return Abandon(key, MakeFailure(v1::Failure::CANCELLED, "cancelled: " + why), now);
}

std::vector<v1::Transaction> Matchmaker::EnforceDeadlines(absl::Time now) {
  std::vector<v1::Transaction> transactions;
  for (const std::string& key : backlog_.Overdue(now)) {
    const Tracked& job = jobs_.at(key);
    const double waited = RequestOf(key)->outline.device_timeout_seconds();
    const std::string why =
        absl::StrCat("no device could run this within the --device-timeout of ",
                     FormatSeconds(waited), " (", backlog_.Blocked(job.order), ")");
    transactions.push_back(Abandon(key, MakeFailure(v1::Failure::NO_DEVICE, why), now));
  }
  // Jobs queued behind one that is late are taken back, to be free to go elsewhere.
  for (const auto& [late, device] : pool_.recalls()) {
    if (late.first > now) break;
    for (auto slot = device->queue.rbegin(); slot + 1 != device->queue.rend(); ++slot) {
      JobRecord record = RecordOf(slot->job);
      const v1::Decision* second = record.open(AttemptKind::kSpeculative);
      const bool is_second = second != nullptr && second->chosen() == device->description.id();
      transactions.push_back(
          record.Close(is_second ? AttemptKind::kSpeculative : AttemptKind::kPrimary,
                       Failed(MakeFailure(v1::Failure::RECALLED,
                                          "the job ahead of it ran far past its prediction")),
                       now));
    }
  }
  return transactions;
}

std::vector<v1::Transaction> Matchmaker::Place(absl::Time now) {
  Backlog::Plan plan = backlog_.Place(now);
  line_changed_ = true;
  next_placement_ = plan.provisional ? now + kReconsiderAfter : absl::InfiniteFuture();
  std::vector<v1::Transaction> transactions;
  for (auto& [key, decision] : plan.placements) {
    const std::string& worker = pool_.Find(decision.chosen())->description.worker();
    jobs_.at(key).request = RequestOf(key);
    transactions.push_back(RecordOf(key).Assign(std::move(decision), worker, catalog_));
  }
  return transactions;
}

// A job keeps its prefetch while it waits, since bytes that have moved are not worth moving again.
std::vector<v1::Transaction> Matchmaker::Prefetch(absl::Time now) {
  line_changed_ = false;
  std::vector<v1::Transaction> transactions;
  for (const auto& [key, id] : prefetches_.devices()) {
    const auto job = jobs_.find(key);
    const PoolDevice* device = pool_.Find(id);
    if (job != jobs_.end() && backlog_.Contains(job->second.order) && device != nullptr &&
        pool_.Ready(*device)) {
      continue;
    }
    schema::AddRemove(transactions.emplace_back(), schema::kAssignment, schema::PrefetchKey(key));
    if (!space_.Find(schema::kAssignment, key) &&
        !space_.Find(schema::kAssignment, schema::SpeculativeKey(key))) {
      schema::AddRemove(transactions.back(), schema::kTransfer, key);
    }
  }
  if (!transactions.empty()) return transactions;
  for (const auto& [key, device] : backlog_.Upcoming(now)) {
    if (prefetches_.Concerns(key, device->description.id())) continue;
    transactions.push_back(RecordOf(key).Prefetch(device->description, catalog_));
  }
  return transactions;
}

Work Matchmaker::WorkOf(const std::string& key) const {
  const std::shared_ptr<const QueuedRequest> request = RequestOf(key);
  Work work = Work::Of(request->outline);
  work.after = DeviceToFollow(request->outline);
  return work;
}

std::shared_ptr<const KernelFacts> Matchmaker::FactsOf(const std::string& hash) const {
  const auto kernel = kernels_.find(hash);
  return kernel == kernels_.end() ? std::make_shared<KernelFacts>() : kernel->second;
}

void Matchmaker::NoteAssigned(const v1::Request& request, uint32_t variant, PoolDevice& device,
                              absl::Time now) {
  const std::string& kernel =
      variant == 0 ? request.kernel() : request.variants(static_cast<int>(variant) - 1).kernel();
  pool_.MarkTried(request.user(), kernel, variant, pool_.PastOf(CandidateKernels(request)), device);
  if (device.description.kind() != v1::Device::FPGA) return;
  device.Configure(SchedulingClassOf(request, {}).variants[variant].configuration(), now);
}

SchedulingClass Matchmaker::SchedulingClassOf(const v1::Request& request,
                                              std::vector<FailedAttempt> failed_attempts) const {
  return SchedulingClass::Of(
      request, [this](const std::string& hash) { return FactsOf(hash); },
      std::move(failed_attempts));
}

}  // namespace encke::broker
