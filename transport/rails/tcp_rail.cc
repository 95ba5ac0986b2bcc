// The TCP rail, on which each chunk's bytes follow its frame.
#include <linux/tcp.h>
#include <netinet/in.h>

#include <cstddef>

#include "base/status.h"
#include "transport/checksum.h"
#include "transport/engine/poller.h"
#include "transport/rails/rails.h"
#include "transport/rails/stream_link.h"

namespace encke::transport {
namespace {

class TcpLink final : public StreamLink {
 public:
  TcpLink(Fd socket, bool connecting, std::string address, const TlsContextPtr& tls)
      : StreamLink(std::move(socket), connecting, tls), address_(std::move(address)) {}

  Transport transport() const override { return v1::Traffic::TCP; }
  std::string address() const override { return address_; }
  size_t window() const override { return 8; }

  Event Next() override {
    Pump();
    while (bytes_due_ > 0) {
      const size_t count = Receive(room_.empty() ? Staging(bytes_due_) : room_.last(bytes_due_));
      if (count == 0) return {};
      bytes_due_ -= count;
    }
    if (!room_.empty()) {
      return Landing{ticket_, std::exchange(room_, {}), in_place_};
    }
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
    // Before Linux 5.4 the window reads as 0, which errs on the side of patience.
    const bool held_back = info.tcpi_unacked == 0 && info.tcpi_snd_wnd < info.tcpi_snd_mss;
    return std::exchange(answered_bytes_, answered_bytes) != answered_bytes || held_back;
  }

  void Load(const TransferMemory& /*memory*/) override {}

  void Unload() override {
    CopyBacklog();
    room_ = {};
  }

  std::span<char> Room(const Frame::Chunk& chunk) override {
    outgoing_.resize(chunk.size_bytes());
    return outgoing_;
  }

  absl::Status SendChunk(Frame frame, std::span<const char> bytes) override {
    SendWith(frame, bytes, -1);
    return absl::OkStatus();
  }

  absl::Status Land(const Frame::Chunk& chunk, const Sink& place) override {
    const auto* memory = std::get_if<std::span<char>>(&place);
    ticket_ = chunk.ticket();
    in_place_ = memory != nullptr;
    room_ = in_place_ ? *memory : Staging(chunk.size_bytes());
    return absl::OkStatus();
  }

 private:
  std::span<char> Staging(size_t size_bytes) {
    if (staging_.size() < size_bytes) staging_.resize(size_bytes);
    return std::span(staging_).first(size_bytes);
  }

  const std::string address_;
  uint64_t answered_bytes_ = 0;
  std::string outgoing_;
  std::string staging_;

  // The chunk that is coming in. Without a room, its bytes are thrown away.
  size_t bytes_due_ = 0;
  std::span<char> room_;
  uint64_t ticket_ = 0;
  bool in_place_ = false;
};

class TcpListener final : public Listener {
 public:
  TcpListener(Fd socket, std::string address, LinkMaker make_link)
      : socket_(std::move(socket)),
        address_(std::move(address)),
        make_link_(std::move(make_link)) {}

  std::string address() const override { return address_; }
  void Watch(Poller& poller) override { poller.Watch(socket_.get(), POLLIN, readable_); }

  absl::StatusOr<std::unique_ptr<Link>> Accept() override {
    if (!std::exchange(readable_, false)) return nullptr;
    sockaddr_storage from{};
    ENCKE_ASSIGN(Fd socket, AcceptSocket(socket_.get(), &from));
    if (!socket) return nullptr;
    return make_link_(std::move(socket), SocketAddress(reinterpret_cast<sockaddr&>(from)));
  }

 private:
  const Fd socket_;
  const std::string address_;
  const LinkMaker make_link_;
  bool readable_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> ListenOnTcpPort(const SocketAddress& at,
                                                          LinkMaker make_link) {
  ENCKE_ASSIGN(Fd socket, BindTcp(at));
  ENCKE_ASSIGN(const SocketAddress bound, OwnAddress(socket.get()));
  return std::make_unique<TcpListener>(std::move(socket), at.WithPort(bound.port()),
                                       std::move(make_link));
}

std::unique_ptr<Link> TcpLinkOn(Fd socket, std::string address, const TlsContextPtr& tls) {
  return std::make_unique<TcpLink>(std::move(socket), /*connecting=*/false, std::move(address),
                                   tls);
}

absl::StatusOr<std::unique_ptr<Listener>> ListenForTcp(const SocketAddress& at,
                                                       const TlsContextPtr& tls) {
  return ListenOnTcpPort(at, [tls](Fd socket, const SocketAddress& from) {
    return TcpLinkOn(std::move(socket), from.host(), tls);
  });
}

absl::StatusOr<std::unique_ptr<Link>> DialTcp(const SocketAddress& to,
                                              const std::optional<SocketAddress>& from,
                                              const TlsContextPtr& tls) {
  ENCKE_ASSIGN(Fd socket, ConnectTcp(to, from));
  return std::make_unique<TcpLink>(std::move(socket), /*connecting=*/true, to.host(), tls);
}

}  // namespace encke::transport
