#include "broker/contexts/context_tracker.h"

#include "absl/strings/str_cat.h"
#include "broker/changes.h"
#include "broker/contexts/context_planner.h"
#include "broker/contexts/context_record.h"
#include "proto/assignment.h"
#include "proto/failure.h"

namespace encke::broker {
namespace {

constexpr int kMaxDecisions = 8;
constexpr double kDefaultLaunchSeconds = 600;
// Other devices are compared this often, and not before the context has run this long on its own.
constexpr absl::Duration kCompareEvery = absl::Seconds(2);

std::string AssignmentKeyOf(const v1::Context& context) {
  return schema::ReservationKey(KeyOf(context), context.reservation().epoch());
}

void Release(v1::Failure why, absl::Time now, v1::Context& context, v1::Transaction& transaction) {
  schema::AddRemove(transaction, schema::kAssignment, AssignmentKeyOf(context));
  v1::Decision& decision = *context.mutable_decisions()->rbegin();
  decision.mutable_actual()->set_run(context.usage().busy_seconds());
  decision.set_actual_seconds(
      absl::ToDoubleSeconds(now - absl::FromUnixMicros(decision.decided_unix_us())));
  if (why.kind() != v1::Failure::RECALLED && why.kind() != v1::Failure::CANCELLED) {
    *decision.mutable_failure() = why;
    decision.mutable_failure()->clear_log();
  }
  *context.mutable_reservation()->mutable_ended() = std::move(why);
  if (IsOpen(context)) context.set_state(v1::Context::WAITING);
}

// Why the context left its previous device, which goes into the next decision.
std::string WhyLeft(const v1::Context& context) {
  if (context.decisions().empty()) return "";
  if (context.request().has_ended()) {
    return absl::StrCat("it recovers from ", context.device(), ": ",
                        context.request().ended().message());
  }
  return absl::StrCat("it moves from ", context.device(),
                      context.reservation().move_reason().empty() ? "" : ": ",
                      context.reservation().move_reason());
}

}  // namespace

void ContextTracker::Observe(const tuplespace::Change& change) {
  const std::string& type = change.tuple->type();
  const std::string& key = change.tuple->key();
  if (type == schema::kContext) dirty_.insert(key);
  if (type == schema::kDevice || type == schema::kDrain) devices_changed_ = true;
  const bool answer = type == schema::kReport || type == schema::kContextUsage;
  if ((!answer && type != schema::kAssignment) ||
      schema::KindOfKey(key) != schema::WorkKind::kReservation) {
    return;
  }
  const std::string context = schema::ContextKeyOf(key);
  dirty_.insert(context);
  if (answer && Written(change)) answered_.insert(key);
  if (change.kind == v1::Change::RETURNED) tracked_[context].returned = key;
}

std::vector<v1::Transaction> ContextTracker::Step(absl::Time now) {
  if (std::exchange(devices_changed_, false)) {
    for (const auto& [key, tracked] : tracked_) dirty_.insert(key);
  }
  std::vector<v1::Transaction> transactions;
  for (const std::string& key : std::exchange(dirty_, {})) {
    std::optional<v1::Context> context = FindContext(space_, key);
    Tracked& tracked = tracked_[key];
    if (context) {
      const std::string before = context->SerializeAsString();
      v1::Transaction transaction;
      Reconcile(*context, tracked, now, transaction);
      if (context->SerializeAsString() != before) AddContext(*context, transaction);
      if (!transaction.operations().empty()) transactions.push_back(std::move(transaction));
    }
    SetLoad(key, context ? &*context : nullptr, tracked);
    if (!context || !IsOpen(*context)) tracked_.erase(key);
    if (context && !IsOpen(*context)) history_.Note(*context);
  }
  for (const std::string& key : std::exchange(answered_, {})) {
    v1::Transaction& consume = transactions.emplace_back();
    schema::AddRemove(consume, schema::kReport, key);
    schema::AddRemove(consume, schema::kContextUsage, key);
  }
  return transactions;
}

void ContextTracker::Reconcile(v1::Context& context, Tracked& tracked, absl::Time now,
                               v1::Transaction& transaction) {
  if (!IsReserved(context)) {
    const bool wants_device = context.request().epoch() > context.reservation().epoch();
    if (IsOpen(context) && wants_device) Place(context, now, transaction);
    tracked.next_comparison = now + kCompareEvery;
    return;
  }
  const std::string assignment = AssignmentKeyOf(context);
  const bool has_new_usage = TakeUsage(assignment, context);
  if (std::optional<v1::Failure> why = WhyEnded(assignment, context, tracked)) {
    return Release(*std::move(why), now, context, transaction);
  }
  SetLoad(KeyOf(context), &context, tracked);
  Review(context, tracked, has_new_usage, now);
}

bool ContextTracker::TakeUsage(const std::string& assignment, v1::Context& context) {
  const tuplespace::TuplePtr tuple = space_.Find(schema::kContextUsage, assignment);
  if (!tuple) return false;
  auto usage = schema::Body<v1::ContextUsage>(*tuple);
  const v1::ContextUsage& before = context.usage();
  const auto gain = [](auto after, auto earlier) { return after - std::min(after, earlier); };
  const double seconds = gain(usage.busy_seconds(), before.busy_seconds());
  context.set_launches(context.launches() + gain(usage.launches(), before.launches()));
  context.set_checkpoints(context.checkpoints() + gain(usage.checkpoints(), before.checkpoints()));
  context.set_busy_seconds(context.busy_seconds() + seconds);
  if (!context.for_jobs()) context.set_bytes(usage.bytes());
  matchmaker_.Charge(context.user(), seconds);
  if (usage.kernel().empty()) {
    usage.set_kernel(before.kernel());
    *usage.mutable_workload() = before.workload();
    usage.set_launch_seconds(before.launch_seconds());
  }
  *context.mutable_usage() = std::move(usage);
  return true;
}

std::optional<v1::Failure> ContextTracker::WhyEnded(const std::string& assignment,
                                                    const v1::Context& context,
                                                    const Tracked& tracked) const {
  const v1::Failure left = schema::MakeFailure(v1::Failure::RECALLED, "it has left its device");
  if (!IsOpen(context)) return context.has_failure() ? context.failure() : left;
  if (const tuplespace::TuplePtr tuple = space_.Find(schema::kReport, assignment)) {
    const auto report = schema::Body<v1::Report>(*tuple);
    return report.has_failure() ? report.failure() : left;
  }
  if (!space_.Find(schema::kAssignment, assignment) || tracked.returned == assignment ||
      matchmaker_.pool().Find(context.reservation().device()) == nullptr) {
    return schema::MakeFailure(v1::Failure::WORKER_LOST,
                               "its worker was lost: it died, left or stopped answering");
  }
  const v1::ReserveRequest& request = context.request();
  if (request.epoch() == context.reservation().epoch()) return std::nullopt;
  return request.has_ended() ? request.ended() : left;
}

void ContextTracker::Place(v1::Context& context, absl::Time now,
                           v1::Transaction& transaction) const {
  const v1::ReserveRequest& request = context.request();
  const v1::Context* earlier_run = history_.EarlierRunOf(context);
  ContextPlanner planner(matchmaker_, catalog_, context, now, earlier_run);
  v1::Decision decision = planner.Place();
  if (decision.chosen().empty() && !planner.launch_is_impossible()) {
    return context.set_blocked(decision.reason());
  }
  context.clear_blocked();
  if (const std::string why = WhyLeft(context); !why.empty()) {
    decision.set_fallback(
        absl::StrCat(why, decision.fallback().empty() ? "" : "; ", decision.fallback()));
  }
  v1::Reservation& reservation = *context.mutable_reservation();
  reservation.Clear();
  reservation.set_epoch(request.epoch());
  if (decision.chosen().empty()) {
    *reservation.mutable_ended() = schema::MakeFailure(
        v1::Failure::LAUNCH, absl::StrCat("no device can launch this (", decision.reason(), ")"));
    return;
  }
  if (earlier_run != nullptr) {
    absl::StrAppend(decision.mutable_reason(), "; the program is expected to do as it did in ",
                    earlier_run->id());
  }
  const PoolDevice& device = matchmaker_.pool().devices().at(decision.chosen());
  const v1::Api ported_to = decision.implementation().ported_to();
  reservation.set_revision(request.revision());
  reservation.set_device(decision.chosen());
  reservation.set_ported(ported_to != v1::API_UNSPECIFIED);
  if (request.needs().kernels().empty()) decision.clear_implementation();
  context.set_state(v1::Context::ACTIVE);
  context.set_device(decision.chosen());
  context.set_worker(device.description.worker());
  context.set_hardware(device.spec.hardware);
  context.clear_usage();

  v1::ReservationAssignment assignment;
  assignment.set_user(context.user());
  assignment.set_context(context.id());
  assignment.set_epoch(request.epoch());
  assignment.set_ticket_hash(request.ticket_hash());
  assignment.set_device(decision.chosen());
  assignment.set_api(reservation.ported() ? ported_to : planner.native_api());
  assignment.set_timeout_seconds(request.timeout_seconds() > 0 ? request.timeout_seconds()
                                                               : kDefaultLaunchSeconds);
  catalog_.GrantStore(context.worker(), assignment);
  reservation.set_api(assignment.api());
  schema::AddAssignment(transaction, AssignmentKeyOf(context), assignment, context.worker());

  decision.mutable_attempt()->set_term(space_.term());
  decision.mutable_attempt()->set_number(request.epoch());
  if (context.decisions_size() == kMaxDecisions) context.mutable_decisions()->DeleteSubrange(0, 1);
  *context.add_decisions() = std::move(decision);
}

void ContextTracker::Review(v1::Context& context, Tracked& tracked, bool has_new_usage,
                            absl::Time now) const {
  if (!context.reservation().move_reason().empty()) return;
  ContextPlanner planner(matchmaker_, catalog_, context, now);
  std::string why = planner.WhyIneligible();
  if (why.empty()) context.mutable_reservation()->set_revision(context.request().revision());
  // A context that mostly waits for its program would gain little from a faster device.
  if (why.empty() && has_new_usage && !context.for_jobs() && context.usage().load() > 0.25 &&
      now >= tracked.next_comparison) {
    tracked.next_comparison = now + kCompareEvery;
    why = planner.WhyFasterElsewhere();
  }
  context.mutable_reservation()->set_move_reason(std::move(why));
}

void ContextTracker::SetLoad(const std::string& key, const v1::Context* context, Tracked& tracked) {
  if (PoolDevice* device = matchmaker_.pool().Find(std::exchange(tracked.device, {}))) {
    device->contexts.erase(key);
  }
  if (context == nullptr || !IsReserved(*context)) return;
  PoolDevice* device = matchmaker_.pool().Find(context->reservation().device());
  if (device == nullptr) return;
  tracked.device = context->reservation().device();
  ContextShare& share = device->contexts[key];
  // A context that is leaving must not drive the others away too. Short jobs do not count, since
  // they go wherever the broker places their like.
  if (context->for_jobs() || !context->reservation().move_reason().empty()) return;
  share = {.load = context->has_usage() ? context->usage().load() : 1,
           .launch_seconds = context->usage().launch_seconds()};
}

}  // namespace encke::broker
