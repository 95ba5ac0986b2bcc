#include "broker/placement/device_pool.h"

#include "broker/changes.h"
#include "predictors/record.h"
#include "proto/commands.h"
#include "proto/schema.h"

namespace encke::broker {

bool PoolDevice::IsNewTo(const std::string& user, const std::string& kernel) const {
  const auto found = users.find(kernel);
  return found != users.end() && !found->second.contains(user);
}

double PoolDevice::ContextLoad(const std::string& except) const {
  double load = 0;
  for (const auto& [key, share] : contexts) load += key == except ? 0 : share.load;
  return load;
}

double PoolDevice::WaitForContexts() const {
  double seconds = 0;
  for (const auto& [key, share] : contexts) {
    seconds = std::max(seconds, share.load * std::max(share.launch_seconds, schema::kTurnSeconds));
  }
  return seconds;
}

absl::Time PoolDevice::StragglerTime() const {
  if (queue.empty()) return absl::InfiniteFuture();
  return head_since + absl::Seconds(queue.front().straggler_seconds);
}

const std::string& PoolDevice::configuration() const {
  return queue.empty() && !description.loaded().empty() ? description.loaded() : last_configuration;
}

void PoolDevice::Configure(const std::string& wanted, absl::Time now) {
  if (configuration() != wanted) configured_since = now;
  last_configuration = wanted;
}

void DevicePool::Unrank(const PoolDevice& device) {
  device.device_class->ranking().erase({device.free_at, device.description.id()});
  recalls_.erase({device.StragglerTime(), device.description.id()});
  speculation_checks_.erase({device.SpeculationTime(), device.description.id()});
}

void DevicePool::Rank(PoolDevice& device) {
  double seconds = 0;
  for (const Slot& slot : device.queue) seconds += slot.seconds;
  device.free_at =
      device.queue.empty() ? absl::InfinitePast() : device.head_since + absl::Seconds(seconds);
  const std::string& id = device.description.id();
  device.device_class->ranking().try_emplace({device.free_at, id}, &device);
  if (device.queue.size() > 1) recalls_.try_emplace({device.StragglerTime(), id}, &device);
  if (!device.queue.empty())
    speculation_checks_.try_emplace({device.SpeculationTime(), id}, &device);
}

void DevicePool::Enqueue(PoolDevice& device, Slot slot, absl::Time now) {
  Unrank(device);
  const auto place =
      std::ranges::upper_bound(device.queue, slot.assignment_id, {}, &Slot::assignment_id);
  if (place == device.queue.begin()) device.head_since = now;
  device.queue.insert(place, std::move(slot));
  Rank(device);
}

double DevicePool::Dequeue(PoolDevice& device, const std::string& job, absl::Time now) {
  const auto slot = std::ranges::find(device.queue, job, &Slot::job);
  if (slot == device.queue.end()) return 0;
  Unrank(device);
  double held_seconds = 0;
  if (slot->brief && now < device.StragglerTime()) {
    // Brief jobs are reported in batches, and may overtake a job whose inputs are still moving. So
    // their predicted time is more accurate than the broker's clock.
    held_seconds = slot->seconds;
  } else if (slot == device.queue.begin()) {
    held_seconds = absl::ToDoubleSeconds(now - device.head_since);
  }
  if (slot == device.queue.begin()) device.head_since = now;
  const double excess_seconds = held_seconds - slot->seconds;
  device.queue.erase(slot);
  Rank(device);
  return excess_seconds;
}

void DevicePool::DeferSpeculation(PoolDevice& device, absl::Time until) {
  Unrank(device);
  device.next_speculation_check = until;
  Rank(device);
}

void DevicePool::RemoveFromClass(PoolDevice& device) {
  Unrank(device);
  device.device_class->Remove(device.description.id());
  if (device.device_class->size() == 0) {
    device_classes_.erase(DeviceClass::KeyOf(device.description, Drained(device.description)));
  }
}

void DevicePool::AddToClass(PoolDevice& device) {
  const std::string key = DeviceClass::KeyOf(device.description, Drained(device.description));
  device.device_class = &device_classes_.try_emplace(key, device.description).first->second;
  device.device_class->Add(device);
  Rank(device);
}

void DevicePool::ObserveDrain(const tuplespace::Change& change) {
  const std::string& name = change.tuple->key();
  std::vector<PoolDevice*> named;
  for (auto& [id, device] : devices_) {
    if (id == name || device.description.worker() == name) named.push_back(&device);
  }
  for (PoolDevice* device : named) RemoveFromClass(*device);
  if (Written(change)) drained_.insert(name);
  if (Gone(change)) drained_.erase(name);
  for (PoolDevice* device : named) AddToClass(*device);
}

bool DevicePool::Observe(const tuplespace::Change& change) {
  const v1::Tuple& tuple = *change.tuple;
  if (tuple.type() == schema::kDevice) {
    if (!Written(change) && !Gone(change)) return true;
    if (PoolDevice* known = Find(tuple.key())) RemoveFromClass(*known);
    if (Written(change)) {
      PoolDevice& device = devices_[tuple.key()];
      device.description = schema::Body<v1::Device>(tuple);
      device.spec = predictors::DeviceSpec::Of(device.description);
      models_.AddDevice(device.spec);
      AddToClass(device);
    } else {
      devices_.erase(tuple.key());
    }
    return true;
  }
  if (tuple.type() == schema::kDrain) {
    ObserveDrain(change);
    return true;
  }
  if (tuple.type() == schema::kModel) ObserveModel(change);
  if (tuple.type() == schema::kTuningModel) tunings_.Observe(change);
  if (tuple.type() == schema::kKernel && Gone(change)) history_.erase(tuple.key());
  return false;
}

void DevicePool::ObserveModel(const tuplespace::Change& change) {
  if (!Written(change) && !Gone(change)) return;
  auto model = schema::Body<v1::Model>(*change.tuple);
  if (Written(change) && predictors::CheckModel(model).ok()) {
    model_keys_.insert(change.tuple->key());
    models_.Learn(std::move(model));
  } else {
    model_keys_.erase(change.tuple->key());
    models_.Forget(model.kernel(), model.device());
  }
}

PoolDevice* DevicePool::Find(const std::string& id) {
  const auto found = devices_.find(id);
  return found == devices_.end() ? nullptr : &found->second;
}

bool DevicePool::Drained(const v1::Device& device) const {
  return drained_.contains(device.id()) || drained_.contains(device.worker());
}

bool DevicePool::Ready(const PoolDevice& device) const {
  return device.description.state() == v1::Device::READY && !Drained(device.description);
}

v1::Device DevicePool::Describe(const PoolDevice& device) const {
  v1::Device described = device.description;
  if (described.state() == v1::Device::READY && Drained(described)) {
    described.set_state(v1::Device::DRAINING);
    described.set_state_reason("until `encke resume`");
  }
  return described;
}

RunTotals DevicePool::TotalsOf(std::span<const std::string> kernels) const {
  RunTotals totals;
  const auto add = [&](const std::string& kernel) {
    const predictors::KernelModel* model = models_.Find(kernel);
    if (model == nullptr) return;
    totals.runs += model->runs();
    totals.seconds += model->total_seconds();
  };
  for (const std::string& kernel : kernels) {
    add(kernel);
    std::ranges::for_each(tunings_.TunedKernelsOf(kernel), add);
  }
  return totals;
}

const KernelHistory& DevicePool::HistoryOf(const std::string& kernel) const {
  static const KernelHistory none;
  const auto found = history_.find(kernel);
  return found == history_.end() ? none : found->second;
}

void DevicePool::NoteAssigned(const std::string& user, const std::string& kernel, uint32_t variant,
                              RunTotals totals, PoolDevice& device) {
  // A sequence of several kernels has no `kernel` tuple whose removal would erase its entry.
  constexpr size_t kMaxRememberedKernels = 65536;
  if (history_.size() > kMaxRememberedKernels) history_.clear();
  if (device.users.size() > kMaxRememberedKernels) device.users.clear();
  device.users[kernel].insert(user);
  device.last_kernel = kernel;
  const v1::Model* own = models_.Find(kernel, device.spec);
  KernelHistory& history = history_[kernel];
  if (history.last.empty()) history.first = totals;
  history.last[{device.description.id(), variant}] = {totals, own == nullptr ? 0 : own->runs()};
  std::vector<std::string>& recent = history.recent_devices;
  if (std::ranges::count(recent, device.description.id()) > 0) return;
  if (recent.size() == DeviceClass::kShortlist) recent.erase(recent.begin());
  recent.push_back(device.description.id());
}

}  // namespace encke::broker
