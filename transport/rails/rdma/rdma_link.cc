#include "transport/rails/rdma/rdma_link.h"

#include <bit>
#include <cstring>

#include "base/status.h"
#include "transport/checksum.h"

namespace encke::transport {
namespace {

// Below this size, copying through the slots is faster than registering the buffer.
constexpr uint64_t kMinDirectBytes = 256 * kKiB;

// A link takes at most a quarter of the memlock limit, which leaves some for other links.
size_t SlotsFor(const ibv_port_attr& port) {
  // A port with one lane of under 25 Gb/s is kept busy by fewer chunks, and then loses fewer.
  constexpr uint8_t kOneLane = 1;
  constexpr uint8_t kLaneOf25Gbps = 32;
  const bool is_slow = port.active_width == kOneLane && port.active_speed < kLaneOf25Gbps;
  const uint64_t fit = MemlockLimitBytes().value_or(UINT64_MAX) / 4 / kBlockBytes;
  return std::clamp<uint64_t>(fit, 1, QueuePair::kMaxWindow / (is_slow ? 2 : 1));
}

}  // namespace

absl::StatusOr<bool> RdmaLink::Open(size_t max_slots, int slot_access) {
  if (!route_) {
    ENCKE_ASSIGN(const SocketAddress own, OwnAddress(socket()));
    ENCKE_ASSIGN(route_, RdmaRoute::Begin(own, other_));
  }
  ENCKE_ASSIGN(std::optional<RdmaPath> path, route_->Advance());
  if (!path) return false;
  path_ = *std::move(path);
  route_.reset();
  // IBV_MTU_256 is 1, and each after it is twice the size.
  path_.mtu = static_cast<ibv_mtu>(std::min<int>(path_.mtu, std::bit_width(max_mtu_bytes_ / 256)));
  ENCKE_ASSIGN(port_event_, path_.device->WatchPorts());
  ENCKE_ASSIGN(const ibv_port_attr port, path_.device->QueryPort(path_.address.port_num));
  if (port.max_msg_sz < QueuePair::kPieceBytes) {
    return absl::UnavailableError(
        absl::StrCat("the device moves only ", FormatBytes(port.max_msg_sz), " at a time"));
  }
  for (window_ = std::min(max_slots, SlotsFor(port));; window_ /= 2) {
    absl::StatusOr<LockedMemory> slots =
        LockedMemory::Create(path_.device, window_ * kBlockBytes, slot_access);
    if (!slots.ok() && window_ == 1) return slots.status();
    if (!slots.ok()) continue;
    slots_.emplace(*std::move(slots));
    break;
  }
  ENCKE_ASSIGN(queues_, QueuePair::Create(path_));
  return true;
}

Frame::Offer RdmaLink::MakeOffer() const {
  Frame::Offer offer = queues_->offer();
  offer.set_slots(window_);
  offer.set_protection(protection());
  offer.set_needs_grh(path_.address.is_global != 0);
  return offer;
}

void RdmaLink::SendOffer(Frame::Offer offer) {
  Frame frame;
  *frame.mutable_offer() = std::move(offer);
  SendOnSocket(frame);
}

Frame::Offer::Protection RdmaLink::protection() const {
  if (!tls()) return Frame::Offer::PROTECTION_UNSPECIFIED;
  return trusts_fabric_ ? Frame::Offer::TRUSTED : Frame::Offer::ENCRYPTED;
}

absl::Status RdmaLink::Connect(const Frame::Offer& other, const Frame::Offer& nodes) {
  if (other.slots() == 0) return absl::DataLossError("the other end speaks another protocol");
  window_ = std::min<size_t>(window_, other.slots());
  ENCKE_ASSIGN(const bool encrypted, MustEncrypt(protection(), other.protection()));
  if (encrypted) {
    ENCKE_ASSIGN(cipher_, LinkCipher::Create(*tls()));
  }
  return queues_->Connect(other, AgreedAddress(path_.address, other, nodes), cipher_.get());
}

void RdmaLink::Watch(Poller& poller) {
  StreamLink::Watch(poller);
  if (route_) route_->Watch(poller);
  if (!queues_) return;
  queues_->Watch(poller);
  port_event_->Watch(poller);
}

Link::Event RdmaLink::Next() {
  if (!written_.empty()) return DeliverNext(written_);
  // Deliver the completions that have arrived, even if the connection has failed since.
  absl::Status queue_health;
  while (queues_ && health().ok()) {
    absl::StatusOr<QueuePair::Completion> done = queues_->Next();
    queue_health = done.status();
    if (!done.ok() || std::holds_alternative<std::monostate>(*done)) break;
    if (auto* frame = std::get_if<Frame>(&*done)) return std::move(*frame);
    if (Event event = ReadDone(); std::holds_alternative<ReceivedChunk>(event)) return event;
  }
  // Check the socket and the port first: they may give a better reason than the queue pair's error.
  Pump();
  if (Event event = ReceiveFrame(); std::holds_alternative<Frame>(event)) {
    if (socket_frame_) Fail(absl::DataLossError("the other end speaks another protocol"));
    socket_frame_ = std::get<Frame>(std::move(event));
  }
  if (queues_ && (port_event_->Consume() || !queue_health.ok())) {
    Fail(path_.device->QueryPort(path_.address.port_num).status());
  }
  Fail(queue_health);
  if (!connected_ && health().ok()) Fail(SetUp());
  return {};
}

bool RdmaLink::Probe() {
  const absl::StatusOr<bool> answered = queues_->Probe();
  Fail(answered.status());
  return answered.value_or(false);
}

void RdmaLink::BeginTransfer(const TransferMemory& memory) {
  memory_ = memory;
  if (memory_.registrations == nullptr) memory_.registrations = &temporary_;
}

void RdmaLink::EndTransfer() {
  memory_ = {};
  in_use_.clear();
  temporary_.Clear();
  device_registration_.reset();
  written_.clear();
}

uint64_t RdmaLink::SlotOffset(uint64_t ticket) const { return ticket % window_ * kBlockBytes; }

std::span<char> RdmaLink::Slot(const Frame::Chunk& chunk) const {
  return slots_->mapping.bytes().subspan(SlotOffset(chunk.ticket()), chunk.size_bytes());
}

std::span<char> RdmaLink::StagingBuffer(const Frame::Chunk& chunk) {
  return cipher_ ? StreamLink::StagingBuffer(chunk) : Slot(chunk);
}

std::span<const char> RdmaLink::PieceAt(uint64_t offset) const {
  if (cipher_ || memory_.memory.size() < kMinDirectBytes || !BufferAccess(memory_.is_source)) {
    return {};
  }
  const std::span rest = memory_.memory.subspan(offset / kRegistrationBytes * kRegistrationBytes);
  return rest.first(std::min<uint64_t>(rest.size(), kRegistrationBytes));
}

std::shared_ptr<Registration> RdmaLink::RegistrationAt(uint64_t offset) {
  const std::span<const char> piece = PieceAt(offset);
  if (piece.empty()) return nullptr;
  return memory_.registrations->FindOrAdd(path_.device, piece,
                                          BufferAccess(memory_.is_source).value_or(0));
}

bool RdmaLink::MovesInPlace(uint64_t offset) const {
  if (memory_.dma_buf >= 0 && !cipher_) return true;
  const std::span<const char> piece = PieceAt(offset);
  return !piece.empty() && memory_.registrations->Find(*path_.device, piece,
                                                       BufferAccess(memory_.is_source).value_or(0));
}

const Registration* RdmaLink::BufferRegistration(const Frame::Chunk& chunk) {
  return in_use_.insert(RegistrationAt(chunk.offset())).first->get();
}

const Registration* RdmaLink::DeviceRegistration(const Frame::Chunk& chunk) {
  if (cipher_ || memory_.dma_buf < 0 || chunk.size_bytes() != kBlockBytes) return nullptr;
  if (!device_registration_) {
    device_registration_ = Registration::OfDmaBuf(
        path_.device, memory_.dma_buf,
        memory_.memory.first(memory_.memory.size() / kBlockBytes * kBlockBytes));
  }
  return device_registration_->get();
}

absl::StatusOr<std::span<const char>> RdmaLink::StageChunk(Frame::Chunk& chunk,
                                                           std::span<const char> bytes) {
  if (RegistrationAt(chunk.offset())) return bytes;
  const std::span<char> slot = Slot(chunk);
  if (cipher_) {
    ENCKE_TRY(cipher_->EncryptChunk(bytes, slot, chunk));
  } else if (slot.data() != bytes.data()) {
    std::memcpy(slot.data(), bytes.data(), bytes.size());
  }
  return slot;
}

absl::StatusOr<RdmaLink::RegisteredChunk> RdmaLink::InRegisteredMemory(
    const Frame::Chunk& chunk, std::span<const char> staged) {
  if (staged.data() == Slot(chunk).data()) return RegisteredChunk{staged, *slots_->registration};
  if (const Registration* direct = BufferRegistration(chunk))
    return RegisteredChunk{staged, *direct};
  return absl::UnavailableError("the buffer's memory was replaced while it was being sent");
}

Link::Event RdmaLink::DeliverNext(std::deque<NicChunk>& chunks) {
  NicChunk chunk = std::move(chunks.front());
  chunks.pop_front();
  ReceivedChunk received{.ticket = chunk.notice.ticket(),
                         .bytes = chunk.bytes,
                         .in_place = chunk.in_place,
                         .on_device = chunk.on_device};
  if (cipher_) {
    received.decrypt =
        std::bind_front(&LinkCipher::DecryptChunk, cipher_.get(), chunk.notice, chunk.bytes);
  }
  return received;
}

}  // namespace encke::transport
