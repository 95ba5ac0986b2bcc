#include "transport/command_listener.h"

#include <list>
#include <optional>
#include <thread>

#include "base/clock.h"
#include "base/ids.h"
#include "base/status.h"
#include "transport/engine/poller.h"
#include "transport/paths.h"
#include "transport/port_router.h"
#include "transport/rails/local_sockets.h"
#include "transport/rails/sockets.h"
#include "transport/rails/tls.h"

namespace encke::transport {
namespace {

constexpr uint32_t kCommandsVersion = 1;
constexpr absl::Duration kHelloTimeout = absl::Seconds(5);
constexpr absl::Duration kDirectConnectTimeout = absl::Milliseconds(1500);
constexpr absl::Duration kTickEvery = absl::Seconds(1);
constexpr size_t kMaxPendingHellos = 256;
constexpr FrameSocket::Bounds kHelloBounds = {.frame_bytes = kKiB};
constexpr FrameSocket::Bounds kCompletionBounds = {.frame_bytes = 64 * kMiB};

class RunningListener final : public CommandListener {
 public:
  RunningListener(Server& server, std::string name, Fd local, Handlers handlers, EventFd wake)
      : server_(server),
        name_(std::move(name)),
        local_(std::move(local)),
        any_user_(server.endpoint().has_unix_user()),
        handlers_(std::move(handlers)),
        wake_(std::move(wake)),
        thread_([this](const std::stop_token& stop) { Run(stop); }) {
    server_.ports().Serve(Preamble::Service::kCommands, [this](Arrival arrival) {
      const std::lock_guard lock(mutex_);
      if (arrived_.size() < kMaxPendingHellos) arrived_.push_back(std::move(arrival.socket));
      wake_.Signal();
    });
  }
  ~RunningListener() override {
    server_.ports().Serve(Preamble::Service::kCommands, nullptr);
    thread_.request_stop();
    wake_.Signal();
  }

  const std::string& local_socket() const override { return name_; }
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
      bool readable = false;
      if (!paused) poller.Watch(local_.get(), POLLIN, readable);
      for (Pending& pending : pending_) {
        if (pending.hello) continue;
        poller.Watch(pending.socket->fd(), pending.socket->events(), pending.ready);
      }
      wake_.Watch(poller);
      poller.Wait(next_tick);
      if (wake_.Consume()) {
        const std::lock_guard lock(mutex_);
        for (Fd& socket : std::exchange(arrived_, {})) AddPending(std::move(socket), server_.tls());
      }
      if (readable) paused |= !AcceptLocal();
      pending_.remove_if([this](Pending& pending) { return !ReadHello(pending); });
      if (Now() < next_tick) continue;
      handlers_.on_tick();
      next_tick = After(kTickEvery);
      paused = false;
    }
  }

  bool AcceptLocal() {
    sockaddr_storage from{};
    absl::StatusOr<Fd> socket = AcceptSocket(local_.get(), &from);
    if (!socket.ok()) return false;
    if (*socket && (any_user_ || CheckPeerUser(socket->get()).ok())) {
      AddPending(*std::move(socket), nullptr);
    }
    return true;
  }

  void AddPending(Fd socket, const TlsContextPtr& tls) {
    if (pending_.size() == kMaxPendingHellos) pending_.pop_front();
    pending_.push_back({std::make_unique<FrameSocket>(std::move(socket), tls, kHelloBounds),
                        After(kHelloTimeout - 2 * kTickEvery)});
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

  Server& server_;
  const std::string name_;
  const Fd local_;
  const bool any_user_;
  const Handlers handlers_;
  EventFd wake_;
  std::mutex mutex_;
  std::vector<Fd> arrived_;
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

absl::StatusOr<std::unique_ptr<CommandListener>> CommandListener::Start(Server& server,
                                                                        Handlers handlers) {
  std::string name = "encke-" + RandomId();
  ENCKE_ASSIGN(Fd local, ListenLocally(name));
  ENCKE_ASSIGN(EventFd wake, EventFd::Create());
  return std::make_unique<RunningListener>(server, std::move(name), std::move(local),
                                           std::move(handlers), std::move(wake));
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
  if (!worker.certificate_hash().empty()) {
    ENCKE_ASSIGN(tls, TlsContext::ForCaller(worker.certificate_hash()));
  }
  const std::vector<SocketAddress> relays = RelaysTo(worker, options);
  // A firewall that drops packets gives no answer, so a relay is tried soon.
  const absl::Duration timeout = relays.empty() ? kHelloTimeout : kDirectConnectTimeout;
  const auto dial = [&](const SocketAddress& to, const std::string& route,
                        absl::Duration wait) -> absl::StatusOr<CommandConnection> {
    const Preamble preamble{Preamble::Service::kCommands, route};
    ENCKE_ASSIGN(Fd socket, ConnectAndSend(to, preamble.Encode(), After(wait), stop));
    return SayHello(std::move(socket), tls, ticket, stop);
  };
  for (const std::string& address : worker.addresses()) {
    const auto resolved = Resolve(address, options.default_host);
    if (!resolved.ok()) failure = resolved.status();
    for (const SocketAddress& to : resolved.value_or(std::vector<SocketAddress>())) {
      absl::StatusOr<CommandConnection> connection = dial(to, "", timeout);
      if (connection.ok() || stop.stop_requested()) return connection;
      failure = Annotate(connection.status(), to.WithPort(to.port()));
    }
  }
  for (const SocketAddress& relay : relays) {
    absl::StatusOr<CommandConnection> connection = dial(relay, worker.route(), kHelloTimeout);
    if (connection.ok() || stop.stop_requested()) return connection;
  }
  return failure;
}

}  // namespace encke::transport
