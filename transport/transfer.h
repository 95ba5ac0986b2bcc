// The transfer engine: it cuts a buffer into chunks, and verifies each on arrival.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "base/units.h"
#include "encke/v1/transport.pb.h"
#include "transport/extent.h"

namespace encke::transport {

// Part of the protocol and of every stored checksum. Only the last chunk is shorter.
inline constexpr uint64_t kChunkBytes = 1 * kMiB;

// What a rail does for one end of one transfer. Chunks may arrive in any order.
class Carrier {
 public:
  virtual ~Carrier() = default;

  virtual absl::Status Send(const v1::Chunk& chunk, std::span<const char> bytes) = 0;
  virtual absl::StatusOr<v1::Chunk> AwaitChunk() = 0;
  // Brings the chunk that was just announced into `place`. The result is its bytes as they arrived,
  // until the next call.
  virtual absl::StatusOr<std::span<const char>> Land(const v1::Chunk& chunk, const Sink& place) = 0;
};

// Told the bytes that are done.
using Progress = std::function<void(uint64_t)>;

// The result of each is the buffer's checksum: the Digest of its chunks' checksums in order, each
// as 8 little-endian bytes. A source that cannot be read is reported to the receiver too.
absl::StatusOr<std::string> SendBuffer(const Source& source, Carrier& carrier,
                                       const Progress& progress = nullptr);
absl::StatusOr<std::string> ReceiveBuffer(const Sink& sink, Carrier& carrier,
                                          const Progress& progress = nullptr);

// Room for one chunk on its way from or to a file. Memory is used where it lies.
class Staging {
 public:
  absl::StatusOr<std::span<const char>> Read(const Source& part);
  // Where to put the bytes for `place`, before Write.
  std::span<char> RoomFor(const Sink& place);
  absl::Status Write(const Sink& place) const;

 private:
  std::string bytes_;
};

}  // namespace encke::transport
