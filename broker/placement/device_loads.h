// Each device's load at one instant, plus what a plan has added. A load is computed only when the
// plan first looks at its device, so a large pool costs no more than a small one.
#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "broker/placement/device_pool.h"

namespace encke::broker {

// Only shorter jobs share a device's queue. A longer one would gain little, and may block others.
inline constexpr double kBriefSeconds = 0.1;

struct DeviceLoad {
  const PoolDevice* device = nullptr;
  double busy_seconds = 0;
  double queued_seconds = 0;
  size_t jobs = 0;
  bool all_brief = true;
  bool reserved = false;
  // The kernel and FPGA configuration of the device's last job, whether planned or real.
  const std::string* kernel = nullptr;
  const std::string* configuration = nullptr;
  // The pairs of user and kernel for which this plan has already counted a new user's build.
  absl::flat_hash_set<std::pair<std::string, std::string>> builds;

  bool idle() const { return jobs == 0 && !reserved; }
  // A device queues only enough work to hide the dispatch latency. The rest may still go elsewhere.
  bool HasRoom() const;
  // Keeps the device for waiting jobs: for `more_seconds` longer, and `least_seconds` in all.
  void Reserve(double more_seconds, double least_seconds);
};

class DeviceLoads {
 public:
  explicit DeviceLoads(absl::Time now) : now_(now) {}

  const DeviceLoad& Of(const PoolDevice& device) { return Track(device); }
  // For a caller that will add to the load.
  DeviceLoad& ForUpdate(const PoolDevice& device);

  // The remaining methods are for large device classes. This one gives the `count` members, at most
  // kShortlist, that will be free first. The span is valid until the next call of any method.
  std::span<DeviceLoad* const> SoonestFree(const DeviceClass& device_class, size_t count);
  bool AnyHasRoom(const DeviceClass& device_class);
  // Applies DeviceLoad::Reserve to every member, including those that are not tracked yet.
  void ReserveAll(const DeviceClass& device_class, double more_seconds, double least_seconds);

 private:
  struct ClassLoads {
    DeviceClass::SoonestFreeIterator unseen;
    // How many more members to take from `unseen`.
    size_t wanted = DeviceClass::kShortlist;
    std::vector<DeviceLoad*> tracked;
    // What ReserveAll has done so far.
    bool reserved = false;
    double more_seconds = 0;
    double least_seconds = 0;
  };

  DeviceLoad& Track(const PoolDevice& device);
  ClassLoads& LoadsOf(const DeviceClass& device_class);
  std::vector<DeviceLoad*>& Refill(const DeviceClass& device_class);

  absl::Time now_;
  absl::node_hash_map<const PoolDevice*, DeviceLoad> loads_;
  absl::node_hash_map<const DeviceClass*, ClassLoads> classes_;
};

}  // namespace encke::broker
