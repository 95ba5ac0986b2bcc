// Keeps the worker's `device` tuples up to date. Thread-safe.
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

  // Writes all the devices under `lease`, and then each change until Pause.
  void Announce(uint64_t lease);
  void Pause();

  // New hardware is published only once every device has had SetCalibration.
  void SetDevice(const v1::Device& device);
  void SetCalibration(const v1::Device& device, const std::optional<v1::Calibration>& calibration);
  void Withdraw(const std::string& id);
  // An empty reason ends the quarantine.
  void SetQuarantine(const std::string& id, const std::string& reason);
  // Records what an FPGA is configured with, as in Device.loaded.
  void SetLoaded(const std::string& id, const std::string& loaded, const std::string& name);
  void SetDraining();

 private:
  struct Entry {
    v1::Device device;
    std::string quarantine;
    std::string loaded;
    std::string loaded_name;
    bool withdrawn = false;
    // The hardware that was last calibrated, and the result.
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
