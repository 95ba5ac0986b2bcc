// Memory that an RDMA device may reach.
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

// Nothing if this process may lock as much memory as it likes.
std::optional<uint64_t> MemlockLimitBytes();

// Locks the memory in place. Destruction revokes its keys.
class Registration {
 public:
  // `access` is a set of ibv_access_flags. RESOURCE_EXHAUSTED names the limit to raise.
  static absl::StatusOr<std::shared_ptr<Registration>> Create(std::shared_ptr<RdmaDevice> device,
                                                              std::span<const char> memory,
                                                              int access);
  // Null where a whole buffer would leave too little of the limit for links, or cannot be locked.
  static std::shared_ptr<Registration> OfBuffer(std::shared_ptr<RdmaDevice> device,
                                                std::span<const char> memory, int access);
  Registration(const Registration&) = delete;
  ~Registration();

  bool Serves(const RdmaDevice& device, int access) const;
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
  // As Registration::OfBuffer. `memory` is the same in each call until Clear.
  std::shared_ptr<Registration> FindOrAdd(const std::shared_ptr<RdmaDevice>& device,
                                          std::span<const char> memory, int access);
  // Revokes the keys that peers were given. Call it before the memory holds anything else.
  void Clear();

 private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<Registration>> kept_;
};

}  // namespace encke::transport
