// The base of both ends of an RDMA link. Private to this folder.
//
// A TCP socket on the same rail carries the two offers, and then stays open only to detect that the
// other end has gone. librdmacm's own handshake could do both, but Soft-RoCE in Linux 6.1 stops
// receiving its messages for good once it has tried to send one on a link that is down.
//
// If the socket has TLS, the link is encrypted unless both ends trust the fabric. An encrypted link
// registers no buffer: each chunk is copied, as ciphertext, through a slot of registered memory.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "transport/rails/rdma/link_cipher.h"
#include "transport/rails/rdma/queue_pair.h"
#include "transport/rails/rdma/rdma_route.h"
#include "transport/rails/sockets.h"
#include "transport/rails/stream_link.h"

namespace encke::transport {

class RdmaLink : public StreamLink {
 public:
  Transport transport() const override { return v1::Traffic::RDMA; }
  std::string address() const override { return other_.host(); }
  size_t window() const override { return window_; }
  bool concurrent() const override { return true; }

  void Watch(Poller& poller) override;
  Event Next() override;
  bool Probe() override;
  bool ready() const override { return connected_ && health().ok() && queues_->CanSend(); }
  void Send(const Frame& frame) override { Fail(queues_->Send(frame)); }

  void BeginTransfer(const TransferMemory& memory) override;
  void EndTransfer() override;
  // The chunk's slot, or on an encrypted link, memory that no NIC can reach.
  std::span<char> StagingBuffer(const Frame::Chunk& chunk) override;
  bool MovesInPlace(uint64_t offset) const override;
  void RegisterAhead(uint64_t offset) override { RegistrationAt(offset); }
  // Copies the chunk into its slot, unless the source can be registered. On an encrypted link the
  // copy is ciphertext, and `chunk` gets its tag.
  absl::StatusOr<std::span<const char>> StageChunk(Frame::Chunk& chunk,
                                                   std::span<const char> bytes) override;

 protected:
  RdmaLink(Fd socket, const std::optional<Preamble>& dialed, const SocketAddress& other,
           const TlsContextPtr& tls)
      : StreamLink(std::move(socket), dialed, tls), other_(other) {}

  // A chunk that the NIC has written, or is about to write, to the sink or to a slot.
  struct NicChunk {
    Frame::Chunk notice;
    std::span<const char> bytes;
    bool in_place;
    bool on_device = false;
  };

  // Advances the link's setup without blocking.
  virtual absl::Status SetUp() = 0;
  virtual Event ReadDone() { return {}; }
  // The ibv_access_flags that this end needs on its source or its sink. Unset if the NIC must not
  // touch that memory.
  virtual std::optional<int> BufferAccess(bool is_source) const = 0;

  bool socket_ready() const { return StreamLink::ready(); }
  void SendOnSocket(const Frame& frame) { StreamLink::Send(frame); }
  // Creates up to `max_slots` slots and the queue pair. Returns false until the route is resolved.
  absl::StatusOr<bool> Open(size_t max_slots, int slot_access);
  Frame::Offer MakeOffer() const;
  void SendOffer(Frame::Offer offer);
  // `nodes` is the node's offer, which is `other` on the caller.
  absl::Status Connect(const Frame::Offer& other, const Frame::Offer& nodes);
  // Whether the link could be encrypted, but is not, because both ends trust the fabric.
  bool is_trusted() const { return tls() && connected_ && !cipher_; }
  // These two return null if the chunk cannot go there directly. A result lasts for the transfer.
  const Registration* BufferRegistration(const Frame::Chunk& chunk);
  const Registration* DeviceRegistration(const Frame::Chunk& chunk);
  struct RegisteredChunk {
    std::span<const char> bytes;
    const Registration& registration;
  };
  // `staged` comes from StageChunk.
  absl::StatusOr<RegisteredChunk> InRegisteredMemory(const Frame::Chunk& chunk,
                                                     std::span<const char> staged);
  Event DeliverNext(std::deque<NicChunk>& chunks);
  std::span<char> Slot(const Frame::Chunk& chunk) const;
  uint64_t SlotOffset(uint64_t ticket) const;

  // In this order, so that the queue pair is destroyed before the memory that it accesses.
  std::optional<LockedMemory> slots_;
  std::set<std::shared_ptr<Registration>> in_use_;
  std::optional<std::shared_ptr<Registration>> device_registration_;
  std::unique_ptr<LinkCipher> cipher_;
  std::unique_ptr<QueuePair> queues_;
  size_t window_ = 0;
  uint32_t max_mtu_bytes_ = UINT32_MAX;
  // Whether this end is willing to skip encryption. It is set before the offers are compared.
  bool trusts_fabric_ = false;
  bool connected_ = false;
  std::deque<NicChunk> written_;
  // The only frame that arrives on the socket: the other end's offer or rejection.
  std::optional<Frame> socket_frame_;

 private:
  Frame::Offer::Protection protection() const;
  // The piece of the transfer's memory that holds this offset. Empty if it is not to be registered.
  std::span<const char> PieceAt(uint64_t offset) const;
  std::shared_ptr<Registration> RegistrationAt(uint64_t offset);

  const SocketAddress other_;
  std::optional<RdmaRoute> route_;
  RdmaPath path_;
  std::shared_ptr<EventFd> port_event_;
  TransferMemory memory_;
  // For memory that comes without a cache of its own. What the NIC may access is also in `in_use_`.
  Registrations temporary_;
};

}  // namespace encke::transport
