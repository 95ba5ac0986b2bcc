// What all rails have in common: frames on a stream socket, as in base/framing.h.
// Private to this folder.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/fd.h"
#include "base/framing.h"
#include "transport/engine/link.h"
#include "transport/rails/tls.h"

namespace encke::transport {

class StreamLink : public Link {
 public:
  void Watch(Poller& poller) override;
  bool ready() const override { return open() && !backlogged() && health().ok(); }
  void Send(const Frame& frame) override { SendWith(frame, {}, -1); }
  std::span<char> Room(const Frame::Chunk& chunk) override;

 protected:
  // `connecting` if a connect is in progress.
  StreamLink(Fd socket, bool connecting, TlsContextPtr tls = nullptr);

  int socket() const { return socket_.get(); }
  const std::optional<TlsStream>& tls() const { return tls_; }
  // `payload` follows the frame, and must last until the link is ready or has copied it.
  // `descriptor` is passed along, unless it is -1.
  void SendWith(const Frame& frame, std::span<const char> payload, int descriptor);
  // Lets go of the payload and the descriptor, if they are yet to be sent.
  void CopyBacklog();
  // Completes the connection, and sends what it can of the backlog.
  void Pump();

  // Neither waits. The second returns how many bytes came.
  Event ReceiveFrame();
  size_t Receive(std::span<char> into);
  // The last descriptor that came with a frame.
  Fd& passed() { return passed_; }

 private:
  bool backlogged() const { return !unsent_.empty() || !payload_.empty(); }
  bool open() const { return !connecting_ && (!tls_ || tls_->established()); }
  void Write();
  // Each gives how many bytes moved, which is 0 if the socket is not ready.
  absl::StatusOr<size_t> WriteSome();
  absl::StatusOr<size_t> ReadSome(std::span<char> into);

  const Fd socket_;
  bool connecting_;
  std::optional<TlsStream> tls_;
  bool readable_ = false;
  bool writable_ = false;
  // Frames that have arrived are read before this counts.
  absl::Status write_failure_;

  std::string staging_;
  std::string unsent_;
  std::span<const char> payload_;
  int descriptor_ = -1;

  // The length, and once that is known, room for the message too.
  std::string incoming_ = std::string(kFrameHeaderBytes, '\0');
  size_t received_ = 0;
  Fd passed_;
};

}  // namespace encke::transport
