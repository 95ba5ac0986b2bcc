// What both ends of an RDMA link do. Private to this folder.
//
// A TCP socket on the same rail carries the two offers, and then stays open only to tell of the
// other end's departure. The connection manager's own handshake would do that too, but Soft-RoCE
// in Linux 6.1 goes deaf to it for good once it has tried to send on a link that is down.
//
// If that socket has TLS, the link is encrypted, unless both ends trust the fabric. Then every
// chunk goes through a slot as ciphertext, and no buffer is registered.
#pragma once

#include <deque>
#include <memory>
#include <optional>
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

  void Watch(Poller& poller) override;
  Event Next() override;
  bool Probe() override;
  bool ready() const override { return connected_ && health().ok() && queues_->CanSend(); }
  void Send(const Frame& frame) override { Fail(queues_->Send(frame)); }

  void Load(const TransferMemory& memory) override { memory_ = memory; }
  void Unload() override;
  // The chunk's slot, or on an encrypted link, memory that no NIC can reach.
  std::span<char> Room(const Frame::Chunk& chunk) override;

 protected:
  RdmaLink(Fd socket, bool connecting, const SocketAddress& other, const TlsContextPtr& tls)
      : StreamLink(std::move(socket), connecting, tls), other_(other) {}

  // A chunk that the NIC has put in place or in a slot, or is about to.
  struct Arrival {
    Frame::Chunk notice;
    std::span<const char> bytes;
    bool in_place;
  };

  // Takes the link's setup as far as it can go without waiting.
  virtual absl::Status SetUp() = 0;
  virtual Event ReadDone() { return {}; }

  bool socket_ready() const { return StreamLink::ready(); }
  void SendOnSocket(const Frame& frame) { StreamLink::Send(frame); }
  // Makes up to `max_slots` slots and the queues, once the route is known. Until then it is false.
  absl::StatusOr<bool> Open(size_t max_slots, int slot_access);
  // Sends this end's offer on the socket.
  void Offer(RemoteMemory slots);
  absl::Status Connect(const Frame::Offer& other);
  // Whether the link has keys, and does without them.
  bool is_trusted() const { return tls() && connected_ && !cipher_; }
  // The registration of the transfer's memory, or null if its chunks must go through the slots.
  const Registration* Direct(int access);
  // A chunk's bytes where the NIC can reach them, which may take a copy into its slot. If they are
  // encrypted, the notice gets their tag.
  struct Reachable {
    std::span<const char> bytes;
    const Registration& registration;
  };
  absl::StatusOr<Reachable> Expose(Frame::Chunk& chunk, std::span<const char> bytes, int access);
  // The landing, in plaintext. Nothing if the chunk is not authentic, which fails the link.
  Event Deliver(const Arrival& arrival);
  std::span<char> Slot(const Frame::Chunk& chunk) const;
  uint64_t SlotOffset(uint64_t ticket) const;

  // In this order, so that the queues go first, and the memory that they reach after them.
  std::optional<LockedMemory> slots_;
  std::optional<std::shared_ptr<Registration>> direct_;
  std::unique_ptr<LinkCipher> cipher_;
  std::unique_ptr<QueuePair> queues_;
  size_t window_ = 0;
  // In bytes.
  uint32_t max_mtu_ = UINT32_MAX;
  // Whether this end would do without encryption. It is set before the offers meet.
  bool trusts_fabric_ = false;
  bool connected_ = false;
  std::deque<Arrival> landed_;
  // The one frame that comes on the socket.
  std::optional<Frame> heard_;

 private:
  Frame::Offer::Protection protection() const;

  const SocketAddress other_;
  std::optional<RdmaRoute> route_;
  RdmaPath path_;
  std::shared_ptr<EventFd> port_trouble_;
  TransferMemory memory_;
};

}  // namespace encke::transport
