// The RDMA rail. The caller moves all the bytes: it pulls with READ, and pushes with WRITE into the
// node's slots. So no peer can write to a buffer directly, or access the caller's memory at all.
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "rpc/status.h"
#include "transport/rails/rails.h"
#include "transport/rails/rdma/rdma_link.h"

namespace encke::transport {
namespace {

// A new link first moves several full packets each way, since a hello alone passes a small MTU.
constexpr uint64_t kProbeBytes = 16 * kKiB;

class RdmaCallerLink final : public RdmaLink {
 public:
  RdmaCallerLink(Fd socket, const SocketAddress& node, const TlsContextPtr& tls, uint32_t max_mtu,
                 bool trusts_fabric)
      : RdmaLink(std::move(socket), Preamble{Preamble::Service::kRdma}, node, tls) {
    max_mtu_bytes_ = max_mtu;
    trusts_fabric_ = trusts_fabric;
  }

  absl::Status SendChunk(Frame frame, std::span<const char> bytes) override {
    ENCKE_ASSIGN(const RegisteredChunk from, InRegisteredMemory(frame.chunk(), bytes));
    const RemoteMemory slot{node_slots_.address + SlotOffset(frame.chunk().ticket()),
                            node_slots_.key};
    Fail(queues_->Write(from.bytes, from.registration.local_key(), slot));
    // The NIC may place a WRITE's bytes in any order, but delivers this notice only after them all.
    if (health().ok()) Send(frame);
    return absl::OkStatus();
  }

  absl::Status ReceiveChunk(const Frame::Chunk& chunk, const Sink& destination) override {
    const Registration* device = DeviceRegistration(chunk);
    const Registration* direct = device != nullptr ? device : BufferRegistration(chunk);
    const std::span<char> into =
        direct != nullptr ? std::get<std::span<char>>(destination) : Slot(chunk);
    const uint32_t key = (direct != nullptr ? *direct : *slots_->registration).local_key();
    reading_.push_back(
        {chunk, into, /*in_place=*/direct != nullptr, /*on_device=*/device != nullptr});
    Fail(queues_->Read(into, key, {chunk.address(), chunk.key()}));
    return absl::OkStatus();
  }

 private:
  std::optional<int> BufferAccess(bool is_source) const override {
    return is_source ? 0 : IBV_ACCESS_LOCAL_WRITE;
  }

  absl::Status SetUp() override {
    if (!queues_ && socket_ready()) {
      ENCKE_ASSIGN(const bool open, Open(QueuePair::kMaxWindow, IBV_ACCESS_LOCAL_WRITE));
      if (open) SendOffer(MakeOffer());
    }
    if (!queues_ || !socket_frame_ || std::exchange(probing_, true)) return absl::OkStatus();
    if (const absl::Status rejection = rpc::FromRefusal(socket_frame_->rejection());
        !rejection.ok()) {
      return absl::UnavailableError("on the node, " + Printable(rejection.message()));
    }
    ENCKE_TRY(Connect(socket_frame_->offer(), socket_frame_->offer()));
    node_slots_ = {socket_frame_->offer().slots_address(), socket_frame_->offer().slots_key()};
    const std::span<char> probe = slots_->mapping.bytes().first(kProbeBytes);
    ENCKE_TRY(queues_->Write(probe, slots_->registration->local_key(), node_slots_));
    return queues_->Read(probe, slots_->registration->local_key(), node_slots_);
  }

  Event ReadDone() override {
    if (!std::exchange(connected_, true)) return {};
    return DeliverNext(reading_);
  }

  bool probing_ = false;
  RemoteMemory node_slots_{};
  std::deque<NicChunk> reading_;
};

class RdmaNodeLink final : public RdmaLink {
 public:
  RdmaNodeLink(Fd socket, const SocketAddress& caller, std::shared_ptr<RdmaService> service)
      : RdmaLink(std::move(socket), std::nullopt, caller, service->tls),
        service_(std::move(service)) {}

  // If the fabric is no longer trusted, the link fails, and the caller redials with encryption.
  void BeginTransfer(const TransferMemory& memory) override {
    if (is_trusted() && !service_->trusts_fabric())
      Fail(absl::AbortedError("the fabric is no longer trusted"));
    RdmaLink::BeginTransfer(memory);
  }

  absl::Status SendChunk(Frame frame, std::span<const char> bytes) override {
    ENCKE_ASSIGN(const RegisteredChunk from, InRegisteredMemory(frame.chunk(), bytes));
    frame.mutable_chunk()->set_address(reinterpret_cast<uintptr_t>(from.bytes.data()));
    frame.mutable_chunk()->set_key(from.registration.remote_key());
    Send(frame);
    return absl::OkStatus();
  }

  absl::Status ReceiveChunk(const Frame::Chunk& chunk, const Sink& /*destination*/) override {
    written_.push_back({chunk, Slot(chunk), /*in_place=*/false});
    return absl::OkStatus();
  }

 private:
  std::optional<int> BufferAccess(bool is_source) const override {
    return is_source ? std::optional<int>(IBV_ACCESS_REMOTE_READ) : std::nullopt;
  }

  // After a refusal the link stays open, so that the caller can read why.
  absl::Status SetUp() override {
    if (!socket_frame_ || refused_) return absl::OkStatus();
    const absl::Status status = Accept(socket_frame_->offer());
    if (status.ok()) return absl::OkStatus();
    refused_ = true;
    Frame answer;
    *answer.mutable_rejection() = rpc::ToRefusal(status);
    SendOnSocket(answer);
    // Callers keep retrying, so log a refusal only if it differs from the last one.
    if (std::exchange(service_->last_refusal, status) != status) {
      Log("cannot serve RDMA to ", address(), ": ", status.message());
    }
    return absl::OkStatus();
  }

  absl::Status Accept(const Frame::Offer& offer) {
    constexpr int kAccess =
        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
    ENCKE_ASSIGN(const bool open, Open(std::max(offer.slots(), 1U), kAccess));
    if (!open) return absl::OkStatus();
    trusts_fabric_ = service_->trusts_fabric && service_->trusts_fabric();
    Frame::Offer own = MakeOffer();
    own.set_slots_address(reinterpret_cast<uintptr_t>(slots_->mapping.bytes().data()));
    own.set_slots_key(slots_->registration->remote_key());
    if (service_->traffic_class) own.set_traffic_class(*service_->traffic_class);
    if (service_->service_level) own.set_service_level(*service_->service_level);
    ENCKE_TRY(Connect(offer, own));
    SendOffer(std::move(own));
    connected_ = true;
    return absl::OkStatus();
  }

  const std::shared_ptr<RdmaService> service_;
  bool refused_ = false;
};

}  // namespace

std::unique_ptr<Link> RdmaLinkOn(Fd socket, const SocketAddress& caller,
                                 std::shared_ptr<RdmaService> service) {
  return std::make_unique<RdmaNodeLink>(std::move(socket), caller, std::move(service));
}

absl::StatusOr<std::unique_ptr<Link>> DialRdma(const SocketAddress& to,
                                               const std::optional<SocketAddress>& from,
                                               const TlsContextPtr& tls, uint32_t max_mtu,
                                               bool trusts_fabric) {
  absl::StatusOr<Fd> socket = ConnectTcp(to, from);
  if (!socket.ok()) return WithUnusablePorts(socket.status());
  return std::make_unique<RdmaCallerLink>(*std::move(socket), to, tls, max_mtu, trusts_fabric);
}

}  // namespace encke::transport
