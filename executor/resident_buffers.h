// The cache of buffers that stay in a device's own memory between jobs.
#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "encke/internal/executor.pb.h"
#include "executor/staging.h"

namespace encke::executor {

// The pool has a copy of every buffer, so any may be evicted. The least recently used goes first.
class ResidentBuffers {
 public:
  explicit ResidentBuffers(uint64_t capacity_bytes) : capacity_bytes_(capacity_bytes) {}

  // Hands resident blocks to the job's buffers, and evicts to make room for its other buffers.
  void Assign(const internal::Execute& job, std::span<HostBuffer> buffers);
  // Takes back the blocks that are to stay resident. Call only after the job has succeeded.
  void Keep(const internal::Execute& job, std::span<const HostBuffer> buffers);

  // Evicts until so many more bytes fit, and returns whether they do.
  bool EvictFor(uint64_t wanted_bytes);
  void Add(const std::string& name, MemoryPtr block, uint64_t size_bytes);
  // Whether the buffer is resident. If so, it counts as just used.
  bool Refresh(const std::string& name, uint64_t size_bytes);

  void Forget(const std::string& name);
  void ForgetAll();
  uint64_t size_bytes() const { return size_bytes_; }

 private:
  struct Resident {
    std::string name;
    MemoryPtr block;
    uint64_t size_bytes;
  };

  // Removes the block from the cache and returns it. Null if it is not resident.
  MemoryPtr Take(const std::string& name, uint64_t size_bytes);

  const uint64_t capacity_bytes_;
  uint64_t size_bytes_ = 0;
  // Least recently used first.
  std::list<Resident> residents_;
  absl::flat_hash_map<std::string, std::list<Resident>::iterator> by_name_;
};

}  // namespace encke::executor
