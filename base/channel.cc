#include "base/channel.h"

#include <poll.h>

#include <array>
#include <cstring>

#include "base/framing.h"
#include "base/status.h"

namespace encke {
namespace {

struct alignas(cmsghdr) ControlSpace {
  std::array<char, CMSG_SPACE(sizeof(int) * Channel::kMaxDescriptors)> bytes;
};

absl::Status ConnectionLost() {
  return absl::UnavailableError(SystemError("the connection was lost").message());
}

}  // namespace

void AttachDescriptors(std::span<const int> descriptors, void* control, msghdr& header) {
  header.msg_control = control;
  header.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
  std::memset(control, 0, header.msg_controllen);
  cmsghdr* rights = CMSG_FIRSTHDR(&header);
  rights->cmsg_len = CMSG_LEN(descriptors.size_bytes());
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), descriptors.data(), descriptors.size_bytes());
}

void CollectDescriptors(msghdr& header, std::vector<Fd>& descriptors) {
  for (cmsghdr* part = CMSG_FIRSTHDR(&header); part != nullptr; part = CMSG_NXTHDR(&header, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
    for (size_t at = 0; CMSG_LEN(at) < part->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(part) + at, sizeof fd);
      descriptors.emplace_back(fd);
    }
  }
}

absl::StatusOr<std::pair<Channel, Fd>> Channel::Pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return SystemError("cannot make a socket pair");
  }
  return std::pair(Channel(Fd(ends[0])), Fd(ends[1]));
}

absl::Status Channel::Send(const google::protobuf::MessageLite& message, absl::Time deadline,
                           std::span<const int> descriptors) {
  std::string frame;
  AppendFrame(message, frame);
  return SendBytes(frame, deadline, descriptors);
}

absl::Status Channel::Receive(google::protobuf::MessageLite& message, absl::Time deadline,
                              std::vector<Fd>* descriptors) {
  std::array<char, kFrameHeaderBytes> header{};
  ENCKE_TRY(ReceiveBytes(header, deadline, descriptors));
  const uint32_t length = FrameLength(header.data());
  if (length > max_frame_bytes_) {
    return absl::DataLossError(absl::StrCat("the peer sent a frame of ", FormatBytes(length),
                                            "; the limit is ", FormatBytes(max_frame_bytes_)));
  }
  std::string body(length, '\0');
  ENCKE_TRY(ReceiveBytes(body, deadline));
  if (!message.ParseFromString(body)) return absl::DataLossError("the peer sent a malformed frame");
  return absl::OkStatus();
}

absl::Status Channel::SendBytes(std::span<const char> bytes, absl::Time deadline,
                                std::span<const int> descriptors) {
  if (descriptors.size() > kMaxDescriptors) {
    return Invalid("at most ", kMaxDescriptors, " descriptors can be passed at once");
  }
  while (!bytes.empty()) {
    iovec data{const_cast<char*>(bytes.data()), bytes.size()};
    msghdr header{.msg_iov = &data, .msg_iovlen = 1};
    ControlSpace control;
    if (!descriptors.empty()) AttachDescriptors(descriptors, &control, header);
    // The sandbox forbids sendmsg, because its supervisor cannot track a descriptor in flight.
    constexpr int kFlags = MSG_DONTWAIT | MSG_NOSIGNAL;
    const ssize_t count = descriptors.empty() ? send(fd(), bytes.data(), bytes.size(), kFlags)
                                              : sendmsg(fd(), &header, kFlags);
    if (count >= 0) {
      bytes = bytes.subspan(count);
      descriptors = {};
    } else if (errno == EAGAIN) {
      ENCKE_TRY(AwaitFd(fd(), POLLOUT, deadline));
    } else if (errno != EINTR) {
      return ConnectionLost();
    }
  }
  return absl::OkStatus();
}

absl::Status Channel::ReceiveBytes(std::span<char> bytes, absl::Time deadline,
                                   std::vector<Fd>* descriptors) {
  while (!bytes.empty()) {
    iovec data{bytes.data(), bytes.size()};
    msghdr header{.msg_iov = &data, .msg_iovlen = 1};
    ControlSpace control;
    if (descriptors != nullptr) {
      header.msg_control = &control;
      header.msg_controllen = sizeof control;
    }
    const ssize_t count = recvmsg(fd(), &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (count == 0) return absl::UnavailableError("the peer closed the connection");
    if (count > 0) {
      if (descriptors != nullptr) CollectDescriptors(header, *descriptors);
      bytes = bytes.subspan(count);
    } else if (errno == EAGAIN) {
      ENCKE_TRY(AwaitFd(fd(), POLLIN, deadline));
    } else if (errno != EINTR) {
      return ConnectionLost();
    }
  }
  return absl::OkStatus();
}

void Channel::Interrupt() const { shutdown(fd(), SHUT_RDWR); }

}  // namespace encke
