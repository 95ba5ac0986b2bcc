// Addresses and sockets.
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

  // The RDMA connection manager takes no const addresses, but changes none.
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

// Never empty.
absl::StatusOr<std::vector<SocketAddress>> Resolve(const std::string& host, int port);
// For an address in an Endpoint.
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
  // It is up, and its cable leads somewhere.
  bool has_carrier;
};
std::optional<Interface> InterfaceWith(const SocketAddress& address);
// 0 if it has gone.
uint32_t MtuOf(const Interface& interface);

// A link's failure for this errno.
absl::Status SocketFailure(int error);
// A socket that listens, and one that has begun to connect.
absl::StatusOr<Fd> BindTcp(const SocketAddress& at);
absl::StatusOr<Fd> ConnectTcp(const SocketAddress& to, const std::optional<SocketAddress>& from);
// Null if nobody has come.
absl::StatusOr<Fd> AcceptSocket(int listener, sockaddr_storage* from);

}  // namespace encke::transport
