// The interface that each rail implements for the transfer engine. Private to transport/.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <variant>

#include "absl/status/statusor.h"
#include "base/units.h"
#include "encke/v1/transport.pb.h"
#include "transport/extent.h"

namespace encke::transport {

class Poller;
class Registrations;

using Transport = v1::Traffic::Transport;
using Frame = v1::DataFrame;
using TransferStats = Frame::Tally;

// Describes the whole of a transfer's bytes, for the rails that register memory or share a file.
struct TransferMemory {
  // This end's source or sink. Empty if that is a file.
  std::span<const char> memory;
  // If set, caches the memory's RDMA registrations between transfers.
  Registrations* registrations = nullptr;
  // For shared memory: the node's file (set only on the node), and where in it the transfer starts.
  int fd = -1;
  uint64_t file_offset = 0;
  // As in DeviceTarget.
  int dma_buf = -1;
  bool is_source = false;
};

// A transfer's memory is registered in pieces of this size, while earlier pieces move.
inline constexpr uint64_t kRegistrationBytes = 16 * kMiB;

// One connection on one rail, which carries ordered frames and chunks. No method blocks on the
// network. Destroying a link fences it: afterwards it writes nothing more to this end's memory.
class Link {
 public:
  // A chunk that has arrived and is not yet verified. `bytes` is valid until the next call of Next,
  // or on a concurrent link until the ticket is settled.
  struct ReceivedChunk {
    uint64_t ticket;
    std::span<const char> bytes;
    // Whether the bytes are already in the sink. If not, the receiver copies them there.
    bool in_place;
    // Set if `bytes` is ciphertext. Any thread may call it. An error is the link's failure.
    std::function<absl::Status(std::span<char> plain)> decrypt;
    // The bytes went to TransferMemory::dma_buf, and not to the sink.
    bool on_device = false;
  };
  using Event = std::variant<std::monostate, Frame, ReceivedChunk>;

  virtual ~Link() = default;

  virtual Transport transport() const = 0;
  // The other end's IP address. Empty for shared memory.
  virtual std::string address() const = 0;
  // How many tickets may be open at once. Both ends agree on it.
  virtual size_t window() const = 0;
  // Whether each open ticket has memory of its own, so that other threads may work on several
  // chunks at once. They are fenced before the transfer ends, and before the link is destroyed.
  virtual bool concurrent() const { return false; }
  // A failure is permanent. Two codes show that the path itself works: ABORTED means that the other
  // end hung up, and NOT_FOUND that nobody listens at the address.
  const absl::Status& health() const { return health_; }

  // Before the poller waits, call Next until it returns no event.
  virtual void Watch(Poller& poller) = 0;
  virtual Event Next() = 0;
  // Whether the other host has answered since the last call. An answer from its kernel or NIC
  // counts, so that a stalled process is not mistaken for a dead path.
  virtual bool Probe() = 0;

  // Send and SendChunk may be called only while this is true, so a link queues at most one frame.
  virtual bool ready() const = 0;
  virtual void Send(const Frame& frame) = 0;

  // The methods below may be called only between these two. An error that they return fails the
  // transfer, and not the link.
  virtual void BeginTransfer(const TransferMemory& memory) = 0;
  virtual void EndTransfer() = 0;
  // Returns the memory into which a sender reads a chunk whose source is a file.
  virtual std::span<char> StagingBuffer(const Frame::Chunk& chunk) = 0;
  // Whether StageChunk has nothing to do for the chunk at this offset.
  virtual bool MovesInPlace(uint64_t /*offset*/) const { return true; }
  // On a concurrent link, any thread may call these two. The first readies the piece of the memory
  // that begins at `offset`. The second returns what to pass to SendChunk, given `bytes` that lie
  // in the source or in the chunk's StagingBuffer.
  virtual void RegisterAhead(uint64_t /*offset*/) {}
  virtual absl::StatusOr<std::span<const char>> StageChunk(Frame::Chunk& /*chunk*/,
                                                           std::span<const char> bytes) {
    return bytes;
  }
  virtual absl::Status SendChunk(Frame frame, std::span<const char> bytes) = 0;
  // Receives the chunk of the frame that Next just returned. Without this call, it is skipped.
  virtual absl::Status ReceiveChunk(const Frame::Chunk& chunk, const Sink& destination) = 0;

 protected:
  void Fail(const absl::Status& status) { health_.Update(status); }

 private:
  absl::Status health_;
};

}  // namespace encke::transport
