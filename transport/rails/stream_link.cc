#include "transport/rails/stream_link.h"

#include <sys/socket.h>

#include <array>

#include "base/channel.h"
#include "base/units.h"
#include "transport/engine/poller.h"
#include "transport/rails/sockets.h"

namespace encke::transport {
namespace {

constexpr uint64_t kMaxFrameBytes = 64 * kKiB;

struct alignas(cmsghdr) ControlBuffer {
  std::array<char, CMSG_SPACE(sizeof(int))> bytes{};
};

absl::StatusOr<size_t> CountOf(ssize_t result) {
  if (result >= 0) return result;
  if (errno == EAGAIN || errno == EINTR) return 0;
  return SocketFailure(errno);
}

}  // namespace

StreamLink::StreamLink(Fd socket, const std::optional<Preamble>& dialed, TlsContextPtr tls)
    : socket_(std::move(socket)),
      connecting_(dialed.has_value()),
      preamble_(dialed.value_or(Preamble()).Encode()) {
  if (tls) tls_.emplace(std::move(tls), socket_.get());
}

void StreamLink::Watch(Poller& poller) {
  if (connecting_ || backlogged() || (tls_ && tls_->wants_to_write())) {
    poller.Watch(socket(), POLLOUT, writable_);
  }
  poller.Watch(socket(), POLLIN, readable_);
}

std::span<char> StreamLink::StagingBuffer(const Frame::Chunk& chunk) {
  if (staging_.size() < chunk.size_bytes()) staging_.resize(chunk.size_bytes());
  return std::span(staging_).first(chunk.size_bytes());
}

void StreamLink::SendWith(const Frame& frame, std::span<const char> payload, int descriptor) {
  AppendFrame(frame, unsent_);
  payload_ = payload;
  descriptor_ = descriptor;
  Write();
}

void StreamLink::CopyBacklog() {
  unsent_.append(payload_.begin(), payload_.end());
  payload_ = {};
  descriptor_ = -1;
}

void StreamLink::Pump() {
  const bool writable = std::exchange(writable_, false);
  if (writable && std::exchange(connecting_, false)) {
    int error = 0;
    socklen_t length = sizeof error;
    getsockopt(socket(), SOL_SOCKET, SO_ERROR, &error, &length);
    // A new socket has room for so few bytes.
    if (error == 0 && send(socket(), preamble_.data(), preamble_.size(), MSG_NOSIGNAL) < 0)
      error = errno;
    if (error != 0) Fail(SocketFailure(error));
  }
  if (tls_ && !connecting_ && !open() && health().ok() && (writable || readable_)) {
    Fail(tls_->Handshake());
    // The first frame may have been read along with the end of the handshake.
    readable_ = open();
  }
  if (writable) Write();
}

void StreamLink::Write() {
  while (backlogged() && write_failure_.ok()) {
    const absl::StatusOr<size_t> count = WriteSome();
    write_failure_ = count.status();
    if (count.value_or(0) == 0) return;
    const size_t of_frames = std::min(*count, unsent_.size());
    unsent_.erase(0, of_frames);
    payload_ = payload_.subspan(*count - of_frames);
    descriptor_ = -1;
  }
}

absl::StatusOr<size_t> StreamLink::WriteSome() {
  if (tls_) return tls_->Write(unsent_.empty() ? payload_ : std::span<const char>(unsent_));
  std::array<iovec, 2> parts{
      {{unsent_.data(), unsent_.size()}, {const_cast<char*>(payload_.data()), payload_.size()}}};
  msghdr header{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  ControlBuffer control;
  if (descriptor_ >= 0) AttachDescriptors({&descriptor_, 1}, &control, header);
  return CountOf(sendmsg(socket(), &header, MSG_DONTWAIT | MSG_NOSIGNAL));
}

Link::Event StreamLink::ReceiveFrame() {
  while (true) {
    while (received_ < incoming_.size()) {
      const size_t count = Receive(std::span(incoming_).subspan(received_));
      if (count == 0) return {};
      received_ += count;
    }
    const uint32_t length = FrameLength(incoming_.data());
    if (length > kMaxFrameBytes) break;
    if (incoming_.size() < kFrameHeaderBytes + length) {
      incoming_.resize(kFrameHeaderBytes + length);
      continue;
    }
    Frame frame;
    if (!frame.ParseFromArray(incoming_.data() + kFrameHeaderBytes, static_cast<int>(length)))
      break;
    incoming_.resize(kFrameHeaderBytes);
    received_ = 0;
    return frame;
  }
  Fail(absl::DataLossError("the other end speaks another protocol"));
  return {};
}

size_t StreamLink::Receive(std::span<char> into) {
  if (!open() || !health().ok() || (!readable_ && write_failure_.ok())) return 0;
  const absl::StatusOr<size_t> count = tls_ ? tls_->Read(into) : ReadSome(into);
  if (count.value_or(0) > 0) return *count;
  readable_ = false;
  Fail(write_failure_);
  Fail(count.status());
  return 0;
}

absl::StatusOr<size_t> StreamLink::ReadSome(std::span<char> into) {
  iovec data{into.data(), into.size()};
  ControlBuffer control;
  msghdr header{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  const ssize_t count = recvmsg(socket(), &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (count == 0) return absl::AbortedError("the other end closed the connection");
  if (count < 0) return CountOf(count);
  if ((header.msg_flags & MSG_CTRUNC) != 0) received_fd_ = Fd();
  std::vector<Fd> passed;
  CollectDescriptors(header, passed);
  if (!passed.empty()) received_fd_ = std::move(passed.back());
  return count;
}

}  // namespace encke::transport
