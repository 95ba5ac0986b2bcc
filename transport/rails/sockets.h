// IP addresses, network interfaces and non-blocking TCP sockets.
#pragma once

#include <sys/socket.h>

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"

namespace encke::transport {

inline constexpr int kSocketFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;

// An IPv4 or IPv6 address, and a port.
class SocketAddress {
 public:
  explicit SocketAddress(const sockaddr& address);

  // Not const, because librdmacm takes non-const addresses, although it changes none.
  sockaddr* get() const { return reinterpret_cast<sockaddr*>(&storage_); }
  socklen_t length() const;
  int family() const { return storage_.ss_family; }
  std::string host() const;
  int port() const;
  bool is_wildcard() const;
  SocketAddress WithoutPort() const;
  // HOST:PORT as in an Endpoint, with an empty host for a wildcard.
  std::string WithPort(int port) const;

 private:
  mutable sockaddr_storage storage_{};
};

// A successful result is never empty.
absl::StatusOr<std::vector<SocketAddress>> Resolve(const std::string& host, int port);
// Resolves HOST:PORT from an Endpoint. `default_host` replaces an empty host.
absl::StatusOr<std::vector<SocketAddress>> Resolve(const std::string& address,
                                                   const std::string& default_host);
absl::StatusOr<SocketAddress> OwnAddress(int socket);

// This host's address on the route to `host`. Sends nothing.
absl::StatusOr<std::string> LocalAddressToward(const std::string& host);

// One address of one of this host's network interfaces.
struct Interface {
  bool Reaches(const SocketAddress& other) const;

  SocketAddress address;
  SocketAddress netmask;
  std::string name;
  bool is_up;
  // The interface is up and has a physical link (IFF_RUNNING).
  bool has_carrier;
};
std::optional<Interface> InterfaceWith(const SocketAddress& address);
// Returns 0 if the interface no longer exists.
uint32_t MtuOf(const Interface& interface);

// Converts an errno to a status with the codes that Link::health defines.
absl::Status SocketFailure(int error);
// BindTcp returns a listening socket, and ConnectTcp one whose connection is in progress.
absl::StatusOr<Fd> BindTcp(const SocketAddress& at);
absl::StatusOr<Fd> ConnectTcp(const SocketAddress& to, const std::optional<SocketAddress>& from);
// Returns an empty Fd if no connection is waiting.
absl::StatusOr<Fd> AcceptSocket(int listener, sockaddr_storage* from);

}  // namespace encke::transport
