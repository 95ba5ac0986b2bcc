// The interface through which a Server reads and writes buffers. storage/ has the implementations.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "encke/v1/transport.pb.h"
#include "transport/extent.h"

namespace encke::transport {

class Registrations;

// Memory that is used for many transfers, and the cache of its RDMA registrations.
struct RegisteredMemory {
  std::span<char> bytes;
  Registrations& registrations;
};

// A buffer's bytes, which lie at the start of a file. A peer on this host is passed the descriptor.
struct Contents {
  int fd = -1;
  uint64_t size_bytes = 0;
  // The same bytes, if the store has them mapped.
  std::optional<std::span<char>> memory;
  // If set, caches that memory's RDMA registrations between transfers.
  Registrations* registrations = nullptr;
};

// `Extent` is Source or Sink.
template <typename Extent>
Extent ExtentOf(const Contents& contents) {
  if (contents.memory) return *contents.memory;
  return FileRange{contents.fd, 0, contents.size_bytes};
}

// A buffer that is being received. Destruction without Commit discards it.
class Incoming {
 public:
  virtual ~Incoming() = default;
  virtual Contents contents() const = 0;
  // Called before Commit, with the rails that carried the buffer.
  virtual void RecordTraffic(const v1::Traffic& /*traffic*/) {}
  // Called once every chunk is in place and verified.
  virtual absl::Status Commit(const std::string& checksum) = 0;
};

// A buffer that is being sent. Its bytes stay unchanged even if the store drops it meanwhile.
class Outgoing {
 public:
  virtual ~Outgoing() = default;
  virtual Contents contents() const = 0;
  // Empty if the store recorded none.
  virtual std::string checksum() const = 0;

  // Read through Part or Whole: unlike `contents`, they verify bytes that come from a disk. The
  // range must lie within the buffer, and the result is valid until the next call.
  virtual Source Part(uint64_t offset, uint64_t size_bytes) {
    return PartOf(ExtentOf<Source>(contents()), offset, size_bytes);
  }
  Source Whole() { return Part(0, contents().size_bytes); }
};

// Sees each request before the store does, from many threads at once. An error refuses it.
using TransferAuthorizer = std::function<absl::Status(const v1::DataFrame::Request&)>;

// Called from many threads at once. A store outlives what it returns.
class Store {
 public:
  virtual ~Store() = default;

  virtual absl::StatusOr<std::unique_ptr<Incoming>> BeginPut(const std::string& buffer,
                                                             uint64_t size_bytes) = 0;
  virtual absl::StatusOr<std::unique_ptr<Outgoing>> BeginGet(const std::string& buffer) = 0;
  // A peer no longer needs the buffer, which may be gone already.
  virtual void Release(const std::string& buffer) = 0;
};

}  // namespace encke::transport
