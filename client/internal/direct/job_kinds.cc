#include "client/internal/direct/job_kinds.h"

#include <algorithm>

namespace encke::client {
namespace {

// Longer jobs gain little, and would be out of the broker's sight for long.
constexpr double kMaxShortSeconds = 0.02;
constexpr absl::Duration kBrokerEvery = absl::Milliseconds(250);
constexpr uint64_t kLeastDirectInARow = 32;
constexpr int kMaxMisses = 16;
constexpr size_t kMaxKinds = 4096;

}  // namespace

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
  placement.job.set_placed_as(job.id());
  placement.job.set_kernel(job.kernel());
  placement.job.set_kernel_name(job.kernel_name());
  placement.job.set_worker(job.worker());
  placement.job.set_device(job.device());
  placement.job.set_state(v1::Job::SUCCEEDED);
  placement.job.set_attempts(1);
  if (job.has_implementation()) *placement.job.mutable_implementation() = job.implementation();
  return &placement.route;
}

}  // namespace encke::client
