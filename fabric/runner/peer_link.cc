#include "fabric/runner/peer_link.h"

#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/ids.h"
#include "base/process.h"
#include "base/status.h"
#include "fabric/runner/script_process.h"
#include "transport/rails/sockets.h"

namespace encke::fabric {
namespace {

constexpr uint64_t kMaxPeerFrameBytes = 8 * kMiB;
constexpr absl::Duration kRetryInterval = absl::Milliseconds(100);

absl::StatusOr<transport::SocketAddress> AddressOf(const char* flag, const std::string& text) {
  const auto found = transport::Resolve(text, "localhost");
  if (found.ok() && !text.starts_with("unix:")) return found->front();
  return Invalid(flag, " takes HOST:PORT: ", found.ok() ? text : found.status().message());
}

absl::StatusOr<Fd> AwaitClient(const std::string& text, absl::Time deadline) {
  ENCKE_ASSIGN(const transport::SocketAddress at, AddressOf("--listen", text));
  const absl::StatusOr<Fd> listener = transport::BindTcp(at);
  ENCKE_TRY(Annotate(listener.status(), "cannot listen at ", text));
  std::fprintf(stderr, "Waiting for the client at %s port %d\n", at.host().c_str(), at.port());
  while (AwaitFd(listener->get(), POLLIN, deadline).ok()) {
    sockaddr_storage from{};
    ENCKE_ASSIGN(Fd socket, transport::AcceptSocket(listener->get(), &from));
    if (socket) return socket;
  }
  return absl::DeadlineExceededError("no client came; start one with --connect");
}

// Retries until the deadline, because the server may be started after the client.
absl::StatusOr<Fd> ConnectToServer(const std::string& text, absl::Time deadline) {
  ENCKE_ASSIGN(const transport::SocketAddress to, AddressOf("--connect", text));
  while (true) {
    absl::StatusOr<Fd> socket = transport::ConnectTcp(to, std::nullopt);
    absl::Status status = socket.ok() ? AwaitFd(socket->get(), POLLOUT, deadline) : socket.status();
    int error = 0;
    socklen_t length = sizeof error;
    if (status.ok()) getsockopt(socket->get(), SOL_SOCKET, SO_ERROR, &error, &length);
    if (error != 0) status = transport::SocketFailure(error);
    if (status.ok()) return socket;
    if (After(kRetryInterval) >= deadline) {
      return absl::DeadlineExceededError(absl::StrCat("cannot reach the server at ", text, " (",
                                                      status.message(),
                                                      "); start one with --listen"));
    }
    PauseFor(kRetryInterval);
  }
}

absl::StatusOr<PeerLink> ForkPeer() {
  ENCKE_ASSIGN(auto ends, Channel::Pair());
  const pid_t pid = fork();
  if (pid < 0) return SystemError("cannot start the other peer");
  if (pid > 0) return PeerLink{std::move(ends.first), {"server"}};
  DieWithParent();
  return PeerLink{Channel(std::move(ends.second)), {"client"}, /*is_forked=*/true};
}

absl::Status Handshake(Channel& peer, const std::string& workload) {
  Message own;
  own.set_hello(Digest(ENCKE_VERSION + workload));
  Message other;
  absl::Status status = peer.Send(own, After(kMessageTimeout));
  if (status.ok()) status = peer.Receive(other, After(kMessageTimeout));
  if (!status.ok()) {
    return absl::AbortedError(
        absl::StrCat("the other end is no `encke fabric`: ", status.message()));
  }
  if (other.hello() == own.hello()) return absl::OkStatus();
  return Invalid(
      "the peer has other scripts, another --only or --list, or another version of encke");
}

}  // namespace

absl::StatusOr<PeerLink> JoinPeer(const Options& options, const std::string& workload) {
  if (options.both) return ForkPeer();
  const bool is_server = !options.listen.empty();
  if (!is_server && options.connect.empty()) return PeerLink();
  const absl::Time deadline = After(options.case_timeout);
  ENCKE_ASSIGN(Fd socket, is_server ? AwaitClient(options.listen, deadline)
                                    : ConnectToServer(options.connect, deadline));
  ENCKE_ASSIGN(const transport::SocketAddress own, transport::OwnAddress(socket.get()));
  PeerLink link{Channel(std::move(socket), kMaxPeerFrameBytes),
                {is_server ? "server" : "client", own.host()}};
  ENCKE_TRY(Handshake(*link.channel, workload));
  return link;
}

}  // namespace encke::fabric
