// The TCP rail, on which each chunk's bytes follow its frame.
#include <linux/tcp.h>
#include <netinet/in.h>

#include "transport/checksum.h"
#include "transport/rails/rails.h"
#include "transport/rails/stream_link.h"

namespace encke::transport {
namespace {

class TcpLink final : public StreamLink {
 public:
  TcpLink(Fd socket, const std::optional<Preamble>& dialed, std::string address,
          const TlsContextPtr& tls, Transport transport)
      : StreamLink(std::move(socket), dialed, tls),
        address_(std::move(address)),
        transport_(transport) {}

  Transport transport() const override { return transport_; }
  std::string address() const override { return address_; }
  size_t window() const override { return 8; }

  Event Next() override {
    Pump();
    while (bytes_due_ > 0) {
      const size_t count =
          Receive(destination_.empty() ? Scratch(bytes_due_) : destination_.last(bytes_due_));
      if (count == 0) return {};
      bytes_due_ -= count;
    }
    if (!destination_.empty())
      return ReceivedChunk{ticket_, std::exchange(destination_, {}), in_place_};
    Event event = ReceiveFrame();
    if (const auto* frame = std::get_if<Frame>(&event)) bytes_due_ = frame->chunk().size_bytes();
    if (bytes_due_ <= kBlockBytes) return event;
    bytes_due_ = 0;
    Fail(absl::DataLossError("the other end sent a chunk that is too large"));
    return {};
  }

  bool Probe() override {
    tcp_info info{};
    socklen_t length = sizeof info;
    getsockopt(socket(), IPPROTO_TCP, TCP_INFO, &info, &length);
    const uint64_t answered_bytes = info.tcpi_bytes_acked + info.tcpi_bytes_received;
    // A peer whose receive window is full is alive, so that counts as an answer. Before Linux 5.4
    // the window always reads as full, which errs on the side of keeping the link.
    const bool window_full = info.tcpi_unacked == 0 && info.tcpi_snd_wnd < info.tcpi_snd_mss;
    return std::exchange(answered_bytes_, answered_bytes) != answered_bytes || window_full;
  }

  void BeginTransfer(const TransferMemory& /*memory*/) override {}

  void EndTransfer() override {
    CopyBacklog();
    destination_ = {};
  }

  absl::Status SendChunk(Frame frame, std::span<const char> bytes) override {
    SendWith(frame, bytes, -1);
    return absl::OkStatus();
  }

  absl::Status ReceiveChunk(const Frame::Chunk& chunk, const Sink& destination) override {
    const auto* memory = std::get_if<std::span<char>>(&destination);
    ticket_ = chunk.ticket();
    in_place_ = memory != nullptr;
    destination_ = in_place_ ? *memory : Scratch(chunk.size_bytes());
    return absl::OkStatus();
  }

 private:
  std::span<char> Scratch(size_t size_bytes) {
    if (scratch_.size() < size_bytes) scratch_.resize(size_bytes);
    return std::span(scratch_).first(size_bytes);
  }

  const std::string address_;
  const Transport transport_;
  uint64_t answered_bytes_ = 0;
  std::string scratch_;

  // The chunk that is being received. If `destination_` is empty, its bytes are discarded.
  size_t bytes_due_ = 0;
  std::span<char> destination_;
  uint64_t ticket_ = 0;
  bool in_place_ = false;
};

}  // namespace

std::unique_ptr<Link> TcpLinkOn(Fd socket, std::string address, const TlsContextPtr& tls,
                                Transport transport) {
  return std::make_unique<TcpLink>(std::move(socket), std::nullopt, std::move(address), tls,
                                   transport);
}

absl::StatusOr<std::unique_ptr<Link>> DialRelay(const SocketAddress& relay,
                                                const std::string& route,
                                                const TlsContextPtr& tls) {
  ENCKE_ASSIGN(Fd socket, ConnectTcp(relay, std::nullopt));
  return std::make_unique<TcpLink>(std::move(socket), Preamble{Preamble::Service::kData, route},
                                   relay.host(), tls, v1::Traffic::RELAY);
}

absl::StatusOr<std::unique_ptr<Link>> DialTcp(const SocketAddress& to,
                                              const std::optional<SocketAddress>& from,
                                              const TlsContextPtr& tls) {
  ENCKE_ASSIGN(Fd socket, ConnectTcp(to, from));
  return std::make_unique<TcpLink>(std::move(socket), Preamble(), to.host(), tls, v1::Traffic::TCP);
}

}  // namespace encke::transport
