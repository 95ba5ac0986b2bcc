#include "transport/frame_socket.h"

#include <poll.h>

#include <array>
#include <cstring>

#include "base/channel.h"
#include "base/framing.h"
#include "base/status.h"
#include "base/wire_format.h"
#include "transport/rails/sockets.h"
#include "transport/rails/tls.h"

namespace encke::transport {
namespace {

constexpr uint64_t kLeastReceiveBytes = 256 * kKiB;

struct alignas(cmsghdr) DescriptorSpace {
  std::array<char, CMSG_SPACE(sizeof(int) * Channel::kMaxDescriptors)> bytes;
};

bool IsUnixSocket(int socket) {
  int domain = 0;
  socklen_t length = sizeof domain;
  return getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &domain, &length) == 0 && domain == AF_UNIX;
}

absl::StatusOr<size_t> BytesMoved(ssize_t count) {
  if (count >= 0) return count;
  if (errno == EAGAIN || errno == EINTR) return 0;
  return SocketFailure(errno);
}

}  // namespace

FrameSocket::FrameSocket(Fd socket, std::shared_ptr<const TlsContext> tls, Bounds bounds)
    : socket_(std::move(socket)),
      is_local_(IsUnixSocket(socket_.get())),
      tls_(tls ? std::make_unique<TlsStream>(std::move(tls), socket_.get()) : nullptr),
      bounds_(bounds) {}

FrameSocket::~FrameSocket() = default;

int16_t FrameSocket::events() const {
  const bool writes = tls_ && !tls_->established() ? tls_->wants_to_write() : has_unsent();
  return writes ? POLLIN | POLLOUT : POLLIN;
}

absl::StatusOr<bool> FrameSocket::Handshake() {
  if (tls_ && !tls_->established()) ENCKE_TRY(tls_->Handshake());
  return !tls_ || tls_->established();
}

void FrameSocket::Queue(const google::protobuf::MessageLite& message, std::vector<int> files) {
  AppendFrame(message, unsent_.emplace_back(Unsent{.files = std::move(files)}).bytes);
}

absl::StatusOr<size_t> FrameSocket::WriteSome(Unsent& unsent) {
  const std::span<char> rest = std::span(unsent.bytes).subspan(unsent.sent);
  if (tls_) return tls_->Write(rest);
  iovec data{rest.data(), rest.size()};
  msghdr header{.msg_iov = &data, .msg_iovlen = 1};
  DescriptorSpace control;
  if (unsent.sent == 0 && !unsent.files.empty()) AttachDescriptors(unsent.files, &control, header);
  return BytesMoved(sendmsg(fd(), &header, MSG_NOSIGNAL));
}

absl::Status FrameSocket::Flush() {
  ENCKE_ASSIGN(const bool ready, Handshake());
  while (ready && !unsent_.empty()) {
    Unsent& first = unsent_.front();
    ENCKE_ASSIGN(const size_t count, WriteSome(first));
    if (count == 0) break;
    first.sent += count;
    if (first.sent == first.bytes.size()) unsent_.pop_front();
  }
  return absl::OkStatus();
}

absl::StatusOr<size_t> FrameSocket::ReadSome(std::span<char> into) {
  if (tls_) return tls_->Read(into);
  iovec data{into.data(), into.size()};
  DescriptorSpace control;
  msghdr header{.msg_iov = &data, .msg_iovlen = 1};
  if (is_local_ && bounds_.files > 0) {
    header.msg_control = &control;
    header.msg_controllen = sizeof control;
  }
  const ssize_t count = recvmsg(fd(), &header, MSG_CMSG_CLOEXEC);
  if (count == 0) return absl::AbortedError("the other end closed the connection");
  if (count < 0) return BytesMoved(count);
  std::vector<Fd> files;
  CollectDescriptors(header, files);
  std::ranges::move(files, std::back_inserter(files_));
  // A lost descriptor would give every later command another's file.
  if ((header.msg_flags & MSG_CTRUNC) != 0 || files_.size() > bounds_.files) {
    return absl::DataLossError("the other end sent more descriptors than can be taken");
  }
  return count;
}

absl::StatusOr<bool> FrameSocket::Receive(google::protobuf::Message& message) {
  ENCKE_ASSIGN(const bool ready, Handshake());
  if (!ready) return false;
  while (true) {
    const size_t held = end_ - begin_;
    const uint64_t length = held < kFrameHeaderBytes ? 0 : FrameLength(&received_[begin_]);
    if (length > bounds_.frame_bytes) {
      return absl::DataLossError(absl::StrCat("the other end sent a frame of ", FormatBytes(length),
                                              "; the limit is ", FormatBytes(bounds_.frame_bytes)));
    }
    const size_t wanted = kFrameHeaderBytes + length;
    if (held >= wanted) {
      const absl::string_view body(received_.data() + begin_ + kFrameHeaderBytes, length);
      begin_ += wanted;
      const bool too_many = length > bounds_.frame_fields &&
                            CountFields(body, *message.GetDescriptor()) > bounds_.frame_fields;
      if (!too_many && message.ParseFromArray(body.data(), static_cast<int>(length))) return true;
      return absl::DataLossError("the other end sent a malformed frame");
    }
    if (begin_ > 0) std::memmove(received_.data(), received_.data() + begin_, held);
    begin_ = 0;
    end_ = held;
    received_.resize(
        std::max({received_.size(), wanted, std::min(kLeastReceiveBytes, bounds_.frame_bytes)}));
    ENCKE_ASSIGN(const size_t count, ReadSome(std::span(received_).subspan(end_)));
    if (count == 0) return false;
    end_ += count;
  }
}

absl::Status FrameSocket::AwaitFlushed(absl::Time deadline) {
  ENCKE_TRY(Flush());
  while (has_unsent()) {
    ENCKE_TRY(AwaitFd(fd(), POLLOUT, deadline));
    ENCKE_TRY(Flush());
  }
  return absl::OkStatus();
}

absl::Status FrameSocket::Await(google::protobuf::Message& message, absl::Time deadline,
                                const std::stop_token& stop) {
  const std::stop_callback on_stop(stop, [this] { Interrupt(); });
  while (!stop.stop_requested()) {
    ENCKE_TRY(Flush());
    ENCKE_ASSIGN(const bool received, Receive(message));
    if (received) return absl::OkStatus();
    ENCKE_TRY(AwaitFd(fd(), events(), deadline));
  }
  return absl::CancelledError("the wait was stopped");
}

void FrameSocket::Interrupt() const { shutdown(fd(), SHUT_RDWR); }

}  // namespace encke::transport
