#include "transport/command_listener.h"

#include <list>
#include <optional>
#include <thread>

#include "base/clock.h"
#include "base/ids.h"
#include "base/status.h"
#include "transport/engine/poller.h"
#include "transport/rails/local_sockets.h"
#include "transport/rails/sockets.h"
#include "transport/rails/tls.h"

namespace encke::transport {
namespace {

constexpr uint32_t kCommandsVersion = 1;
constexpr absl::Duration kHelloTimeout = absl::Seconds(5);
constexpr absl::Duration kTickEvery = absl::Seconds(1);
constexpr size_t kMaxPendingHellos = 256;
constexpr FrameSocket::Bounds kHelloBounds = {.frame_bytes = kKiB};
constexpr FrameSocket::Bounds kCompletionBounds = {.frame_bytes = 64 * kMiB};

struct ListeningSocket {
  Fd socket;
  TlsContextPtr tls;
  bool own_user_only = false;
  bool readable = false;
};

class RunningListener final : public CommandListener {
 public:
  RunningListener(std::vector<ListeningSocket> sockets, Handlers handlers, EventFd wake)
      : sockets_(std::move(sockets)),
        handlers_(std::move(handlers)),
        wake_(std::move(wake)),
        thread_([this](const std::stop_token& stop) { Run(stop); }) {}
  ~RunningListener() override {
    thread_.request_stop();
    wake_.Signal();
  }

  void Retry() override { wake_.Signal(); }

 private:
  struct Pending {
    std::unique_ptr<FrameSocket> socket;
    absl::Time deadline;
    std::optional<v1::CommandHello> hello;
    bool ready = true;
  };

  void Run(const std::stop_token& stop) {
    Poller poller;
    absl::Time next_tick = After(kTickEvery);
    // Without a pause, a listener would stay readable while descriptors are exhausted.
    bool paused = false;
    while (!stop.stop_requested()) {
      for (ListeningSocket& listening : sockets_) {
        if (!paused) poller.Watch(listening.socket.get(), POLLIN, listening.readable);
      }
      for (Pending& pending : pending_) {
        if (pending.hello) continue;
        poller.Watch(pending.socket->fd(), pending.socket->events(), pending.ready);
      }
      wake_.Watch(poller);
      poller.Wait(next_tick);
      wake_.Consume();
      for (ListeningSocket& listening : sockets_) paused |= !Accept(listening);
      pending_.remove_if([this](Pending& pending) { return !ReadHello(pending); });
      if (Now() < next_tick) continue;
      handlers_.on_tick();
      next_tick = After(kTickEvery);
      paused = false;
    }
  }

  bool Accept(ListeningSocket& listening) {
    if (!std::exchange(listening.readable, false)) return true;
    sockaddr_storage from{};
    absl::StatusOr<Fd> socket = AcceptSocket(listening.socket.get(), &from);
    if (!socket.ok()) return false;
    if (!*socket || (listening.own_user_only && !CheckPeerUser(socket->get()).ok())) return true;
    if (pending_.size() == kMaxPendingHellos) pending_.pop_front();
    pending_.push_back(
        {std::make_unique<FrameSocket>(*std::move(socket), listening.tls, kHelloBounds),
         After(kHelloTimeout - 2 * kTickEvery)});
    return true;
  }

  // Returns whether the socket is still pending.
  bool ReadHello(Pending& pending) const {
    if (!pending.hello && std::exchange(pending.ready, false)) {
      v1::CommandHello hello;
      const absl::StatusOr<bool> received = pending.socket->Receive(hello);
      if (!received.ok()) return false;
      if (*received) pending.hello = std::move(hello);
    }
    if (!pending.hello) return Now() < pending.deadline;
    if (pending.hello->version() != kCommandsVersion) {
      return Refuse(pending, "the worker is of another release than the client; upgrade the older");
    }
    if (handlers_.on_hello(*pending.hello, pending.socket)) return false;
    return Now() < pending.deadline || Refuse(pending, "the worker holds no such reservation");
  }

  static bool Refuse(const Pending& pending, const char* why) {
    v1::Completion refusal;
    refusal.mutable_failure()->set_kind(v1::Failure::RECALLED);
    refusal.mutable_failure()->set_message(why);
    pending.socket->Queue(refusal);
    pending.socket->Flush().IgnoreError();
    return false;
  }

  std::vector<ListeningSocket> sockets_;
  const Handlers handlers_;
  EventFd wake_;
  // Oldest first.
  std::list<Pending> pending_;
  std::jthread thread_;
};

absl::StatusOr<CommandConnection> SayHello(Fd socket, TlsContextPtr tls, const std::string& ticket,
                                           const std::stop_token& stop) {
  CommandConnection connection{
      std::make_unique<FrameSocket>(std::move(socket), std::move(tls), kCompletionBounds)};
  v1::CommandHello hello;
  hello.set_version(kCommandsVersion);
  hello.set_ticket(ticket);
  connection.socket->Queue(hello);
  ENCKE_TRY(connection.socket->Await(connection.welcome, After(kHelloTimeout), stop));
  if (!connection.welcome.has_failure()) return connection;
  return absl::FailedPreconditionError(connection.welcome.failure().message());
}

}  // namespace

absl::StatusOr<std::unique_ptr<CommandListener>> CommandListener::Start(
    const std::vector<std::string>& ips, Handlers handlers, v1::Endpoint& node) {
  std::vector<ListeningSocket> sockets;
  node.set_command_socket("encke-" + RandomId());
  ENCKE_ASSIGN(Fd local, ListenLocally(node.command_socket()));
  sockets.push_back({.socket = std::move(local), .own_user_only = !node.has_unix_user()});
  TlsContextPtr tls;
  if (!node.secret().empty()) {
    ENCKE_ASSIGN(tls, TlsContext::ForNode());
    node.set_command_certificate_hash(tls->certificate_hash());
  }
  for (const std::string& ip : ips) {
    ENCKE_ASSIGN(const std::vector<SocketAddress> addresses, Resolve(ip, 0));
    for (const SocketAddress& at : addresses) {
      absl::StatusOr<Fd> socket = BindTcp(at);
      if (!socket.ok() && &at != &addresses.back()) continue;
      ENCKE_TRY(Annotate(socket.status(), "cannot take commands at ", at.host()));
      ENCKE_ASSIGN(const SocketAddress bound, OwnAddress(socket->get()));
      node.add_command_addresses(at.WithPort(bound.port()));
      sockets.push_back({*std::move(socket), tls});
      break;
    }
  }
  ENCKE_ASSIGN(EventFd wake, EventFd::Create());
  return std::make_unique<RunningListener>(std::move(sockets), std::move(handlers),
                                           std::move(wake));
}

absl::StatusOr<CommandConnection> DialCommands(const v1::Endpoint& worker,
                                               const std::string& ticket,
                                               const PeerOptions& options,
                                               const std::stop_token& stop) {
  absl::Status failure = absl::UnavailableError("it has no TCP address");
  if (!options.tcp_only) {
    absl::StatusOr<Fd> local = ConnectLocally(worker.command_socket(), worker);
    if (local.ok()) return SayHello(*std::move(local), nullptr, ticket, stop);
    failure = local.status();
  }
  TlsContextPtr tls;
  if (!worker.command_certificate_hash().empty()) {
    ENCKE_ASSIGN(tls, TlsContext::ForCaller(worker.command_certificate_hash()));
  }
  for (const std::string& address : worker.command_addresses()) {
    const auto resolved = Resolve(address, options.default_host);
    if (!resolved.ok()) failure = resolved.status();
    for (const SocketAddress& to : resolved.value_or(std::vector<SocketAddress>())) {
      absl::StatusOr<Fd> socket = ConnectTcp(to, std::nullopt);
      absl::StatusOr<CommandConnection> connection =
          socket.ok() ? SayHello(*std::move(socket), tls, ticket, stop) : socket.status();
      if (connection.ok() || stop.stop_requested()) return connection;
      failure = Annotate(connection.status(), to.WithPort(to.port()));
    }
  }
  return failure;
}

}  // namespace encke::transport
