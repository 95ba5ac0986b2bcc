#include "transport/rails/sockets.h"

#include <linux/tcp.h>
#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <span>

#include "absl/strings/match.h"
#include "base/status.h"
#include "base/unique_handle.h"
#include "rpc/address.h"

namespace encke::transport {
namespace {

// Accepted sockets inherit their listener's settings.
absl::StatusOr<Fd> TcpSocket(int family) {
  Fd opened(socket(family, SOCK_STREAM | kSocketFlags, 0));
  if (!opened) return SystemError("socket");
  const int on = 1;
  setsockopt(opened.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  const int off = 0;
  if (family == AF_INET6) setsockopt(opened.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  return opened;
}

}  // namespace

SocketAddress::SocketAddress(const sockaddr& address) {
  storage_.ss_family = address.sa_family;
  std::memcpy(&storage_, &address, length());
  const sockaddr_in6 wide = reinterpret_cast<const sockaddr_in6&>(storage_);
  if (family() != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&wide.sin6_addr)) return;
  const sockaddr_in narrow{AF_INET, wide.sin6_port, {wide.sin6_addr.s6_addr32[3]}};
  std::memcpy(&storage_, &narrow, sizeof narrow);
}

std::span<const std::byte> SocketAddress::host_bytes() const {
  if (family() == AF_INET) {
    return std::as_bytes(std::span(&reinterpret_cast<sockaddr_in*>(get())->sin_addr, 1));
  }
  return std::as_bytes(std::span(&reinterpret_cast<sockaddr_in6*>(get())->sin6_addr, 1));
}

bool SocketAddress::is_loopback() const {
  return family() == AF_INET ? host_bytes()[0] == std::byte{IN_LOOPBACKNET} : host() == "::1";
}

socklen_t SocketAddress::length() const {
  return family() == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
}

std::string SocketAddress::host() const {
  std::array<char, NI_MAXHOST> host{};
  getnameinfo(get(), length(), host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return host.data();
}

int SocketAddress::port() const {
  return ntohs(family() == AF_INET ? reinterpret_cast<sockaddr_in*>(get())->sin_port
                                   : reinterpret_cast<sockaddr_in6*>(get())->sin6_port);
}

bool SocketAddress::is_wildcard() const {
  return std::ranges::all_of(host_bytes(), [](std::byte byte) { return byte == std::byte{0}; });
}

SocketAddress SocketAddress::OnPort(int port) const {
  SocketAddress copy = *this;
  (family() == AF_INET ? reinterpret_cast<sockaddr_in*>(copy.get())->sin_port
                       : reinterpret_cast<sockaddr_in6*>(copy.get())->sin6_port) = htons(port);
  return copy;
}

std::string SocketAddress::WithPort(int port) const {
  return rpc::Address{.host = is_wildcard() ? "" : host(), .port = port}.ToString();
}

absl::StatusOr<std::vector<SocketAddress>> Resolve(const std::string& host, int port) {
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &found);
  if (error != 0) return Invalid(gai_strerror(error));
  const UniqueHandle<addrinfo, freeaddrinfo> owned(found);
  std::vector<SocketAddress> addresses;
  for (; found != nullptr; found = found->ai_next) addresses.emplace_back(*found->ai_addr);
  return addresses;
}

absl::StatusOr<std::vector<SocketAddress>> Resolve(const std::string& address,
                                                   const std::string& default_host) {
  const std::string full =
      absl::StartsWith(address, ":") ? absl::StrCat("[", default_host, "]", address) : address;
  if (full.empty()) return Invalid("the address is empty");
  ENCKE_ASSIGN(const auto parsed, rpc::ParseAddresses(full, /*tcp_allowed=*/true));
  return Resolve(parsed.front().host, parsed.front().port);
}

absl::StatusOr<SocketAddress> OwnAddress(int socket) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof storage;
  if (getsockname(socket, address, &length) != 0) return SystemError("getsockname");
  return SocketAddress(*address);
}

std::string AnyHost() {
  return Fd(socket(AF_INET6, SOCK_STREAM | kSocketFlags, 0)) ? "::" : "0.0.0.0";
}

absl::Status SocketFailure(int error) {
  const std::string message = std::generic_category().message(error);
  if (error == ECONNREFUSED) return absl::NotFoundError(message);
  if (error == ECONNRESET || error == EPIPE) return absl::AbortedError(message);
  return absl::UnavailableError(message);
}

absl::StatusOr<Fd> BindTcp(const SocketAddress& at) {
  ENCKE_ASSIGN(Fd socket, TcpSocket(at.family()));
  // A port must be usable again as soon as its last listener has closed. A free port is chosen
  // without that option, with which it could be one that another such socket holds.
  const auto allow_reuse = [&] {
    const int on = 1;
    return setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0;
  };
  if ((at.port() != 0 && !allow_reuse()) || bind(socket.get(), at.get(), at.length()) != 0 ||
      !allow_reuse() || listen(socket.get(), SOMAXCONN) != 0) {
    if (errno == EADDRINUSE) {
      return absl::FailedPreconditionError(absl::StrCat(
          "port ", at.port(), " is in use; stop what listens there, or choose another"));
    }
    // At boot it may yet come, so a service manager should try again.
    if (errno == EADDRNOTAVAIL) return absl::UnavailableError("this host has no such address");
    return Invalid(SystemError("bind").message());
  }
  return socket;
}

absl::StatusOr<Fd> ConnectTcp(const SocketAddress& to, const std::optional<SocketAddress>& from) {
  ENCKE_ASSIGN(Fd socket, TcpSocket(to.family()));
  if ((from && bind(socket.get(), from->get(), from->length()) != 0) ||
      (connect(socket.get(), to.get(), to.length()) != 0 && errno != EINPROGRESS)) {
    return SocketFailure(errno);
  }
  return socket;
}

absl::StatusOr<Fd> AcceptSocket(int listener, sockaddr_storage* from) {
  socklen_t length = sizeof *from;
  Fd socket(accept4(listener, reinterpret_cast<sockaddr*>(from), &length, kSocketFlags));
  // EINVAL: the listener has been shut down.
  if (socket || errno == EAGAIN || errno == ECONNABORTED || errno == EINVAL) return socket;
  return SystemError("cannot accept a data connection");
}

absl::StatusOr<Fd> ConnectAndSend(const SocketAddress& to, absl::string_view first_bytes,
                                  absl::Time deadline, const std::stop_token& stop) {
  ENCKE_ASSIGN(Fd socket, ConnectTcp(to, std::nullopt));
  {
    const std::stop_callback on_stop(stop, [&] { shutdown(socket.get(), SHUT_RDWR); });
    if (!AwaitFd(socket.get(), POLLOUT, deadline).ok()) {
      return absl::UnavailableError("it does not answer");
    }
  }
  if (send(socket.get(), first_bytes.data(), first_bytes.size(), MSG_NOSIGNAL) < 0) {
    return SocketFailure(errno);
  }
  return socket;
}

}  // namespace encke::transport
