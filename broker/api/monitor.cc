#include "broker/api/monitor.h"

#include <algorithm>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "broker/changes.h"
#include "broker/contexts/context_record.h"
#include "proto/names.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

constexpr size_t kRememberedFailovers = 32;
constexpr int kContextsInOverview = 64;
constexpr size_t kMaxRailUses = 4096;
constexpr size_t kFailoverMessageBytes = 300;

void SetBounds(v1::PoolOverview::Histogram& histogram, std::initializer_list<double> bounds) {
  histogram.mutable_upper_bounds()->Add(bounds.begin(), bounds.end());
  histogram.mutable_counts()->Resize(histogram.upper_bounds_size() + 1, 0);
}

void AddSample(v1::PoolOverview::Histogram& histogram, double value) {
  const auto& bounds = histogram.upper_bounds();
  ++(*histogram.mutable_counts())[std::ranges::lower_bound(bounds, value) - bounds.begin()];
  histogram.set_sum(histogram.sum() + value);
}

std::string IdIn(const std::string& job_key) { return job_key.substr(job_key.find('/') + 1); }

void LogAbout(const std::string& job_key, const std::string& device, const std::string& message) {
  LogLine(message, {.job = IdIn(job_key), .user = schema::UserOf(job_key), .device = device});
}

std::string FirstLine(const std::string& text) { return text.substr(0, text.find('\n')); }

// The broker ended such an attempt, so the device is not to blame.
bool WasRecalledOrCancelled(const v1::Failure& failure) {
  return failure.kind() == v1::Failure::RECALLED || failure.kind() == v1::Failure::CANCELLED;
}

bool MaySee(const rpc::Identity& caller, const std::string& user) {
  return caller.is_admin() || caller.user == user;
}

}  // namespace

Monitor::Monitor(Core& core) : core_(core) {
  SetBounds(*totals_.mutable_job_seconds(),
            {0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3600});
  SetBounds(*totals_.mutable_run_over_predicted(), {0.1, 0.25, 0.5, 0.8, 1, 1.25, 2, 4, 10});
  core_.Subscribe([this](const tuplespace::Change& change) { Observe(change); });
  core_.Replay(schema::kContext, [this](const auto& change) { ObserveContext(change); });
}

void Monitor::Observe(const tuplespace::Change& change) {
  const v1::Tuple& tuple = *change.tuple;
  const absl::string_view type = tuple.type();
  const bool replaces = std::exchange(replacing_, change.replaced);
  if (Gone(change)) {
    if (type == schema::kDevice) by_device_.erase(tuple.key());
    if (type != schema::kWorker) return;
    Log("worker ", tuple.key(), " left");
    std::erase_if(rails_, [&](const auto& entry) {
      return entry.second.to() == tuple.key() || entry.second.from() == tuple.key();
    });
  }
  if (!Written(change)) return;
  if (type == schema::kResult) {
    NoteResult(tuple, SharedBody<v1::Job>(change.tuple));
  } else if (type == schema::kDecision && (replaces || LogsEveryJob())) {
    NoteAttempt(tuple.key().substr(0, tuple.key().rfind('#')),
                SharedBody<v1::Decision>(change.tuple));
  } else if (type == schema::kRequest && !replaces && LogsEveryJob()) {
    LogAbout(tuple.key(), "", "submitted " + schema::Body<v1::Request>(tuple).kernel_name());
  } else if (type == schema::kMove) {
    const auto move = schema::Body<v1::Move>(tuple);
    if (move.done() && !move.worker().empty()) NoteTraffic("", move.worker(), move.traffic(), "");
  } else if (type == schema::kWorker) {
    Log("worker ", tuple.key(),
        schema::Body<v1::Worker>(tuple).leaving() ? " is leaving" : " joined");
  }
}

void Monitor::NoteAttempt(const std::string& job_key, const v1::Decision& decision) {
  const std::string& device = decision.chosen();
  if (device.empty()) return;
  const uint32_t number = decision.attempt().number();
  if (!decision.has_actual()) {
    return LogAbout(job_key, device, absl::StrCat("attempt ", number, ": ", decision.reason()));
  }
  const bool failed = decision.has_failure() && !WasRecalledOrCancelled(decision.failure());
  if (decision.has_failure() && (failed || LogsEveryJob())) {
    LogAbout(job_key, device,
             absl::StrCat("attempt ", number, " ended: ", FirstLine(decision.failure().message())));
  }
  if (failed) {
    totals_.set_job_failovers(totals_.job_failovers() + 1);
    NoteFailover(device, decision.failure(), job_key);
  }
  const v1::Times& took = decision.actual();
  if (!decision.has_failure() && decision.candidates(0).run().seconds() > 0) {
    AddSample(*totals_.mutable_run_over_predicted(),
              took.run() / decision.candidates(0).run().seconds());
  }
  for (const v1::Arrival& arrival : decision.arrivals()) {
    NoteTraffic(arrival.from(), device.substr(0, device.find('/')), arrival.traffic(), job_key);
  }
  if (!core_.scheduler().pool().devices().contains(device)) return;
  DeviceStats& stats = by_device_[device];
  ++stats.attempts;
  stats.failed_attempts += failed ? 1 : 0;
  stats.busy_seconds += took.transfer() + took.build() + took.run();
}

void Monitor::NoteResult(const v1::Tuple& result, const v1::Job& job) {
  const double seconds =
      static_cast<double>(job.finished_unix_us() - job.submitted_unix_us()) / 1e6;
  AddSample(*totals_.mutable_job_seconds(), std::max(seconds, 0.0));
  if (!job.reservation().empty() && core_.scheduler().pool().devices().contains(job.device())) {
    ++by_device_[job.device()].attempts;
  }
  if (job.state() == v1::Job::SUCCEEDED) totals_.set_succeeded_jobs(totals_.succeeded_jobs() + 1);
  if (job.state() == v1::Job::CANCELLED) totals_.set_cancelled_jobs(totals_.cancelled_jobs() + 1);
  if (job.state() == v1::Job::FAILED) {
    totals_.set_failed_jobs(totals_.failed_jobs() + 1);
    LogAbout(result.key(), job.device(), "failed: " + FirstLine(job.failure().message()));
  } else if (LogsEveryJob()) {
    LogAbout(result.key(), job.device(),
             absl::StrCat(schema::Name(job.state()), " after ", FormatSeconds(seconds)));
  }
}

void Monitor::ObserveContext(const tuplespace::Change& change) {
  v1::Context context;
  if (!Written(change) || !change.tuple->body().UnpackTo(&context)) return;
  const std::string& key = change.tuple->key();
  // A context that was stored, or is opened again, has counts from before.
  if (const auto known = contexts_.find(key); known != contexts_.end()) {
    NoteContext(key, known->second, context);
  }
  if (IsOpen(context) || IsReserved(context)) {
    contexts_[key] = Describe(std::move(context));
  } else {
    contexts_.erase(key);
  }
}

void Monitor::NoteContext(const std::string& key, const v1::Context& before,
                          const v1::Context& now) {
  if (core_.scheduler().pool().devices().contains(before.device())) {
    by_device_[before.device()].busy_seconds += now.busy_seconds() - before.busy_seconds();
  }
  if (now.for_jobs()) return;
  totals_.set_context_launches(totals_.context_launches() + now.launches() - before.launches());
  totals_.set_context_checkpoints(totals_.context_checkpoints() + now.checkpoints() -
                                  before.checkpoints());
  if (now.moves() > before.moves()) {
    totals_.set_context_moves(totals_.context_moves() + 1);
    LogAbout(key, before.device(), "the context moves: " + now.reservation().move_reason());
  }
  if (now.recoveries() > before.recoveries()) {
    totals_.set_context_recoveries(totals_.context_recoveries() + 1);
    const v1::Failure& cause = now.request().ended();
    LogAbout(key, before.device(), "the context recovers: " + FirstLine(cause.message()));
    NoteFailover(before.device(), cause, key);
  }
  if (now.state() == v1::Context::FAILED && IsOpen(before)) {
    LogAbout(key, now.device(), "the context failed: " + FirstLine(now.failure().message()));
  }
}

void Monitor::NoteTraffic(const std::string& from, const std::string& to,
                          const v1::Traffic& traffic, const std::string& job_key) {
  const int64_t now_unix_us = absl::ToUnixMicros(Now());
  for (const v1::Traffic::Rail& rail : traffic.rails()) {
    const RailKey key(to, from, rail.transport(), rail.address());
    if (rails_.size() == kMaxRailUses && !rails_.contains(key)) continue;
    v1::PoolOverview::RailUse& use = rails_[key];
    const uint64_t bytes = use.rail().bytes() + rail.bytes();
    use.set_from(from);
    use.set_to(to);
    (*use.mutable_rail() = rail).set_bytes(bytes);
    use.set_failovers(use.failovers() + traffic.failovers());
    use.set_last_used_unix_us(now_unix_us);
    if (traffic.failovers() > 0) use.set_last_failover_unix_us(now_unix_us);
  }
  if (traffic.failovers() == 0) return;
  totals_.set_rail_failovers(totals_.rail_failovers() + traffic.failovers());
  v1::Failure failure;
  failure.set_kind(v1::Failure::TRANSFER);
  failure.set_message(absl::StrCat("a transfer changed rails, and paused for ",
                                   FormatSeconds(traffic.longest_pause_seconds())));
  NoteFailover(to, failure, job_key);
}

void Monitor::NoteFailover(const std::string& place, const v1::Failure& failure,
                           const std::string& job_key) {
  v1::PoolOverview::Failover& failover = failovers_.emplace_front();
  failover.set_unix_us(absl::ToUnixMicros(Now()));
  failover.set_place(place);
  failover.set_kind(failure.kind());
  failover.set_message(ValidUtf8(FirstLine(failure.message()).substr(0, kFailoverMessageBytes)));
  if (!job_key.empty()) {
    failover.set_user(schema::UserOf(job_key));
    failover.set_job(IdIn(job_key));
  }
  if (failovers_.size() > kRememberedFailovers) failovers_.pop_back();
}

v1::PoolOverview::DeviceLoad Monitor::LoadOf(const PoolDevice& device, const rpc::Identity& caller,
                                             absl::Time now) const {
  v1::PoolOverview::DeviceLoad load;
  *load.mutable_device() = core_.scheduler().pool().Describe(device);
  for (v1::Runtime& runtime : *load.mutable_device()->mutable_runtimes()) {
    runtime.clear_capabilities();
  }
  if (const auto stats = by_device_.find(device.description.id()); stats != by_device_.end()) {
    load.set_attempts(stats->second.attempts);
    load.set_failed_attempts(stats->second.failed_attempts);
    load.set_busy_seconds(stats->second.busy_seconds);
  }
  load.set_contexts(device.contexts.size());
  load.set_jobs(device.queue.size());
  if (device.queue.empty()) return load;
  load.set_running_seconds(absl::ToDoubleSeconds(now - device.head_since));
  const std::string& key = device.queue.front().job;
  if (!MaySee(caller, schema::UserOf(key))) return load;
  load.set_user(schema::UserOf(key));
  load.set_job(IdIn(key));
  load.set_kernel_name(core_.scheduler().explainer().Describe(key).kernel_name());
  return load;
}

v1::PoolOverview Monitor::OverviewFor(const rpc::Identity& caller, absl::Time now) {
  const Scheduler& scheduler = core_.Settle(now);
  v1::PoolOverview overview = totals_;
  overview.set_now_unix_us(absl::ToUnixMicros(now));
  overview.set_term(core_.space().term());
  overview.set_space_bytes(core_.space().bytes());
  overview.set_capacity_bytes(core_.space().capacity_bytes());
  // A set, since a job with a speculative attempt is on two devices.
  absl::flat_hash_set<absl::string_view> assigned;
  for (const auto& [id, device] : scheduler.pool().devices()) {
    *overview.add_devices() = LoadOf(device, caller, now);
    for (const Slot& slot : device.queue) assigned.insert(slot.job);
  }
  overview.set_assigned_jobs(assigned.size());
  overview.set_waiting_jobs(scheduler.tracker().table().jobs().size() - assigned.size());
  for (const auto& [name, worker] : scheduler.catalog().workers()) {
    v1::PoolOverview::WorkerRails& rails = *overview.add_workers();
    rails.set_worker(name);
    *rails.mutable_tcp_addresses() = worker.endpoint().addresses();
    *rails.mutable_rdma_addresses() = worker.endpoint().rdma_addresses();
  }
  overview.set_open_contexts(contexts_.size());
  for (const auto& [key, context] : contexts_) {
    if (overview.contexts_size() == kContextsInOverview) break;
    if (MaySee(caller, context.user())) *overview.add_contexts() = context;
  }
  for (const auto& [key, use] : rails_) *overview.add_rails() = use;
  for (const v1::PoolOverview::Failover& failover : failovers_) {
    v1::PoolOverview::Failover& shown = *overview.add_failovers() = failover;
    if (failover.job().empty() || MaySee(caller, failover.user())) continue;
    shown.clear_user();
    shown.clear_job();
    shown.clear_message();
  }
  return overview;
}

}  // namespace encke::broker
