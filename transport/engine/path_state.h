// The state of each path in a session, and how a buffer is cut into chunks. Private to transport/.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <memory>

#include "transport/engine/chunk_workers.h"
#include "transport/engine/link.h"

namespace encke::transport {

inline constexpr size_t kMaxPaths = 32;

// Flow control for one transfer on one link. The receiver issues a numbered ticket for each chunk
// that it wants on the link, and the sender serves the tickets in order.
struct TicketWindow {
  struct Ticket {
    uint64_t chunk;
    // Only the receiver uses these two. A settled ticket's chunk was verified, or is wanted again.
    uint64_t checksum = 0;
    bool settled = false;
  };

  uint64_t end() const { return first + open.size(); }

  // The number of `open.front()`. The sender drops tickets once served, the receiver once settled.
  uint64_t first = 0;
  std::deque<Ticket> open;
  // For the receiver: how many tickets the sender has reported served, and how many came damaged.
  uint64_t notified = 0;
  int damaged = 0;
};

struct StagedChunk {
  Frame::Chunk notice;
  absl::StatusOr<std::span<const char>> bytes = std::span<const char>();
};

struct CheckedChunk {
  uint64_t ticket = 0;
  bool on_device = false;
  absl::Status link_failure;
  // An error fails the transfer.
  absl::StatusOr<bool> intact = false;
};

// The work on one link's chunks, oldest first.
struct PathTasks {
  // One for each of the sender's first open tickets.
  std::deque<ChunkTask<StagedChunk>> staging;
  std::deque<ChunkTask<CheckedChunk>> checking;
  std::deque<ChunkTask<std::monostate>> registering;
  uint64_t registered_bytes = 0;
};

struct PathState {
  size_t index = 0;
  // Null while the path is down. `epoch` numbers the path's links, and is that of the latest one.
  std::unique_ptr<Link> link;
  uint64_t epoch = 0;
  // Consecutive heartbeats that this link missed while another link answered.
  int missed_heartbeats = 0;
  bool needs_frame = false;
  TicketWindow tickets;
  // Declared after the link, which they use.
  PathTasks tasks;
};

template <typename Extent>
struct Chunks {
  uint64_t count() const { return (SizeOf(whole) + chunk_bytes - 1) / chunk_bytes; }
  uint64_t OffsetOf(uint64_t chunk) const { return chunk * chunk_bytes; }
  uint64_t BytesIn(uint64_t chunk) const {
    return std::min(chunk_bytes, SizeOf(whole) - OffsetOf(chunk));
  }
  Extent operator[](uint64_t chunk) const { return PartOf(whole, OffsetOf(chunk), BytesIn(chunk)); }

  Extent whole;
  uint64_t chunk_bytes;
};

}  // namespace encke::transport
