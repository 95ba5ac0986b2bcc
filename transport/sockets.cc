#include "transport/sockets.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <functional>

#include "absl/strings/match.h"
#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "rpc/address.h"
#include "transport/server.h"

namespace encke::transport {
namespace {

constexpr int kSocketFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;

// `attach` is bind or connect.
absl::StatusOr<Fd> OpenLocal(const std::string& name,
                             int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (name.size() >= sizeof address.sun_path) return Invalid("the socket's name is too long");
  name.copy(address.sun_path + 1, name.size());
  Fd opened(socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0));
  if (!opened || attach(opened.get(), reinterpret_cast<sockaddr*>(&address),
                        offsetof(sockaddr_un, sun_path) + 1 + name.size()) != 0) {
    return SystemError("cannot open it");
  }
  return opened;
}

// A socket for the first of the host's addresses with which `attach` succeeds.
absl::StatusOr<Fd> OpenInternet(const std::string& host, int port, int type,
                                const std::function<absl::Status(int, const addrinfo&)>& attach) {
  const addrinfo wanted{.ai_socktype = type};
  addrinfo* found = nullptr;
  const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &found);
  if (error != 0) return Invalid(gai_strerror(error));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owned(found, freeaddrinfo);
  absl::Status status;
  for (; found != nullptr; found = found->ai_next) {
    Fd opened(socket(found->ai_family, type | kSocketFlags, 0));
    status = opened ? attach(opened.get(), *found) : SystemError("socket");
    if (status.ok()) return opened;
  }
  return status;
}

// Accepted sockets inherit this from their listener.
void SendWithoutDelay(int socket) {
  const int on = 1;
  setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

absl::StatusOr<rpc::Address> OwnAddress(int socket) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (getsockname(socket, address, &length) != 0) return SystemError("getsockname");
  const int error = getnameinfo(address, length, host.data(), host.size(), port.data(), port.size(),
                                NI_NUMERICHOST | NI_NUMERICSERV);
  if (error != 0) return absl::InternalError(gai_strerror(error));
  return rpc::Address{.host = host.data(), .port = std::atoi(port.data())};
}

}  // namespace

absl::StatusOr<Fd> ListenLocal(const std::string& name) {
  ENCKE_ASSIGN(Fd listener, OpenLocal(name, bind));
  if (listen(listener.get(), SOMAXCONN) != 0) return SystemError("listen");
  return listener;
}

absl::StatusOr<Fd> ConnectLocal(const std::string& name) {
  ENCKE_ASSIGN(Fd connected, OpenLocal(name, connect));
  ENCKE_TRY(CheckSameUser(connected.get()));
  return connected;
}

absl::Status CheckSameUser(int socket) {
  ucred peer{};
  socklen_t length = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0) {
    return SystemError("cannot tell who is at the other end");
  }
  if (peer.uid == geteuid()) return absl::OkStatus();
  return absl::PermissionDeniedError("memory is shared only between processes of one user");
}

absl::StatusOr<TcpListener> ListenTcp(const std::string& host) {
  ENCKE_ASSIGN(Fd listener, OpenInternet(host, 0, SOCK_STREAM, [](int fd, const addrinfo& at) {
                 SendWithoutDelay(fd);
                 const bool ok =
                     bind(fd, at.ai_addr, at.ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0;
                 return ok ? absl::OkStatus() : Invalid(SystemError("bind").message());
               }));
  ENCKE_ASSIGN(rpc::Address address, OwnAddress(listener.get()));
  if (address.host == "0.0.0.0" || address.host == "::") address.host.clear();
  return TcpListener{std::move(listener), address.ToString()};
}

absl::StatusOr<Fd> ConnectTcp(const std::string& address, const std::string& default_host,
                              absl::Duration patience) {
  const std::string full =
      absl::StartsWith(address, ":") ? absl::StrCat("[", default_host, "]", address) : address;
  if (full.empty()) return Invalid("the address is empty");
  ENCKE_ASSIGN(const auto parsed, rpc::ParseAddresses(full, /*insecure=*/true));
  const rpc::Address& to = parsed.front();
  return OpenInternet(to.host, to.port, SOCK_STREAM, [&](int fd, const addrinfo& at) {
    SendWithoutDelay(fd);
    if (connect(fd, at.ai_addr, at.ai_addrlen) != 0 && errno != EINPROGRESS) {
      return SystemError("connect");
    }
    ENCKE_TRY(AwaitFd(fd, POLLOUT, After(patience)));
    int error = 0;
    socklen_t length = sizeof error;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &length);
    return absl::ErrnoToStatus(error, "connect");
  });
}

absl::StatusOr<std::string> LocalAddressToward(const std::string& host) {
  // Connecting a datagram socket only chooses the route, so any port will do.
  const absl::StatusOr<Fd> probe =
      OpenInternet(host, 1, SOCK_DGRAM, [](int fd, const addrinfo& at) {
        return connect(fd, at.ai_addr, at.ai_addrlen) == 0 ? absl::OkStatus()
                                                           : SystemError("connect");
      });
  ENCKE_TRY(Annotate(probe.status(), "cannot find a route to '", Printable(host), "'"));
  ENCKE_ASSIGN(const rpc::Address address, OwnAddress(probe->get()));
  return address.host;
}

}  // namespace encke::transport
