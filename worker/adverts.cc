#include "worker/adverts.h"

#include "predictors/machine.h"
#include "proto/names.h"
#include "proto/schema.h"

namespace encke::worker {

void Adverts::Announce(uint64_t lease) {
  const std::lock_guard lock(mutex_);
  lease_ = lease;
  // Models first, or jobs would be placed on the devices without them.
  experience_.Announce();
  for (const auto& [id, offer] : offers_) WriteDevice(offer);
}

void Adverts::Pause() {
  const std::lock_guard lock(mutex_);
  lease_ = 0;
  experience_.Pause();
}

void Adverts::SetDevice(const v1::Device& device) {
  const std::lock_guard lock(mutex_);
  Offer& offer = offers_[device.id()];
  offer.device = device;
  offer.withdrawn = false;
  WriteDevice(offer);
}

void Adverts::SetCalibration(const v1::Device& device,
                             const std::optional<v1::Calibration>& calibration) {
  const std::lock_guard lock(mutex_);
  Offer& offer = offers_.at(device.id());
  offer.calibrated = predictors::Hardware(device);
  offer.calibration = calibration;
  WriteDevice(offer);
}

void Adverts::Withdraw(const std::string& id) {
  const std::lock_guard lock(mutex_);
  offers_.at(id).withdrawn = true;
  WriteDevice(offers_.at(id));
}

void Adverts::SetQuarantine(const std::string& id, const std::string& reason) {
  const std::lock_guard lock(mutex_);
  offers_.at(id).quarantine = reason;
  WriteDevice(offers_.at(id));
}

void Adverts::SetDraining() {
  const std::lock_guard lock(mutex_);
  draining_ = true;
  for (const auto& [id, offer] : offers_) WriteDevice(offer);
}

void Adverts::WriteDevice(const Offer& offer) {
  if (lease_ == 0) return;
  v1::Transaction transaction;
  v1::Device device = offer.device;
  if (offer.withdrawn) {
    schema::AddRemove(transaction, schema::kDevice, device.id());
    return session_.Write(std::move(transaction));
  }
  if (offer.calibrated != predictors::Hardware(device)) return;
  if (offer.calibration) *device.mutable_calibration() = *offer.calibration;
  device.set_state(v1::Device::READY);
  if (!offer.quarantine.empty()) {
    device.set_state(v1::Device::QUARANTINED);
    device.set_state_reason(offer.quarantine);
  } else if (draining_) {
    device.set_state(v1::Device::DRAINING);
    device.set_state_reason("its worker is leaving");
  }
  v1::Tuple& tuple = schema::AddPut(transaction, schema::kDevice, device.id(), device);
  tuple.set_lease(lease_);
  schema::SetField(tuple, "worker", device.worker());
  schema::SetField(tuple, "kind", schema::Name(device.kind()));
  schema::SetField(tuple, "memory", static_cast<int64_t>(device.memory_bytes()));
  session_.Write(std::move(transaction));
}

}  // namespace encke::worker
