// The base of every rail's link: frames (base/framing.h) on a stream socket. Private to transport/.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/fd.h"
#include "base/framing.h"
#include "transport/engine/link.h"
#include "transport/rails/preamble.h"
#include "transport/rails/tls.h"

namespace encke::transport {

class StreamLink : public Link {
 public:
  void Watch(Poller& poller) override;
  bool ready() const override { return open() && !backlogged() && health().ok(); }
  void Send(const Frame& frame) override { SendWith(frame, {}, -1); }
  std::span<char> StagingBuffer(const Frame::Chunk& chunk) override;

 protected:
  // `dialed` is set if a non-blocking connect is in progress, and is sent once that has ended.
  StreamLink(Fd socket, const std::optional<Preamble>& dialed, TlsContextPtr tls = nullptr);

  int socket() const { return socket_.get(); }
  const std::optional<TlsStream>& tls() const { return tls_; }
  // `payload` follows the frame, and must stay valid until the link is ready or CopyBacklog is
  // called. `descriptor` is passed to the other end, unless it is -1.
  void SendWith(const Frame& frame, std::span<const char> payload, int descriptor);
  // Copies any unsent payload and forgets an unsent descriptor, so that their owner may free them.
  void CopyBacklog();
  // Advances the connect and the TLS handshake, and sends what it can of the backlog.
  void Pump();

  // Neither blocks. Receive returns how many bytes arrived.
  Event ReceiveFrame();
  size_t Receive(std::span<char> into);
  // The last descriptor that came with a frame.
  Fd& received_fd() { return received_fd_; }

 private:
  bool backlogged() const { return !unsent_.empty() || !payload_.empty(); }
  bool open() const { return !connecting_ && (!tls_ || tls_->established()); }
  void Write();
  // Each returns how many bytes it moved, which is 0 if the socket is not ready.
  absl::StatusOr<size_t> WriteSome();
  absl::StatusOr<size_t> ReadSome(std::span<char> into);

  const Fd socket_;
  bool connecting_;
  const std::string preamble_;
  std::optional<TlsStream> tls_;
  bool readable_ = false;
  bool writable_ = false;
  // Fails the link only after the frames that have already arrived have been read.
  absl::Status write_failure_;

  std::string staging_;
  std::string unsent_;
  std::span<const char> payload_;
  int descriptor_ = -1;

  // The frame that is being received. It holds only the length until that is known, and then grows.
  std::string incoming_ = std::string(kFrameHeaderBytes, '\0');
  size_t received_ = 0;
  Fd received_fd_;
};

}  // namespace encke::transport
