#include "client/internal/direct/job_kinds.h"

#include <algorithm>
#include <bit>

#include "proto/launch_times.h"

namespace encke::client {
namespace {

// Longer jobs gain little, and would be out of the broker's sight for long.
constexpr double kMaxShortSeconds = 0.02;
constexpr absl::Duration kBrokerEvery = absl::Milliseconds(250);
constexpr uint64_t kLeastDirectInARow = 32;
constexpr int kMaxMisses = 16;
constexpr size_t kMaxKinds = 4096;

}  // namespace

uint64_t KindOf(const v1::Command::Launch& launch, const v1::Submission& submission) {
  uint64_t kind = schema::LaunchTimes::KeyOf(launch);
  const auto add = [&](const auto& value) {
    kind = absl::Hash<std::tuple<uint64_t, decltype(value)>>()({kind, value});
  };
  const v1::Call& call = launch.call();
  add(call.launch().SerializeAsString());
  for (const v1::Binding& binding : call.bindings()) {
    add(binding.buffer().size_bytes() + binding.local_bytes());
  }
  // If the source does not tell how the work depends on the arguments, any of them may matter.
  if (call.workload().guessed()) {
    for (const int64_t scalar : call.workload().scalars()) {
      add(std::bit_width(static_cast<uint64_t>(scalar)));
    }
  }
  for (const auto* selectors : {&submission.require(), &submission.prefer()}) {
    add(selectors->size());
    std::ranges::for_each(*selectors, add);
  }
  add(submission.no_port());
  add(submission.timeout_seconds());
  add(submission.device_timeout_seconds());
  return kind;
}

v1::Job RecordPlacedAs(const v1::Job& job) {
  v1::Job record;
  record.set_placed_as(job.id());
  record.set_kernel(job.kernel());
  record.set_kernel_name(job.kernel_name());
  record.set_worker(job.worker());
  record.set_device(job.device());
  record.set_state(v1::Job::SUCCEEDED);
  record.set_attempts(1);
  if (job.has_implementation()) *record.mutable_implementation() = job.implementation();
  return record;
}

bool JobKind::IsDueForBroker(absl::Time now) {
  if (++direct_since <= kLeastDirectInARow || now < last_brokered + kBrokerEvery) return false;
  direct_since = 0;
  last_brokered = now;
  return true;
}

JobKind* JobKinds::Find(uint64_t kind) {
  const auto found = kinds_.find(kind);
  return found == kinds_.end() ? nullptr : &found->second;
}

const Route* JobKinds::Learn(uint64_t kind, const v1::Job& job, v1::Api api, absl::Time now) {
  if (kinds_.size() == kMaxKinds) kinds_.clear();
  JobKind& known = kinds_[kind];
  known.last_brokered = now;
  known.prints |= !job.printed().empty();
  const v1::Api ported_to = job.implementation().ported_to();
  const Route route(job.device(), ported_to == v1::API_UNSPECIFIED ? api : ported_to);
  std::erase_if(known.placements, [&](JobKind::Placement& placement) {
    return placement.route == route || ++placement.misses > kMaxMisses;
  });
  if (job.state() != v1::Job::SUCCEEDED || job.attempts() != 1 || known.prints ||
      job.times().run() > kMaxShortSeconds) {
    return nullptr;
  }
  JobKind::Placement& placement = known.placements.emplace_back();
  placement.route = route;
  placement.seconds = job.times().run();
  placement.job = RecordPlacedAs(job);
  return &placement.route;
}

}  // namespace encke::client
