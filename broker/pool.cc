#include "broker/pool.h"

#include <algorithm>

#include "broker/changes.h"
#include "predictors/nominal.h"
#include "proto/schema.h"

namespace encke::broker {

void PoolDevice::Enqueue(Slot slot, absl::Time now) {
  const auto place = std::ranges::upper_bound(queue, slot.assignment_id, {}, &Slot::assignment_id);
  if (place == queue.begin()) head_since = now;
  queue.insert(place, std::move(slot));
}

void PoolDevice::Dequeue(const std::string& job, absl::Time now) {
  const auto slot = std::ranges::find(queue, job, &Slot::job);
  if (slot == queue.end()) return;
  if (slot == queue.begin()) head_since = now;
  queue.erase(slot);
}

bool Pool::Observe(const tuplespace::Change& change) {
  const v1::Tuple& tuple = *change.tuple;
  if (tuple.type() == schema::kDevice) {
    if (Written(change)) {
      PoolDevice& device = devices_[tuple.key()];
      device.advert = schema::Body<v1::Device>(tuple);
      device.hardware = predictors::Hardware(device.advert);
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
  const auto model = schema::Body<v1::Model>(*change.tuple);
  Models& models = models_[model.kernel()];
  if (Written(change)) {
    models[model.device()] = model;
    return;
  }
  models.erase(model.device());
  if (models.empty()) models_.erase(model.kernel());
  if (const auto tried = tried_.find(model.kernel()); tried != tried_.end()) {
    tried->second.erase(model.device());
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

const Pool::Models& Pool::ModelsOf(const std::string& kernel) const {
  static const Models none;
  const auto found = models_.find(kernel);
  return found == models_.end() ? none : found->second;
}

bool Pool::Tried(const std::string& kernel, const std::string& device) const {
  const auto found = tried_.find(kernel);
  return found != tried_.end() && found->second.contains(device);
}

void Pool::MarkTried(const std::string& kernel, const std::string& device) {
  tried_[kernel].insert(device);
}

}  // namespace encke::broker
