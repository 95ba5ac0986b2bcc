#include "broker/placement/device_pool.h"

#include <algorithm>

#include "broker/changes.h"
#include "predictors/record.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

absl::Time RaceTime(const PoolDevice& device) {
  return std::max(device.LateTime(), device.next_race_look);
}

}  // namespace

bool PoolDevice::IsNewTo(const std::string& user, const std::string& kernel) const {
  const auto found = users.find(kernel);
  return found != users.end() && !found->second.contains(user);
}

absl::Time PoolDevice::LateTime() const {
  if (queue.empty()) return absl::InfiniteFuture();
  return head_since + absl::Seconds(queue.front().late_seconds);
}

const std::string& PoolDevice::configuration() const {
  return queue.empty() && !advert.loaded().empty() ? advert.loaded() : last_configuration;
}

void PoolDevice::Configure(const std::string& wanted, absl::Time now) {
  if (configuration() != wanted) configured_since = now;
  last_configuration = wanted;
}

void Pool::Unrank(const PoolDevice& device) {
  device.cohort->Unrank(device);
  recalls_.erase({device.LateTime(), device.advert.id()});
  races_.erase({RaceTime(device), device.advert.id()});
}

void Pool::Rank(PoolDevice& device) {
  double seconds = 0;
  for (const Slot& slot : device.queue) seconds += slot.seconds;
  device.free_at =
      device.queue.empty() ? absl::InfinitePast() : device.head_since + absl::Seconds(seconds);
  device.cohort->Rank(device);
  const std::string& id = device.advert.id();
  if (device.queue.size() > 1) recalls_.try_emplace({device.LateTime(), id}, &device);
  if (!device.queue.empty()) races_.try_emplace({RaceTime(device), id}, &device);
}

void Pool::Enqueue(PoolDevice& device, Slot slot, absl::Time now) {
  Unrank(device);
  const auto place =
      std::ranges::upper_bound(device.queue, slot.assignment_id, {}, &Slot::assignment_id);
  if (place == device.queue.begin()) device.head_since = now;
  device.queue.insert(place, std::move(slot));
  Rank(device);
}

double Pool::Dequeue(PoolDevice& device, const std::string& job, absl::Time now) {
  const auto slot = std::ranges::find(device.queue, job, &Slot::job);
  if (slot == device.queue.end()) return 0;
  Unrank(device);
  double held_seconds = 0;
  if (slot->brief && now < device.LateTime()) {
    // Brief jobs are reported in batches, and may pass one whose inputs are still on their way. So
    // the clock says less of each than its model does.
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

void Pool::PutOffRace(PoolDevice& device, absl::Time until) {
  Unrank(device);
  device.next_race_look = until;
  Rank(device);
}

void Pool::Leave(PoolDevice& device) {
  Unrank(device);
  device.cohort->Remove(device);
  if (device.cohort->size() == 0) {
    cohorts_.erase(Cohort::KeyOf(device.advert, Drained(device.advert)));
  }
}

void Pool::Join(PoolDevice& device) {
  const std::string key = Cohort::KeyOf(device.advert, Drained(device.advert));
  device.cohort = &cohorts_.try_emplace(key, device.advert).first->second;
  device.cohort->Add(device);
  Rank(device);
}

void Pool::ObserveDrain(const tuplespace::Change& change) {
  const std::string& name = change.tuple->key();
  std::vector<PoolDevice*> named;
  for (auto& [id, device] : devices_) {
    if (id == name || device.advert.worker() == name) named.push_back(&device);
  }
  for (PoolDevice* device : named) Leave(*device);
  if (Written(change)) drained_.insert(name);
  if (Gone(change)) drained_.erase(name);
  for (PoolDevice* device : named) Join(*device);
}

bool Pool::Observe(const tuplespace::Change& change) {
  const v1::Tuple& tuple = *change.tuple;
  if (tuple.type() == schema::kDevice) {
    if (!Written(change) && !Gone(change)) return true;
    if (PoolDevice* known = Find(tuple.key())) Leave(*known);
    if (Written(change)) {
      PoolDevice& device = devices_[tuple.key()];
      device.advert = schema::Body<v1::Device>(tuple);
      device.machine = predictors::Machine::Of(device.advert);
      knowledge_.Meet(device.machine);
      Join(device);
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
  if (tuple.type() == schema::kKernel && Gone(change)) tried_.erase(tuple.key());
  return false;
}

void Pool::ObserveModel(const tuplespace::Change& change) {
  if (!Written(change) && !Gone(change)) return;
  auto model = schema::Body<v1::Model>(*change.tuple);
  if (Written(change) && predictors::CheckModel(model).ok()) {
    model_keys_.insert(change.tuple->key());
    knowledge_.Learn(std::move(model));
  } else {
    model_keys_.erase(change.tuple->key());
    knowledge_.Forget(model.kernel(), model.device());
  }
}

PoolDevice* Pool::Find(const std::string& id) {
  const auto found = devices_.find(id);
  return found == devices_.end() ? nullptr : &found->second;
}

bool Pool::Drained(const v1::Device& device) const {
  return drained_.contains(device.id()) || drained_.contains(device.worker());
}

bool Pool::Ready(const PoolDevice& device) const {
  return device.advert.state() == v1::Device::READY && !Drained(device.advert);
}

v1::Device Pool::Describe(const PoolDevice& device) const {
  v1::Device described = device.advert;
  if (described.state() == v1::Device::READY && Drained(described)) {
    described.set_state(v1::Device::DRAINING);
    described.set_state_reason("until `encke resume`");
  }
  return described;
}

Pool::Past Pool::PastOf(std::span<const std::string> kernels) const {
  Past past;
  for (const std::string& kernel : kernels) {
    const predictors::KernelModel* history = knowledge_.Find(kernel);
    if (history == nullptr) continue;
    past.runs += history->runs();
    past.seconds += history->total_seconds();
  }
  return past;
}

const Pool::Try* Pool::LastTry(const std::string& kernel, uint32_t variant,
                               const PoolDevice& device) const {
  const auto devices = tried_.find(kernel);
  if (devices == tried_.end()) return nullptr;
  const auto found = devices->second.last.find(std::pair(device.advert.id(), variant));
  return found == devices->second.last.end() ? nullptr : &found->second;
}

const Pool::Past* Pool::PastAtFirstTry(const std::string& kernel) const {
  const auto tries = tried_.find(kernel);
  return tries == tried_.end() ? nullptr : &tries->second.first;
}

void Pool::MarkTried(const std::string& user, const std::string& kernel, uint32_t variant,
                     Past past, PoolDevice& device) {
  // Sequences of several kernels have no tuple whose end would remove theirs.
  constexpr size_t kMaxTriedKernels = 65536;
  if (tried_.size() > kMaxTriedKernels) tried_.clear();
  if (device.users.size() > kMaxTriedKernels) device.users.clear();
  device.users[kernel].insert(user);
  device.last_kernel = kernel;
  const v1::Model* own = knowledge_.Find(kernel, device.machine);
  Tries& tries = tried_[kernel];
  if (tries.last.empty()) tries.first = past;
  tries.last[{device.advert.id(), variant}] = {past, own == nullptr ? 0 : own->runs()};
  if (std::ranges::count(tries.lately, device.advert.id()) > 0) return;
  if (tries.lately.size() == Cohort::kShortlist) tries.lately.erase(tries.lately.begin());
  tries.lately.push_back(device.advert.id());
}

std::span<const std::string> Pool::LatelyTried(const std::string& kernel) const {
  const auto found = tried_.find(kernel);
  return found == tried_.end() ? std::span<const std::string>() : found->second.lately;
}

}  // namespace encke::broker
