#include "transport/rails/local_sockets.h"

#include <sys/un.h>
#include <unistd.h>

#include <cstddef>

#include "base/files.h"
#include "base/ids.h"
#include "base/status.h"
#include "base/units.h"
#include "transport/rails/sockets.h"

namespace encke::transport {
namespace {

// `attach` is bind or connect.
absl::StatusOr<Fd> OpenLocal(const std::string& name,
                             int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (name.size() >= sizeof address.sun_path) return Invalid("the socket's name is too long");
  name.copy(address.sun_path + 1, name.size());
  Fd opened(socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0));
  if (!opened || attach(opened.get(), reinterpret_cast<sockaddr*>(&address),
                        offsetof(sockaddr_un, sun_path) + 1 + name.size()) != 0) {
    return SocketFailure(errno);
  }
  return opened;
}

}  // namespace

absl::StatusOr<Fd> ListenLocally(const std::string& name) {
  ENCKE_ASSIGN(Fd socket, OpenLocal(name, bind));
  if (listen(socket.get(), SOMAXCONN) != 0) return SystemError("listen");
  return socket;
}

absl::StatusOr<Fd> ConnectLocally(const std::string& name, const v1::Endpoint& node) {
  ENCKE_ASSIGN(Fd socket, OpenLocal(name, connect));
  // On another host, the node's user id may belong to someone else.
  const bool shares = node.has_unix_user() && node.host() == HostId();
  ENCKE_TRY(CheckPeerUser(socket.get(), shares ? std::optional(node.unix_user()) : std::nullopt));
  return socket;
}

absl::Status CheckPeerUser(int socket, std::optional<uid_t> other) {
  ucred peer{};
  socklen_t length = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0) {
    return SystemError("cannot tell who is at the other end");
  }
  if (peer.uid == geteuid() || peer.uid == other) return absl::OkStatus();
  return absl::PermissionDeniedError("the node shares memory only with processes of its own user");
}

const std::string& HostId() {
  static const std::string id =
      Digest(ReadFile("/proc/sys/kernel/random/boot_id", kKiB).value_or(""));
  return id;
}

}  // namespace encke::transport
