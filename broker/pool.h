// The devices, their queues and their models, as the tuples describe them.
#pragma once

#include <deque>
#include <map>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/time/time.h"
#include "encke/v1/device.pb.h"
#include "tuplespace/space.h"

namespace encke::broker {

// An assigned job, as its device's queue sees it.
struct Slot {
  std::string job;
  uint64_t assignment_id;
  // For how long it is predicted to hold the device.
  double seconds;
  // Measured and short, so that other work may queue behind it.
  bool brief;
};

struct PoolDevice {
  v1::Device advert;
  std::string hardware;
  // In the order that the worker runs them.
  std::deque<Slot> queue;
  absl::Time head_since;

  void Enqueue(Slot slot, absl::Time now);
  void Dequeue(const std::string& job, absl::Time now);
};

class Pool {
 public:
  // Returns whether the change may alter which devices are eligible for a job.
  bool Observe(const tuplespace::Change& change);

  // Ordered by id, so that ties break the same way every time. Addresses are stable.
  const std::map<std::string, PoolDevice>& devices() const { return devices_; }
  PoolDevice* Find(const std::string& id);

  // The advertisement, with an operator's drain applied.
  v1::Device Describe(const PoolDevice& device) const;
  bool Drained(const v1::Device& device) const;

  // By device id.
  using Models = std::map<std::string, v1::Model>;
  const Models& ModelsOf(const std::string& kernel) const;

  // Whether the kernel was ever assigned to the device, whatever came of it.
  bool Tried(const std::string& kernel, const std::string& device) const;
  void MarkTried(const std::string& kernel, const std::string& device);

 private:
  void ObserveModel(const tuplespace::Change& change);

  std::map<std::string, PoolDevice> devices_;
  absl::flat_hash_set<std::string> drained_;
  absl::flat_hash_map<std::string, Models> models_;
  absl::flat_hash_map<std::string, absl::flat_hash_set<std::string>> tried_;
};

}  // namespace encke::broker
