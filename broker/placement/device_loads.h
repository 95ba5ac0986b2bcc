// What the devices have to do at one instant, with what a plan has added. Only the devices that the
// plan looks at cost anything.
#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "absl/time/time.h"
#include "broker/placement/device_pool.h"

namespace encke::broker {

// A longer job hides little by being queued early, and may block much.
inline constexpr double kBriefSeconds = 0.1;

struct DeviceLoad {
  const PoolDevice* device = nullptr;
  double busy_seconds = 0;
  double queued_seconds = 0;
  size_t jobs = 0;
  bool all_brief = true;
  bool reserved = false;
  // Of the last job that it has been given, here or before.
  const std::string* kernel = nullptr;
  const std::string* configuration = nullptr;
  // The users and kernels of which this plan has already counted a build for a new user.
  absl::flat_hash_set<std::pair<std::string, std::string>> builds;

  bool idle() const { return jobs == 0 && !reserved; }
  // A device holds only enough work to hide dispatch, so that the rest stays free to go elsewhere.
  bool HasRoom() const;
  // Keeps the device for waiting jobs: for `more_seconds` longer, and `least_seconds` in all.
  void Reserve(double more_seconds, double least_seconds);
};

class DeviceLoads {
 public:
  explicit DeviceLoads(absl::Time now) : now_(now) {}

  const DeviceLoad& Of(const PoolDevice& device) { return Track(device); }
  // For the caller to add to.
  DeviceLoad& ForUpdate(const PoolDevice& device);

  // The rest are for large cohorts.
  // Up to kShortlist members that will be free first. Valid until the next call of any method.
  std::span<DeviceLoad* const> SoonestFree(const DeviceClass& device_class, size_t count);
  bool AnyHasRoom(const DeviceClass& device_class);
  // Every member is reserved, for `more_seconds` longer and at least until `least_seconds`.
  void ReserveAll(const DeviceClass& device_class, double more_seconds, double least_seconds);

 private:
  struct ClassLoads {
    DeviceClass::SoonestFreeIterator unseen;
    // How many more to take from there.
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
