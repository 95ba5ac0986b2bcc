#include "transport/rails/rdma/queue_pair.h"

#include <endian.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <random>
#include <thread>

#include "base/status.h"
#include "transport/checksum.h"

namespace encke::transport {
namespace {

// Each end has this many receive buffers, and as many send buffers. A message holds the count of
// messages that its sender has consumed, and then a frame, unless it only returns credits. On an
// encrypted link all of that is ciphertext, and a tag follows.
constexpr uint32_t kRingMessages = 32;
constexpr size_t kMessageBytes = 1024;
constexpr size_t kCreditBytes = sizeof(uint32_t);

constexpr size_t kPiecesPerChunk = kBlockBytes / QueuePair::kPieceBytes;
constexpr size_t kSendQueueDepth =
    kRingMessages * (1 + kPiecesPerChunk) + (QueuePair::kMaxWindow + 1) * kPiecesPerChunk;

// An unacknowledged packet is resent after 4.096 µs × 2^16, or 268 ms. Soft-RoCE would treat 7
// retries as unlimited.
constexpr uint8_t kAckTimeoutExponent = 16;
constexpr uint8_t kRetries = 6;
constexpr int kMaxReadsInFlight = 8;
constexpr uint32_t kPacketNumbers = 1 << 24;
constexpr int kMaxBeingDestroyed = 64;

absl::Status VerbsError(int number, const char* what) {
  return number == 0 ? absl::OkStatus()
                     : absl::UnavailableError(absl::ErrnoToStatus(number, what).message());
}

}  // namespace

absl::StatusOr<LockedMemory> LockedMemory::Create(std::shared_ptr<RdmaDevice> device,
                                                  uint64_t size_bytes, int access) {
  ENCKE_ASSIGN(const Fd file, CreateMemoryFile("encke-rdma", size_bytes));
  ENCKE_ASSIGN(Mapping mapping, Mapping::Create(file.get(), size_bytes));
  ENCKE_ASSIGN(auto registration, Registration::Create(std::move(device), mapping.bytes(), access));
  return LockedMemory{std::move(mapping), std::move(registration)};
}

absl::StatusOr<std::unique_ptr<QueuePair>> QueuePair::Create(const RdmaPath& path) {
  ENCKE_ASSIGN(
      LockedMemory messages,
      LockedMemory::Create(path.device, 2 * kRingMessages * kMessageBytes, IBV_ACCESS_LOCAL_WRITE));
  std::unique_ptr<QueuePair> pair(new QueuePair(path, std::move(messages)));
  ENCKE_TRY(pair->Open());
  return pair;
}

absl::Status QueuePair::Open() {
  ibv_pd* domain = path_.device->domain();
  channel_.reset(ibv_create_comp_channel(domain->context));
  if (!channel_) return SystemError("cannot create a completion channel");
  ENCKE_TRY(MakeNonBlocking(channel_->fd));
  completions_.reset(
      ibv_create_cq(domain->context, kSendQueueDepth + kRingMessages, nullptr, channel_.get(), 0));
  if (!completions_) return SystemError("cannot create a completion queue (see ulimit -l)");
  ENCKE_TRY(VerbsError(ibv_req_notify_cq(completions_.get(), 0), "cannot arm the queue"));
  ibv_qp_init_attr shape{.send_cq = completions_.get(),
                         .recv_cq = completions_.get(),
                         .cap = {.max_send_wr = kSendQueueDepth,
                                 .max_recv_wr = kRingMessages,
                                 .max_send_sge = 1,
                                 .max_recv_sge = 1},
                         .qp_type = IBV_QPT_RC,
                         .sq_sig_all = 1};
  pair_.reset(ibv_create_qp(domain, &shape));
  if (!pair_) return SystemError("cannot create a queue pair (see ulimit -l)");
  ibv_qp_attr initial{.qp_state = IBV_QPS_INIT,
                      .qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
                      .pkey_index = path_.partition_index,
                      .port_num = path_.address.port_num};
  ENCKE_TRY(Modify(initial, IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT));
  for (uint32_t number = 0; number < kRingMessages; ++number) ENCKE_TRY(PostReceive(number));

  const ibv_device_attr& limits = path_.device->limits();
  offer_.set_queue_pair(pair_->qp_num);
  // Random, so that an earlier queue pair's late packets are not mistaken for this one's.
  offer_.set_first_packet(std::random_device()() % kPacketNumbers);
  offer_.set_mtu(path_.mtu);
  offer_.set_reads(
      std::min({kMaxReadsInFlight, limits.max_qp_rd_atom, limits.max_qp_init_rd_atom}));
  return absl::OkStatus();
}

absl::Status QueuePair::Connect(const Frame::Offer& other, const ibv_ah_attr& address,
                                LinkCipher* cipher) {
  cipher_ = cipher;
  const auto reads = static_cast<uint8_t>(std::min(offer_.reads(), other.reads()));
  ibv_qp_attr receiving{.qp_state = IBV_QPS_RTR,
                        .path_mtu = static_cast<ibv_mtu>(std::min(offer_.mtu(), other.mtu())),
                        .rq_psn = other.first_packet(),
                        .dest_qp_num = other.queue_pair(),
                        .ah_attr = address,
                        .max_dest_rd_atomic = reads};
  ENCKE_TRY(Modify(receiving, IBV_QP_PATH_MTU | IBV_QP_RQ_PSN | IBV_QP_DEST_QPN | IBV_QP_AV |
                                  IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
  // Credits ensure that the receiver is always ready, so "receiver not ready" is never retried.
  ibv_qp_attr sending{.qp_state = IBV_QPS_RTS,
                      .sq_psn = offer_.first_packet(),
                      .max_rd_atomic = reads,
                      .timeout = kAckTimeoutExponent,
                      .retry_cnt = kRetries,
                      .rnr_retry = 0};
  return Modify(sending, IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT |
                             IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY);
}

// A queue pair that has been reset accesses no memory, so another thread can destroy it. That is
// needed: Soft-RoCE blocks there for up to 50 s while packets are stuck in a NIC that cannot send.
QueuePair::~QueuePair() {
  static std::atomic<int> being_destroyed = 0;
  if (!pair_ || !Modify({.qp_state = IBV_QPS_ERR}, 0).ok() ||
      !Modify({.qp_state = IBV_QPS_RESET}, 0).ok() || being_destroyed >= kMaxBeingDestroyed) {
    return;
  }
  ++being_destroyed;
  std::thread([device = path_.device, channel = std::move(channel_),
               completions = std::move(completions_), pair = std::move(pair_)]() mutable {
    pair.reset();
    completions.reset();
    channel.reset();
    --being_destroyed;
  }).detach();
}

absl::Status QueuePair::Modify(ibv_qp_attr attributes, int mask) {
  return VerbsError(ibv_modify_qp(pair_.get(), &attributes, mask | IBV_QP_STATE),
                    "cannot set up a queue pair");
}

// One receive is reserved for a message that only returns credits, or both ends could deadlock.
bool QueuePair::CanSend() const {
  return sent_ - consumed_by_peer_ < kRingMessages - 1 && sent_ - sends_completed_ < kRingMessages;
}

absl::Status QueuePair::Send(const Frame& frame) { return PostMessage(&frame); }

absl::Status QueuePair::Read(std::span<char> into, uint32_t local_key, RemoteMemory from) {
  return PostPieces(IBV_WR_RDMA_READ, into, local_key, from);
}

absl::Status QueuePair::Write(std::span<const char> bytes, uint32_t local_key, RemoteMemory to) {
  return PostPieces(IBV_WR_RDMA_WRITE, bytes, local_key, to);
}

absl::StatusOr<bool> QueuePair::Probe() {
  // An empty WRITE needs no key and no receive, so the NIC answers even for a stalled process.
  if (send_queue_length_ == 0 && !CanSend()) {
    ENCKE_TRY(Post(Work::kPiece, {.opcode = IBV_WR_RDMA_WRITE}, {}, 0));
  }
  return std::exchange(answered_, false);
}

absl::StatusOr<QueuePair::Completion> QueuePair::Next() {
  if (std::exchange(notified_, false)) {
    ibv_cq* queue = nullptr;
    void* context = nullptr;
    if (ibv_get_cq_event(channel_.get(), &queue, &context) == 0) {
      ibv_ack_cq_events(queue, 1);
      ENCKE_TRY(VerbsError(ibv_req_notify_cq(queue, 0), "cannot arm the queue"));
    }
  }
  while (true) {
    ibv_wc done{};
    const int count = ibv_poll_cq(completions_.get(), 1, &done);
    if (count < 0) return absl::UnavailableError("its completion queue has failed");
    if (count == 0) {
      ENCKE_TRY(ReturnCredits());
      return Completion();
    }
    ENCKE_ASSIGN(Completion completion, Complete(done));
    if (!std::holds_alternative<std::monostate>(completion)) return completion;
  }
}

absl::StatusOr<QueuePair::Completion> QueuePair::Complete(const ibv_wc& done) {
  if (done.status != IBV_WC_SUCCESS) return absl::UnavailableError(ibv_wc_status_str(done.status));
  answered_ = true;
  const auto work = static_cast<Work>(done.wr_id);
  if (work == Work::kReceive) return ConsumeMessage(done.byte_len);
  --send_queue_length_;
  if (work == Work::kSend) ++sends_completed_;
  return work == Work::kLastRead ? Completion(ReadDone()) : Completion();
}

absl::StatusOr<QueuePair::Completion> QueuePair::ConsumeMessage(uint32_t size_bytes) {
  std::span<const char> message = Message(consumed_ % kRingMessages).first(size_bytes);
  std::array<char, kMessageBytes> plain;
  if (cipher_ != nullptr) {
    ENCKE_TRY(cipher_->DecryptMessage(message, plain));
    size_bytes -= LinkCipher::kTagBytes;
    message = std::span(plain).first(size_bytes);
  }
  Frame frame;
  const bool has_frame = size_bytes > kCreditBytes;
  if (size_bytes < kCreditBytes ||
      (has_frame && !frame.ParseFromArray(message.data() + kCreditBytes + 1,
                                          static_cast<int>(size_bytes - kCreditBytes - 1)))) {
    return absl::DataLossError("the other end speaks another protocol");
  }
  std::memcpy(&consumed_by_peer_, message.data(), kCreditBytes);
  consumed_by_peer_ = le32toh(consumed_by_peer_);
  ENCKE_TRY(PostReceive(consumed_++));
  return has_frame ? Completion(std::move(frame)) : Completion();
}

absl::Status QueuePair::ReturnCredits() {
  const bool has_room =
      sent_ - consumed_by_peer_ < kRingMessages && sent_ - sends_completed_ < kRingMessages;
  if (!has_room || consumed_ - consumed_and_reported_ < kRingMessages / 2) return absl::OkStatus();
  return PostMessage(nullptr);
}

std::span<char> QueuePair::Message(size_t index) const {
  return messages_.mapping.bytes().subspan(index * kMessageBytes, kMessageBytes);
}

absl::Status QueuePair::PostReceive(uint32_t number) {
  ibv_sge part{reinterpret_cast<uintptr_t>(Message(number % kRingMessages).data()), kMessageBytes,
               messages_.registration->local_key()};
  ibv_recv_wr request{
      .wr_id = static_cast<uint64_t>(Work::kReceive), .sg_list = &part, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  return VerbsError(ibv_post_recv(pair_.get(), &request, &refused), "cannot post a receive");
}

absl::Status QueuePair::PostMessage(const Frame* frame) {
  const std::span<char> wire = Message(kRingMessages + sent_ % kRingMessages);
  std::array<char, kMessageBytes - LinkCipher::kTagBytes> plain;
  const std::span<char> buffer = cipher_ != nullptr ? std::span<char>(plain) : wire;
  const uint32_t credits = htole32(consumed_);
  std::memcpy(buffer.data(), &credits, kCreditBytes);
  size_t size_bytes = kCreditBytes;
  if (frame != nullptr) {
    // A marker byte distinguishes an empty frame from no frame.
    buffer[size_bytes++] = 1;
    if (!frame->SerializeToArray(&buffer[size_bytes],
                                 static_cast<int>(buffer.size() - size_bytes))) {
      return absl::InternalError("a frame does not fit in a message");
    }
    size_bytes += frame->GetCachedSize();
  }
  if (cipher_ != nullptr) {
    const std::span<const char> message = buffer.first(size_bytes);
    size_bytes += LinkCipher::kTagBytes;
    ENCKE_TRY(cipher_->EncryptMessage(message, wire.first(size_bytes)));
  }
  ++sent_;
  consumed_and_reported_ = consumed_;
  return Post(Work::kSend, {.opcode = IBV_WR_SEND}, wire.first(size_bytes),
              messages_.registration->local_key());
}

absl::Status QueuePair::PostPieces(ibv_wr_opcode opcode, std::span<const char> local,
                                   uint32_t local_key, RemoteMemory remote) {
  for (uint64_t offset = 0; offset < local.size(); offset += kPieceBytes) {
    const uint64_t left_bytes = local.size() - offset;
    const bool ends_read = opcode == IBV_WR_RDMA_READ && left_bytes <= kPieceBytes;
    ibv_send_wr request{.opcode = opcode};
    request.wr.rdma.remote_addr = remote.address + offset;
    request.wr.rdma.rkey = remote.key;
    ENCKE_TRY(Post(ends_read ? Work::kLastRead : Work::kPiece, request,
                   local.subspan(offset, std::min(left_bytes, kPieceBytes)), local_key));
  }
  return absl::OkStatus();
}

absl::Status QueuePair::Post(Work work, ibv_send_wr request, std::span<const char> local,
                             uint32_t key) {
  ibv_sge part{reinterpret_cast<uintptr_t>(local.data()), static_cast<uint32_t>(local.size()), key};
  request.wr_id = static_cast<uint64_t>(work);
  request.sg_list = &part;
  request.num_sge = local.empty() ? 0 : 1;
  ibv_send_wr* refused = nullptr;
  ++send_queue_length_;
  return VerbsError(ibv_post_send(pair_.get(), &request, &refused), "cannot post work");
}

}  // namespace encke::transport
