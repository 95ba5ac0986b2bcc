#include "worker/control/device_publisher.h"

#include "predictors/device_spec.h"
#include "proto/names.h"
#include "proto/runtimes.h"
#include "proto/schema.h"

namespace encke::worker {

void DevicePublisher::Announce(uint64_t lease) {
  const std::lock_guard lock(mutex_);
  lease_ = lease;
  WriteDevices();
}

void DevicePublisher::Pause() {
  const std::lock_guard lock(mutex_);
  lease_ = 0;
}

void DevicePublisher::SetDevice(const v1::Device& device) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_[device.id()];
  entry.device = device;
  entry.withdrawn = false;
  entry.publishable &= entry.calibrated_hardware == schema::Hardware(device);
  WriteDevices();
  PublishIfAllCalibrated();
}

void DevicePublisher::SetCalibration(const v1::Device& device,
                                     const std::optional<v1::Calibration>& calibration) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_.at(device.id());
  entry.calibrated_hardware = schema::Hardware(device);
  entry.calibration = calibration;
  PublishIfAllCalibrated();
}

void DevicePublisher::Withdraw(const std::string& id) {
  const std::lock_guard lock(mutex_);
  entries_.at(id).withdrawn = true;
  WriteDevices();
  PublishIfAllCalibrated();
}

void DevicePublisher::SetQuarantine(const std::string& id, const std::string& reason) {
  const std::lock_guard lock(mutex_);
  entries_.at(id).quarantine = reason;
  WriteDevices();
}

void DevicePublisher::SetLoaded(const std::string& id, const std::string& loaded,
                                const std::string& name) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_.at(id);
  entry.loaded = loaded;
  entry.loaded_name = name;
  WriteDevices();
}

void DevicePublisher::SetDraining() {
  const std::lock_guard lock(mutex_);
  draining_ = true;
  WriteDevices();
}

// Waits for all, or a long job might go to a slow device just before the host's fast one appears.
void DevicePublisher::PublishIfAllCalibrated() {
  for (const auto& [id, entry] : entries_) {
    if (!entry.withdrawn && entry.calibrated_hardware != schema::Hardware(entry.device)) return;
  }
  bool any = false;
  for (auto& [id, entry] : entries_)
    any |= !entry.withdrawn && !std::exchange(entry.publishable, true);
  if (any) WriteDevices();
}

// Uses one transaction, so that no job is placed while only some of the devices are visible.
void DevicePublisher::WriteDevices() {
  v1::Transaction transaction;
  for (const auto& [id, entry] : entries_) AddDevice(entry, transaction);
  if (lease_ != 0 && !transaction.operations().empty()) session_.Write(std::move(transaction));
}

void DevicePublisher::AddDevice(const Entry& entry, v1::Transaction& transaction) const {
  v1::Device device = entry.device;
  if (entry.withdrawn) return schema::AddRemove(transaction, schema::kDevice, device.id());
  if (!entry.publishable) return;
  if (entry.calibration) *device.mutable_calibration() = *entry.calibration;
  device.set_loaded(entry.loaded);
  device.set_loaded_name(entry.loaded_name);
  device.set_state(v1::Device::READY);
  // A device that failed verification has a reason already.
  if (device.state_reason().empty()) device.set_state_reason(entry.quarantine);
  if (!device.state_reason().empty()) {
    device.set_state(v1::Device::QUARANTINED);
  } else if (draining_) {
    device.set_state(v1::Device::DRAINING);
    device.set_state_reason("its worker is leaving");
  }
  v1::Tuple& tuple = schema::AddPut(transaction, schema::kDevice, device.id(), device);
  tuple.set_lease(lease_);
  schema::SetField(tuple, "worker", device.worker());
  schema::SetField(tuple, "kind", schema::Name(device.kind()));
  schema::SetField(tuple, "memory", static_cast<int64_t>(device.memory_bytes()));
}

}  // namespace encke::worker
