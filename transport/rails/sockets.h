// IP addresses, network interfaces and non-blocking TCP sockets.
#pragma once

#include <sys/socket.h>

#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"

namespace encke::transport {

inline constexpr int kSocketFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;

// An IPv4 or IPv6 address, and a port.
class SocketAddress {
 public:
  // An IPv4 address that an IPv6 socket has mapped becomes an IPv4 address again.
  explicit SocketAddress(const sockaddr& address);

  // Not const, because librdmacm takes non-const addresses, although it changes none.
  sockaddr* get() const { return reinterpret_cast<sockaddr*>(&storage_); }
  socklen_t length() const;
  int family() const { return storage_.ss_family; }
  std::string host() const;
  int port() const;
  bool is_wildcard() const;
  bool is_loopback() const;
  std::span<const std::byte> host_bytes() const;
  SocketAddress OnPort(int port) const;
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

// The wildcard: "::", which also takes IPv4, or "0.0.0.0" on a host without IPv6.
std::string AnyHost();

// Converts an errno to a status with the codes that Link::health defines.
absl::Status SocketFailure(int error);
// BindTcp returns a listening socket, and ConnectTcp one whose connection is in progress. An
// address that is in use is a FAILED_PRECONDITION.
absl::StatusOr<Fd> BindTcp(const SocketAddress& at);
absl::StatusOr<Fd> ConnectTcp(const SocketAddress& to, const std::optional<SocketAddress>& from);
// Waits for the connection, and sends `first_bytes`, which must be few.
absl::StatusOr<Fd> ConnectAndSend(const SocketAddress& to, absl::string_view first_bytes,
                                  absl::Time deadline, const std::stop_token& stop);
// Returns an empty Fd if no connection is waiting.
absl::StatusOr<Fd> AcceptSocket(int listener, sockaddr_storage* from);

}  // namespace encke::transport
