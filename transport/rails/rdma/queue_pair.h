// A reliable RDMA connection: small messages with credit-based flow control, and READ and WRITE.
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

// Zeroed memory that is registered with an RDMA device.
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
  // READs and WRITEs are split into pieces, whose completions show that a slow path is alive.
  static constexpr uint64_t kPieceBytes = 256 * 1024;
  static constexpr size_t kMaxWindow = 8;

  // Posts every receive buffer, so that the other end may send as soon as it has connected.
  static absl::StatusOr<std::unique_ptr<QueuePair>> Create(const RdmaPath& path);
  QueuePair(const QueuePair&) = delete;
  // Fences the connection: afterwards the NIC accesses no memory for it.
  ~QueuePair();

  // This end's offer. RdmaLink adds the slots and the protection.
  const Frame::Offer& offer() const { return offer_; }
  // Unless `cipher` is null, it encrypts every message, and outlives the queue pair.
  absl::Status Connect(const Frame::Offer& other, const ibv_ah_attr& address, LinkCipher* cipher);

  // Whether the other end has a receive posted, so that it will not answer "receiver not ready".
  bool CanSend() const;
  absl::Status Send(const Frame& frame);
  // Up to kMaxWindow chunks may be read at once, and one written before each message.
  absl::Status Read(std::span<char> into, uint32_t local_key, RemoteMemory from);
  absl::Status Write(std::span<const char> bytes, uint32_t local_key, RemoteMemory to);
  // See Link::Probe.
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
  absl::StatusOr<Completion> ConsumeMessage(uint32_t size_bytes);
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
  size_t send_queue_length_ = 0;

  // Counts of messages, which wrap around. Each message that is sent carries `consumed_` as credit.
  uint32_t sent_ = 0;
  uint32_t sends_completed_ = 0;
  uint32_t consumed_by_peer_ = 0;
  uint32_t consumed_ = 0;
  uint32_t consumed_and_reported_ = 0;
};

}  // namespace encke::transport
