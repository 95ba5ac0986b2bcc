// The buffers that stay in a device's own memory between jobs.
#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "encke/internal/executor.pb.h"
#include "executor/backend.h"

namespace encke::executor {

// The host has a copy of each, so any may go: the least recently used first.
class Residents {
 public:
  explicit Residents(uint64_t room_bytes) : room_bytes_(room_bytes) {}

  // Gives a job's buffers the blocks that hold their bytes, and makes room for the others.
  void Lend(const internal::Execute& job, std::span<HostBuffer> buffers);
  // After the job has succeeded.
  void Keep(const internal::Execute& job, std::span<const HostBuffer> buffers);

  void Forget(const std::string& name);
  void ForgetAll();
  uint64_t size_bytes() const { return size_bytes_; }

 private:
  struct Resident {
    std::string name;
    DeviceBlock block;
    uint64_t size_bytes;
  };

  // Null if the device does not have it.
  DeviceBlock Take(const std::string& name, uint64_t size_bytes);

  const uint64_t room_bytes_;
  uint64_t size_bytes_ = 0;
  // Least recently used first.
  std::list<Resident> residents_;
  absl::flat_hash_map<std::string, std::list<Resident>::iterator> by_name_;
};

}  // namespace encke::executor
