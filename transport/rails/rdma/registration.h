// RDMA memory regions: memory that is registered with a device, so that the device may access it.
#pragma once

#include <cstdint>
#include <map>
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
  // Lets the NIC write to a dma-buf as if it lay at `addresses`. Null if the NIC cannot reach it.
  static std::shared_ptr<Registration> OfDmaBuf(std::shared_ptr<RdmaDevice> device, int dma_buf,
                                                std::span<const char> addresses);
  Registration(const Registration&) = delete;
  ~Registration();

  bool Allows(uint64_t size_bytes, int access) const;
  uint32_t local_key() const;
  uint32_t remote_key() const;

 private:
  Registration(std::shared_ptr<RdmaDevice> device, ibv_mr* region, int access,
               uint64_t locked_bytes);

  const std::shared_ptr<RdmaDevice> device_;
  ibv_mr* const region_;
  const int access_;
  const uint64_t locked_bytes_;
};

// The registrations of the pieces of one mapping, kept from one transfer to the next. Thread-safe,
// and different pieces are registered at the same time.
class Registrations {
 public:
  // Like Registration::OfBuffer, but cached.
  std::shared_ptr<Registration> FindOrAdd(const std::shared_ptr<RdmaDevice>& device,
                                          std::span<const char> piece, int access);
  // Never waits for a registration that is being made.
  std::shared_ptr<Registration> Find(const RdmaDevice& device, std::span<const char> piece,
                                     int access) const;
  bool any() const;
  // Revokes the keys that peers were given. Call it before other pages are mapped there.
  void Clear();

 private:
  struct Piece {
    std::mutex adding;
    // Guarded by `mutex_`.
    std::vector<std::shared_ptr<Registration>> registrations;
  };

  mutable std::mutex mutex_;
  std::map<std::pair<const RdmaDevice*, const char*>, std::shared_ptr<Piece>> pieces_;
};

}  // namespace encke::transport
