// The worker's `device` tuples, kept in step with what it knows. Thread-safe.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "encke/v1/device.pb.h"
#include "worker/control/broker_session.h"

namespace encke::worker {

class DevicePublisher {
 public:
  explicit DevicePublisher(BrokerSession& session) : session_(session) {}

  // Writes the models, the devices under `lease`, and from then on each change.
  void Announce(uint64_t lease);
  // Writes nothing until the next Announce.
  void Pause();

  // New hardware is written only once all of it has had SetCalibration.
  void SetDevice(const v1::Device& device);
  void SetCalibration(const v1::Device& device, const std::optional<v1::Calibration>& calibration);
  void Withdraw(const std::string& id);
  // An empty reason ends the quarantine.
  void SetQuarantine(const std::string& id, const std::string& reason);
  // As in Device.
  void SetLoaded(const std::string& id, const std::string& loaded, const std::string& name);
  void SetDraining();

 private:
  struct Entry {
    v1::Device device;
    std::string quarantine;
    std::string loaded;
    std::string loaded_name;
    bool withdrawn = false;
    // The hardware that has had its calibration, and what came of it.
    std::string calibrated_hardware;
    std::optional<v1::Calibration> calibration;
    bool publishable = false;
  };

  void PublishIfAllCalibrated();
  void WriteDevices();
  void AddDevice(const Entry& entry, v1::Transaction& transaction) const;

  BrokerSession& session_;
  std::mutex mutex_;
  // 0 while paused.
  uint64_t lease_ = 0;
  bool draining_ = false;
  std::map<std::string, Entry> entries_;
};

}  // namespace encke::worker
