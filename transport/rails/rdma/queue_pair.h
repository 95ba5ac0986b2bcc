// A reliable RDMA connection's queues: small messages with flow control, READ and WRITE.
// Private to this folder.
#pragma once

#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "base/mapping.h"
#include "transport/engine/link.h"
#include "transport/rails/rdma/link_cipher.h"
#include "transport/rails/rdma/rdma_device.h"
#include "transport/rails/rdma/rdma_route.h"
#include "transport/rails/rdma/registration.h"

namespace encke::transport {

// Zeroed memory of its own, registered.
struct LockedMemory {
  static absl::StatusOr<LockedMemory> Create(std::shared_ptr<RdmaDevice> device,
                                             uint64_t size_bytes, int access);

  Mapping mapping;
  std::shared_ptr<Registration> registration;
};

struct RemoteMemory {
  uint64_t address;
  uint32_t key;
};

class QueuePair {
 public:
  // READs and WRITEs go in pieces, whose completions show that a slow path is alive.
  static constexpr uint64_t kPieceBytes = 256 * 1024;
  static constexpr size_t kMaxWindow = 4;

  // Posts every receive, so that it may be connected.
  static absl::StatusOr<std::unique_ptr<QueuePair>> Create(const RdmaPath& path);
  QueuePair(const QueuePair&) = delete;
  // Stops the NIC, and so is the fence.
  ~QueuePair();

  // Without the slots.
  const Frame::Offer& offer() const { return offer_; }
  // Unless `cipher` is null, it encrypts every message, and outlives the queue pair.
  absl::Status Connect(const Frame::Offer& other, LinkCipher* cipher);

  // The other end has a receive posted for a message, so it will never answer "not ready".
  bool CanSend() const;
  absl::Status Send(const Frame& frame);
  // Up to kMaxWindow chunks may be read at once, and one written before each message.
  absl::Status Read(std::span<char> into, uint32_t local_key, RemoteMemory from);
  absl::Status Write(std::span<const char> bytes, uint32_t local_key, RemoteMemory to);
  // As Link::Probe.
  absl::StatusOr<bool> Probe();

  struct ReadDone {};
  using Completion = std::variant<std::monostate, Frame, ReadDone>;
  void Watch(Poller& poller) { poller.Watch(channel_->fd, POLLIN, notified_); }
  // Reads complete in order.
  absl::StatusOr<Completion> Next();

 private:
  enum class Work : uint64_t { kReceive, kSend, kPiece, kLastRead };

  QueuePair(RdmaPath path, LockedMemory messages)
      : path_(std::move(path)), messages_(std::move(messages)) {}

  absl::Status Open();
  absl::Status Modify(ibv_qp_attr attributes, int mask);
  std::span<char> Message(size_t index) const;
  absl::Status PostReceive(uint32_t number);
  absl::Status PostMessage(const Frame* frame);
  absl::Status PostPieces(ibv_wr_opcode opcode, std::span<const char> local, uint32_t local_key,
                          RemoteMemory remote);
  absl::Status Post(Work work, ibv_send_wr request, std::span<const char> local, uint32_t key);
  absl::StatusOr<Completion> Complete(const ibv_wc& done);
  absl::StatusOr<Completion> TakeMessage(uint32_t size_bytes);
  absl::Status ReturnCredits();

  const RdmaPath path_;
  const LockedMemory messages_;
  UniqueHandle<ibv_comp_channel, ibv_destroy_comp_channel> channel_;
  UniqueHandle<ibv_cq, ibv_destroy_cq> completions_;
  UniqueHandle<ibv_qp, ibv_destroy_qp> pair_;
  Frame::Offer offer_;
  LinkCipher* cipher_ = nullptr;
  bool notified_ = false;
  bool answered_ = false;
  // In the send queue.
  size_t outstanding_ = 0;

  // Running counts of messages, which wrap. Each message tells the other end of `taken_`.
  uint32_t sent_ = 0;
  uint32_t sends_completed_ = 0;
  uint32_t taken_by_peer_ = 0;
  uint32_t taken_ = 0;
  uint32_t taken_and_told_ = 0;
};

}  // namespace encke::transport
