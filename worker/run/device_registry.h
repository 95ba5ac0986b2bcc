// The worker's devices: gives each an id and a queue, and routes tasks to the queues.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "worker/run/device_queue.h"

namespace encke::worker {

// Used on the loop's thread.
class DeviceRegistry {
 public:
  DeviceRegistry(const Options& options, uint64_t buffer_budget_bytes, DeviceServices services)
      : options_(options),
        buffer_budget_bytes_(buffer_budget_bytes),
        services_(std::move(services)) {}

  // Publishes the devices that are new or have changed, and withdraws those that the scan lacks.
  void Update(std::vector<FoundDevice> scan);
  void Dispatch(std::shared_ptr<Task> task);
  void Forget(const std::vector<std::string>& buffers);
  void DropRecalled();

  // The queue lasts as long as the registry, and `found` until the next Update.
  struct Entry {
    DeviceQueue& queue;
    const FoundDevice& found;
  };
  std::optional<Entry> Find(const std::string& id) const;
  const DeviceServices& services() const { return services_; }

 private:
  struct Item {
    FoundDevice found;
    bool present = false;
  };

  // A GPU's fingerprint comes from its first runtime. If that changes, keeps the old fingerprint.
  void KeepFingerprints(std::vector<FoundDevice>& scan) const;
  void AddOrUpdate(FoundDevice found);

  const Options& options_;
  const uint64_t buffer_budget_bytes_;
  const DeviceServices services_;
  // By fingerprint. A device that comes back has its old id.
  std::map<std::string, Item> items_;
  std::map<v1::Device::Kind, int> counts_;
  bool scanned_ = false;
  std::map<std::string, std::unique_ptr<DeviceQueue>> queues_;
};

}  // namespace encke::worker
