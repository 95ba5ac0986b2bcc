#include "broker/placement/device_loads.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace encke::broker {
namespace {

// The work to queue behind a device's current job: several round trips, so that it never idles.
constexpr double kQueuedSeconds = 10e-3;
constexpr size_t kMaxQueuedJobs = 64;

DeviceLoad LoadAt(const PoolDevice& device, absl::Time now) {
  DeviceLoad load{
      .device = &device, .kernel = &device.last_kernel, .configuration = &device.configuration()};
  if (device.queue.empty()) return load;
  for (const Slot& slot : device.queue) {
    if (load.jobs++ > 0) load.queued_seconds += slot.seconds;
    load.all_brief = load.all_brief && slot.brief;
  }
  // A job that is past its prediction is expected to overrun by as much again.
  const double elapsed = absl::ToDoubleSeconds(now - device.head_since);
  load.busy_seconds = load.queued_seconds + std::abs(device.queue.front().seconds - elapsed);
  load.all_brief = load.all_brief && elapsed < kBriefSeconds && now < device.StragglerTime();
  return load;
}

}  // namespace

bool DeviceLoad::HasRoom() const {
  return !reserved && all_brief && jobs < kMaxQueuedJobs && queued_seconds < kQueuedSeconds;
}

void DeviceLoad::Reserve(double more_seconds, double least_seconds) {
  busy_seconds = std::max(busy_seconds + more_seconds, least_seconds);
  reserved = true;
}

DeviceLoad& DeviceLoads::Track(const PoolDevice& device) {
  if (const auto known = loads_.find(&device); known != loads_.end()) return known->second;
  DeviceLoad& load = loads_.emplace(&device, LoadAt(device, now_)).first->second;
  if (!device.device_class->large()) return load;
  ClassLoads& loads = LoadsOf(*device.device_class);
  loads.tracked.push_back(&load);
  if (loads.reserved) load.Reserve(loads.more_seconds, loads.least_seconds);
  return load;
}

DeviceLoad& DeviceLoads::ForUpdate(const PoolDevice& device) {
  // With more load the device may drop out of the shortlist, so track another to take its place.
  if (device.device_class->large()) ++LoadsOf(*device.device_class).wanted;
  return Track(device);
}

DeviceLoads::ClassLoads& DeviceLoads::LoadsOf(const DeviceClass& device_class) {
  if (const auto it = classes_.find(&device_class); it != classes_.end()) return it->second;
  return classes_.emplace(&device_class, ClassLoads{.unseen = {device_class, now_}}).first->second;
}

std::vector<DeviceLoad*>& DeviceLoads::Refill(const DeviceClass& device_class) {
  ClassLoads& loads = LoadsOf(device_class);
  for (; loads.wanted > 0; --loads.wanted) {
    if (const PoolDevice* device = loads.unseen.Next()) Track(*device);
  }
  return loads.tracked;
}

std::span<DeviceLoad* const> DeviceLoads::SoonestFree(const DeviceClass& device_class,
                                                      size_t count) {
  std::vector<DeviceLoad*>& tracked = Refill(device_class);
  const auto rank = [](const DeviceLoad* load) {
    return std::tie(load->busy_seconds, load->device->description.id());
  };
  std::ranges::partial_sort(tracked, tracked.begin() + static_cast<ptrdiff_t>(count), {}, rank);
  return std::span(tracked).first(count);
}

bool DeviceLoads::AnyHasRoom(const DeviceClass& device_class) {
  return std::ranges::any_of(Refill(device_class), &DeviceLoad::HasRoom);
}

void DeviceLoads::ReserveAll(const DeviceClass& device_class, double more_seconds,
                             double least_seconds) {
  ClassLoads& loads = LoadsOf(device_class);
  loads.reserved = true;
  loads.more_seconds += more_seconds;
  loads.least_seconds = std::max(loads.least_seconds + more_seconds, least_seconds);
  for (DeviceLoad* load : loads.tracked) load->Reserve(more_seconds, least_seconds);
}

}  // namespace encke::broker
