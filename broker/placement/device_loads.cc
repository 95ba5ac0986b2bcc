#include "broker/placement/device_loads.h"

#include <algorithm>
#include <cmath>

namespace encke::broker {
namespace {

// Work queued behind a device's current job: several round trips, so that it never runs dry.
constexpr double kQueuedSeconds = 10e-3;
constexpr size_t kMaxQueuedJobs = 64;

Load LoadAt(const PoolDevice& device, absl::Time now) {
  Load load{
      .device = &device, .kernel = &device.last_kernel, .configuration = &device.configuration()};
  if (device.queue.empty()) return load;
  for (const Slot& slot : device.queue) {
    if (load.jobs++ > 0) load.queued_seconds += slot.seconds;
    load.all_brief = load.all_brief && slot.brief;
  }
  // A job that is past its prediction is expected to overrun by as much again.
  const double elapsed = absl::ToDoubleSeconds(now - device.head_since);
  load.busy_seconds = load.queued_seconds + std::abs(device.queue.front().seconds - elapsed);
  load.all_brief = load.all_brief && elapsed < kBriefSeconds && now < device.LateTime();
  return load;
}

void Prolong(Load& load, double more_seconds, double least_seconds) {
  load.busy_seconds = std::max(load.busy_seconds + more_seconds, least_seconds);
  load.reserved = true;
}

}  // namespace

bool Load::HasRoom() const {
  return !reserved && all_brief && jobs < kMaxQueuedJobs && queued_seconds < kQueuedSeconds;
}

Load& Loads::Open(const PoolDevice& device) {
  if (const auto known = loads_.find(&device); known != loads_.end()) return known->second;
  Load& load = loads_.emplace(&device, LoadAt(device, now_)).first->second;
  if (!device.cohort->large()) return load;
  Front& front = FrontOf(*device.cohort);
  front.opened.push_back(&load);
  if (front.reserved) Prolong(load, front.more_seconds, front.least_seconds);
  return load;
}

Load& Loads::Burden(const PoolDevice& device) {
  // It may drop out of the shortlist, so another must be ready to take its place.
  if (device.cohort->large()) ++FrontOf(*device.cohort).wanted;
  return Open(device);
}

Loads::Front& Loads::FrontOf(const Cohort& cohort) {
  if (const auto known = fronts_.find(&cohort); known != fronts_.end()) return known->second;
  return fronts_.emplace(&cohort, Front{.unseen = {cohort, now_}}).first->second;
}

std::vector<Load*>& Loads::Advance(const Cohort& cohort) {
  Front& front = FrontOf(cohort);
  for (; front.wanted > 0; --front.wanted) {
    if (const PoolDevice* device = front.unseen.Next()) Open(*device);
  }
  return front.opened;
}

std::span<Load* const> Loads::Soonest(const Cohort& cohort, size_t count) {
  std::vector<Load*>& opened = Advance(cohort);
  std::ranges::partial_sort(
      opened, opened.begin() + static_cast<ptrdiff_t>(count), {}, [](const Load* load) {
        return std::pair<double, const std::string&>(load->busy_seconds, load->device->advert.id());
      });
  return std::span(opened).first(count);
}

bool Loads::AnyHasRoom(const Cohort& cohort) {
  return std::ranges::any_of(Advance(cohort), &Load::HasRoom);
}

void Loads::ReserveAll(const Cohort& cohort, double more_seconds, double least_seconds) {
  Front& front = FrontOf(cohort);
  front.reserved = true;
  front.more_seconds += more_seconds;
  front.least_seconds = std::max(front.least_seconds + more_seconds, least_seconds);
  for (Load* load : front.opened) Prolong(*load, more_seconds, least_seconds);
}

}  // namespace encke::broker
