// The devices, their queues and their models, as the tuples describe them.
#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <span>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "broker/placement/device_class.h"
#include "broker/placement/tuning_table.h"
#include "predictors/model_set.h"
#include "tuplespace/space.h"

namespace encke::broker {

// An attempt in a device's queue.
struct Slot {
  std::string job;
  // Orders the queue.
  uint64_t assignment_id;
  // How long the attempt is predicted to occupy the device.
  double seconds;
  // The attempt is a straggler once it has run for this long.
  double straggler_seconds;
  // Measured and short, so that other work may queue behind it.
  bool brief;
};

// What a context that has a reservation takes of its device.
struct ContextShare {
  // As in v1::ContextUsage.
  double load = 0;
  double launch_seconds = 0;
};

struct PoolDevice {
  v1::Device description;
  predictors::DeviceSpec spec;
  // The kernel and FPGA configuration of the last job assigned, and when the latter last changed.
  std::string last_kernel;
  std::string last_configuration;
  absl::Time configured_since = absl::InfinitePast();
  // By key.
  std::map<std::string, ContextShare> contexts;
  // Only DevicePool may change the remaining fields, since it keeps indexes on them.
  DeviceClass* device_class = nullptr;
  // In the order that the worker runs them.
  std::deque<Slot> queue;
  absl::Time head_since;
  // When the whole queue is predicted to be done. InfinitePast if it is empty.
  absl::Time free_at = absl::InfinitePast();
  absl::Time next_speculation_check = absl::InfinitePast();
  // By kernel: the users whose jobs this leader has assigned to the device.
  absl::flat_hash_map<std::string, absl::flat_hash_set<std::string>> users;

  // Whether the device has had the kernel only for other users, whose builds are not shared.
  bool IsNewTo(const std::string& user, const std::string& kernel) const;
  // The sum of the loads of the contexts, other than the one with this key.
  double ContextLoad(const std::string& except) const;
  // How long a job is expected to wait for the contexts to yield the device.
  double WaitForContexts() const;
  // When the running attempt will become a straggler.
  absl::Time StragglerTime() const;
  absl::Time SpeculationTime() const { return std::max(StragglerTime(), next_speculation_check); }
  // What an FPGA will hold once it has run its queue.
  const std::string& configuration() const;
  void Configure(const std::string& wanted, absl::Time now);
};

// The runs of all a job's kernel variants, on all devices.
struct RunTotals {
  uint64_t runs = 0;
  double seconds = 0;
};

// Where this leader has assigned one kernel. Exploration uses it to space out its trials.
struct KernelHistory {
  // The totals, and the kernel's runs on the assigned device, at the time of an assignment.
  struct Assignment {
    RunTotals totals;
    uint64_t own_runs = 0;
  };
  // Null if the device has never been assigned this variant.
  const Assignment* Last(const PoolDevice& device, uint32_t variant) const {
    const auto found = last.find(std::pair(device.description.id(), variant));
    return found == last.end() ? nullptr : &found->second;
  }

  // The totals at the kernel's first assignment.
  RunTotals first;
  absl::flat_hash_map<std::pair<std::string, uint32_t>, Assignment> last;
  // The ids of the last few devices that were assigned the kernel, and so have built it.
  std::vector<std::string> recent_devices;
};

class DevicePool {
 public:
  // Returns whether the change may alter which devices are eligible for a job.
  bool Observe(const tuplespace::Change& change);

  // Ordered by id, so that ties break the same way every time. Addresses are stable.
  const std::map<std::string, PoolDevice>& devices() const { return devices_; }
  PoolDevice* Find(const std::string& id);
  const std::map<std::string, DeviceClass>& device_classes() const { return device_classes_; }

  void Enqueue(PoolDevice& device, Slot slot, absl::Time now);
  // Returns how much longer than predicted the job has occupied the device. It may be negative.
  double Dequeue(PoolDevice& device, const std::string& job, absl::Time now);
  // The devices that have jobs queued behind the running one, by StragglerTime.
  const Ranking& recalls() const { return recalls_; }
  // The busy devices, by when a speculative attempt should next be considered for their job.
  const Ranking& speculation_checks() const { return speculation_checks_; }
  void DeferSpeculation(PoolDevice& device, absl::Time until);

  // The device's description, with an operator's drain applied.
  v1::Device Describe(const PoolDevice& device) const;
  bool Drained(const v1::Device& device) const;
  bool Ready(const PoolDevice& device) const;

  const predictors::ModelSet& models() const { return models_; }
  predictors::ModelSet& models() { return models_; }
  const std::set<std::string>& model_keys() const { return model_keys_; }

  const TuningTable& tunings() const { return tunings_; }

  // A kernel that is tuned counts with its best configurations.
  RunTotals TotalsOf(std::span<const std::string> kernels) const;
  // Empty if this leader has never assigned the kernel.
  const KernelHistory& HistoryOf(const std::string& kernel) const;
  void NoteAssigned(const std::string& user, const std::string& kernel, uint32_t variant,
                    RunTotals totals, PoolDevice& device);

 private:
  // Call these before and after a change to the device's description or to whether it is drained.
  void RemoveFromClass(PoolDevice& device);
  void AddToClass(PoolDevice& device);
  // Call these before and after a change to the device's queue.
  void Unrank(const PoolDevice& device);
  void Rank(PoolDevice& device);
  void ObserveDrain(const tuplespace::Change& change);
  void ObserveModel(const tuplespace::Change& change);

  std::map<std::string, PoolDevice> devices_;
  std::map<std::string, DeviceClass> device_classes_;
  Ranking recalls_;
  Ranking speculation_checks_;
  absl::flat_hash_set<std::string> drained_;
  predictors::ModelSet models_;
  std::set<std::string> model_keys_;
  TuningTable tunings_;
  // By kernel.
  absl::flat_hash_map<std::string, KernelHistory> history_;
};

}  // namespace encke::broker
