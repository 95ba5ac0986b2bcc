#include "broker/pool.h"

#include <algorithm>

#include "broker/changes.h"
#include "predictors/record.h"
#include "proto/schema.h"

namespace encke::broker {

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

void PoolDevice::Enqueue(Slot slot, absl::Time now) {
  const auto place = std::ranges::upper_bound(queue, slot.assignment_id, {}, &Slot::assignment_id);
  if (place == queue.begin()) head_since = now;
  queue.insert(place, std::move(slot));
}

double PoolDevice::Dequeue(const std::string& job, absl::Time now) {
  const auto slot = std::ranges::find(queue, job, &Slot::job);
  if (slot == queue.end()) return 0;
  double held_seconds = 0;
  if (slot == queue.begin()) {
    // Brief jobs are reported in batches, so the clock says less of each than its model does.
    held_seconds =
        slot->brief && now < LateTime() ? slot->seconds : absl::ToDoubleSeconds(now - head_since);
    head_since = now;
  }
  const double excess_seconds = held_seconds - slot->seconds;
  queue.erase(slot);
  return excess_seconds;
}

bool Pool::Observe(const tuplespace::Change& change) {
  const v1::Tuple& tuple = *change.tuple;
  if (tuple.type() == schema::kDevice) {
    if (Written(change)) {
      PoolDevice& device = devices_[tuple.key()];
      device.advert = schema::Body<v1::Device>(tuple);
      device.machine = predictors::Machine::Of(device.advert);
      knowledge_.Meet(device.machine);
    } else if (Gone(change)) {
      devices_.erase(tuple.key());
    }
    return true;
  }
  if (tuple.type() == schema::kDrain) {
    if (Written(change)) drained_.insert(tuple.key());
    if (Gone(change)) drained_.erase(tuple.key());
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
  const auto found = devices->second.find(std::pair(device.advert.id(), variant));
  return found == devices->second.end() ? nullptr : &found->second;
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
  tried_[kernel][{device.advert.id(), variant}] = {past, own == nullptr ? 0 : own->runs()};
}

}  // namespace encke::broker
