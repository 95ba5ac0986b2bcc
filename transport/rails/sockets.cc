#include "transport/rails/sockets.h"

#include <ifaddrs.h>
#include <linux/tcp.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <span>

#include "absl/strings/match.h"
#include "base/status.h"
#include "base/text.h"
#include "base/unique_handle.h"
#include "rpc/address.h"

namespace encke::transport {
namespace {

std::span<const std::byte> HostBytes(const SocketAddress& address) {
  if (address.family() == AF_INET) {
    return std::as_bytes(std::span(&reinterpret_cast<sockaddr_in*>(address.get())->sin_addr, 1));
  }
  return std::as_bytes(std::span(&reinterpret_cast<sockaddr_in6*>(address.get())->sin6_addr, 1));
}

// Accepted sockets inherit their listener's settings.
absl::StatusOr<Fd> TcpSocket(int family) {
  Fd opened(socket(family, SOCK_STREAM | kSocketFlags, 0));
  if (!opened) return SystemError("socket");
  const int on = 1;
  setsockopt(opened.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return opened;
}

}  // namespace

SocketAddress::SocketAddress(const sockaddr& address) {
  storage_.ss_family = address.sa_family;
  std::memcpy(&storage_, &address, length());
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
  return std::ranges::all_of(HostBytes(*this), [](std::byte byte) { return byte == std::byte{0}; });
}

SocketAddress SocketAddress::WithoutPort() const {
  SocketAddress copy = *this;
  (family() == AF_INET ? reinterpret_cast<sockaddr_in*>(copy.get())->sin_port
                       : reinterpret_cast<sockaddr_in6*>(copy.get())->sin6_port) = 0;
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

bool Interface::Reaches(const SocketAddress& other) const {
  if (other.family() != address.family()) return false;
  const std::span<const std::byte> mask = HostBytes(netmask);
  for (size_t i = 0; i < mask.size(); ++i) {
    if (((HostBytes(address)[i] ^ HostBytes(other)[i]) & mask[i]) != std::byte{0}) return false;
  }
  return true;
}

std::optional<Interface> InterfaceWith(const SocketAddress& address) {
  ifaddrs* found = nullptr;
  if (getifaddrs(&found) != 0) return std::nullopt;
  const UniqueHandle<ifaddrs, freeifaddrs> owned(found);
  for (; found != nullptr; found = found->ifa_next) {
    if (found->ifa_addr == nullptr || found->ifa_addr->sa_family != address.family()) continue;
    Interface interface {
      SocketAddress(*found->ifa_addr), SocketAddress(*found->ifa_netmask), found->ifa_name,
          (found->ifa_flags & IFF_UP) != 0, (found->ifa_flags & IFF_RUNNING) != 0
    };
    // A loopback interface has every address of its subnet.
    const bool has_it = (found->ifa_flags & IFF_LOOPBACK) != 0
                            ? interface.Reaches(address)
                            : interface.address.host() == address.host();
    if (!has_it) continue;
    interface.address = address;
    return interface;
  }
  return std::nullopt;
}

uint32_t MtuOf(const Interface& interface) {
  const Fd any(socket(AF_INET, SOCK_DGRAM | kSocketFlags, 0));
  ifreq request{};
  interface.name.copy(request.ifr_name, IFNAMSIZ - 1);
  return ioctl(any.get(), SIOCGIFMTU, &request) == 0 ? request.ifr_mtu : 0;
}

absl::Status SocketFailure(int error) {
  const std::string message = std::generic_category().message(error);
  if (error == ECONNREFUSED) return absl::NotFoundError(message);
  if (error == ECONNRESET || error == EPIPE) return absl::AbortedError(message);
  return absl::UnavailableError(message);
}

absl::StatusOr<Fd> BindTcp(const SocketAddress& at) {
  ENCKE_ASSIGN(Fd socket, TcpSocket(at.family()));
  // A fixed port must be usable again as soon as its last listener has closed.
  const int reuse = at.port() != 0 ? 1 : 0;
  setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
  if (bind(socket.get(), at.get(), at.length()) != 0 || listen(socket.get(), SOMAXCONN) != 0) {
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
  if (socket || errno == EAGAIN || errno == ECONNABORTED) return socket;
  return SystemError("cannot accept a data connection");
}

absl::StatusOr<std::string> LocalAddressToward(const std::string& host) {
  // Connecting a datagram socket only chooses the route, so any port will do.
  const absl::StatusOr<std::vector<SocketAddress>> addresses = Resolve(host, 1);
  absl::Status failure = addresses.status();
  for (const SocketAddress& to : addresses.value_or(std::vector<SocketAddress>())) {
    const Fd probe(socket(to.family(), SOCK_DGRAM | kSocketFlags, 0));
    if (probe && connect(probe.get(), to.get(), to.length()) == 0) {
      ENCKE_ASSIGN(const SocketAddress own, OwnAddress(probe.get()));
      return own.host();
    }
    failure = SystemError("connect");
  }
  // Names and routes may appear later, as while a host boots, so this is no fault of the settings.
  return absl::UnavailableError(
      absl::StrCat("cannot find a route to '", Printable(host), "': ", failure.message()));
}

}  // namespace encke::transport
