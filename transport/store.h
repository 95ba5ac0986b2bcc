// What a Server serves.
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

// Memory that is used for many transfers, and the RDMA registrations that are kept for it.
struct RegisteredMemory {
  std::span<char> bytes;
  Registrations& registrations;
};

// A buffer's bytes: the start of a file, which a peer on this host is handed.
struct Contents {
  int fd = -1;
  uint64_t size_bytes = 0;
  // The same bytes, if the store has them mapped.
  std::optional<std::span<char>> memory;
  // Where that memory's registrations are kept between transfers, if anywhere.
  Registrations* registrations = nullptr;
};

// `Extent` is Source or Sink.
template <typename Extent>
Extent ExtentOf(const Contents& contents) {
  if (contents.memory) return *contents.memory;
  return FileRange{contents.fd, 0, contents.size_bytes};
}

// A buffer on its way in. Destruction without Commit abandons it.
class Incoming {
 public:
  virtual ~Incoming() = default;
  virtual Contents contents() const = 0;
  // How it came. This precedes Commit.
  virtual void Note(const v1::Traffic& /*traffic*/) {}
  // Every chunk is in place and verified.
  virtual absl::Status Commit(const std::string& checksum) = 0;
};

// A buffer on its way out. Its bytes stay as they are even if the store forgets it meanwhile.
class Outgoing {
 public:
  virtual ~Outgoing() = default;
  virtual Contents contents() const = 0;
  // Empty if the store recorded none.
  virtual std::string checksum() const = 0;

  // The way to read it: unlike `contents`, these verify what comes from a disk. A source lasts
  // until the next call. The part lies within the buffer.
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
  // A peer needs the buffer no longer. It may be gone already.
  virtual void Release(const std::string& buffer) = 0;
};

}  // namespace encke::transport
