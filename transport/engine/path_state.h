// The transfer engine's view of a path. Private to this folder.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <memory>

#include "transport/engine/link.h"

namespace encke::transport {

inline constexpr size_t kMaxPaths = 32;

// One transfer's tickets on one link.
struct Tickets {
  struct Grant {
    uint64_t chunk;
    // The rest is the receiver's. A settled chunk is verified, or wanted again.
    uint64_t checksum = 0;
    bool settled = false;
  };

  uint64_t end() const { return first + grants.size(); }

  // The ticket of the first grant. A sender keeps those not served, and a receiver those unsettled.
  uint64_t first = 0;
  std::deque<Grant> grants;
  // For the receiver: the tickets of which it has had notice, and how many chunks were damaged.
  uint64_t noticed = 0;
  int damaged = 0;
};

struct PathState {
  size_t path = 0;
  // Null while the path is down. The epoch is then that of its last link.
  std::unique_ptr<Link> link;
  uint64_t epoch = 0;
  // The ticks in a row in which this link was silent and another was not.
  int strikes = 0;
  bool owes_frame = false;
  Tickets tickets;
};

// How a source or sink is cut into chunks.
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
