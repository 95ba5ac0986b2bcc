// RDMA memory regions: memory that is registered with a device, so that the device may access it.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"

struct ibv_mr;

namespace encke::transport {

class RdmaDevice;

// Returns nullopt if this process may lock any amount of memory.
std::optional<uint64_t> MemlockLimitBytes();

// Pins the memory. Destruction revokes its keys.
class Registration {
 public:
  // `access` is a set of ibv_access_flags. RESOURCE_EXHAUSTED names the limit to raise.
  static absl::StatusOr<std::shared_ptr<Registration>> Create(std::shared_ptr<RdmaDevice> device,
                                                              std::span<const char> memory,
                                                              int access);
  // Null if the buffer cannot be locked, or would leave too little of the memlock limit for links.
  static std::shared_ptr<Registration> OfBuffer(std::shared_ptr<RdmaDevice> device,
                                                std::span<const char> memory, int access);
  Registration(const Registration&) = delete;
  ~Registration();

  bool Allows(const RdmaDevice& device, int access) const;
  uint32_t local_key() const;
  uint32_t remote_key() const;

 private:
  Registration(std::shared_ptr<RdmaDevice> device, ibv_mr* region, int access);

  const std::shared_ptr<RdmaDevice> device_;
  ibv_mr* const region_;
  const int access_;
};

// One buffer's registrations, kept from one transfer to the next. Thread-safe.
class Registrations {
 public:
  // Like Registration::OfBuffer, but cached. `memory` must be the same in each call until Clear.
  std::shared_ptr<Registration> FindOrAdd(const std::shared_ptr<RdmaDevice>& device,
                                          std::span<const char> memory, int access);
  // Revokes the keys that peers were given. Call it before the memory holds anything else.
  void Clear();

 private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<Registration>> cached_;
};

}  // namespace encke::transport
