// What the transfer engine asks of a rail. Private to this folder.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <variant>

#include "absl/status/status.h"
#include "encke/v1/transport.pb.h"
#include "transport/extent.h"

namespace encke::transport {

class Poller;
class Registrations;

using Transport = v1::Traffic::Transport;
using Frame = v1::DataFrame;

// What some rails must know of a transfer's bytes as a whole.
struct TransferMemory {
  // This end's source or sink, unless that is a file.
  std::span<const char> memory;
  // Where the memory's registrations are kept between transfers, if anywhere.
  Registrations* registrations = nullptr;
  // The node's file. Only the node knows the descriptor.
  int fd = -1;
  uint64_t file_offset = 0;
};

// One connection on one rail, which carries frames in order, and chunks. No call waits for the
// network. Destruction is the fence: after it, nothing more lands in this end's memory.
class Link {
 public:
  // A chunk has arrived, and nothing has checked it. `bytes` last until the next call of Next.
  struct Landing {
    uint64_t ticket;
    std::span<const char> bytes;
    // Otherwise they have yet to be copied into the sink.
    bool in_place;
  };
  using Event = std::variant<std::monostate, Frame, Landing>;

  virtual ~Link() = default;

  virtual Transport transport() const = 0;
  // The other end's IP address. Empty for shared memory.
  virtual std::string address() const = 0;
  // How many tickets may be open at once. Both ends agree on it.
  virtual size_t window() const = 0;
  // A failure is final. Two mean that the path works: ABORTED that the other end hung up, and
  // NOT_FOUND that nobody listens there.
  const absl::Status& health() const { return health_; }

  // Next must have run dry before the poller may sleep.
  virtual void Watch(Poller& poller) = 0;
  virtual Event Next() = 0;
  // Whether the other host has answered since the last call. Its kernel or NIC may answer for it,
  // so that a stalled process is not taken for a dead path.
  virtual bool Probe() = 0;

  // Each Send and SendChunk needs this to hold, so a link queues at most one frame.
  virtual bool ready() const = 0;
  virtual void Send(const Frame& frame) = 0;

  // The calls for chunks come between these two. Their errors are the transfer's, not the link's.
  virtual void Load(const TransferMemory& memory) = 0;
  virtual void Unload() = 0;
  // Where a sender puts a chunk that it reads from a file.
  virtual std::span<char> Room(const Frame::Chunk& chunk) = 0;
  // `bytes` are those of the frame's chunk, in the source or in its Room.
  virtual absl::Status SendChunk(Frame frame, std::span<const char> bytes) = 0;
  // Takes the chunk of the frame that Next has just given. Without this call it is skipped.
  virtual absl::Status Land(const Frame::Chunk& chunk, const Sink& place) = 0;

 protected:
  void Fail(const absl::Status& status) { health_.Update(status); }

 private:
  absl::Status health_;
};

}  // namespace encke::transport
