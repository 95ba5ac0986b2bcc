#include "transport/server.h"

#include <unistd.h>

#include <list>
#include <map>
#include <thread>

#include "base/clock.h"
#include "base/ids.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "rpc/address.h"
#include "rpc/status.h"
#include "transport/engine/path_state.h"
#include "transport/port_router.h"
#include "transport/rails/local_sockets.h"
#include "transport/rails/rails.h"
#include "transport/rails/rdma/rdma_ports.h"
#include "transport/relay.h"
#include "transport/server_session.h"
#include "trust/grants.h"

namespace encke::transport {
namespace {

// Without a pause the loop would spin: a listener stays readable while descriptors are exhausted.
constexpr absl::Duration kPauseAfterFailure = absl::Seconds(1);
// Independent of max_connections, because each caller opens all of its links at once.
constexpr size_t kMaxPendingLinks = 512;

// An advertised host without a port has this one.
absl::StatusOr<std::string> AdvertisedAddress(const std::string& text, int port) {
  const auto parse = [](const std::string& address) {
    return rpc::ParseAddresses(address, /*tcp_allowed=*/true);
  };
  auto parsed = parse(text.empty() ? ":" : text);
  // One colon begins a port, which is then wrong. An IPv6 address has more.
  if (!parsed.ok() && std::ranges::count(text, ':') != 1)
    parsed = parse(text.starts_with('[') ? absl::StrCat(text, ":", port)
                                         : rpc::Address{.host = text, .port = port}.ToString());
  if (parsed.ok() && parsed->size() == 1 && parsed->front().is_tcp())
    return parsed->front().ToString();
  return Invalid("cannot advertise '", Printable(text), "'; write HOST or HOST:PORT");
}

}  // namespace

// Accepts links, reads each one's hello, and hands it to the ServerSession that the hello names.
class Server::Acceptor {
 public:
  Acceptor(Store& store, const v1::Endpoint& node, const ServerOptions& options, Fd local,
           EventFd wake)
      : store_(store),
        node_(node.node()),
        any_user_(node.has_unix_user()),
        options_(options),
        local_(std::move(local)),
        wake_(std::move(wake)),
        thread_([this](const std::stop_token& stop) { Run(stop); }) {}

  ~Acceptor() {
    thread_.request_stop();
    wake_.Signal();
    thread_.join();
    local_ = Fd();
  }

  // Safe from any thread.
  void Add(std::unique_ptr<Link> link) {
    const std::lock_guard lock(mutex_);
    if (added_.size() < kMaxPendingLinks) added_.push_back(std::move(link));
    wake_.Signal();
  }

 private:
  // A link that has no session yet. A rejected link stays open so that its caller can read why.
  struct PendingLink {
    std::unique_ptr<Link> link;
    absl::Time deadline;
    bool rejected = false;
  };

  void Run(const std::stop_token& stop) {
    Poller poller;
    while (!stop.stop_requested()) {
      const bool paused = Now() < paused_until_;
      absl::Time next = paused ? paused_until_ : absl::InfiniteFuture();
      if (!pending_links_.empty()) next = std::min(next, pending_links_.front().deadline);
      bool local_readable = false;
      if (!paused) poller.Watch(local_.get(), POLLIN, local_readable);
      for (const PendingLink& pending : pending_links_) pending.link->Watch(poller);
      wake_.Watch(poller);
      poller.Wait(next);
      if (local_readable) AcceptLocal();
      if (wake_.Consume()) {
        Reap();
        const std::lock_guard lock(mutex_);
        for (std::unique_ptr<Link>& link : std::exchange(added_, {})) AddPending(std::move(link));
      }
      pending_links_.remove_if([this](PendingLink& pending) { return !ReadHello(pending); });
    }
  }

  void AcceptLocal() {
    sockaddr_storage from{};
    absl::StatusOr<Fd> socket = AcceptSocket(local_.get(), &from);
    if (!socket.ok()) {
      Log(socket.status().message());
      paused_until_ = After(kPauseAfterFailure);
    } else if (*socket && (any_user_ || CheckPeerUser(socket->get()).ok())) {
      AddPending(SharedMemoryLinkOn(*std::move(socket)));
    }
  }

  void AddPending(std::unique_ptr<Link> link) {
    if (pending_links_.size() == kMaxPendingLinks) pending_links_.pop_front();
    pending_links_.push_back({std::move(link), After(options_.timeout)});
  }

  // Returns whether the link is still pending.
  bool ReadHello(PendingLink& pending) {
    const Link::Event event = pending.link->Next();
    const auto* frame = std::get_if<Frame>(&event);
    if (frame == nullptr) return pending.link->health().ok() && Now() < pending.deadline;
    if (pending.rejected || !pending.link->ready()) return false;
    const absl::Status assigned = AssignToSession(frame->hello(), pending.link);
    if (assigned.ok()) return false;
    Frame answer;
    *answer.mutable_rejection() = rpc::ToRefusal(assigned);
    pending.link->Send(answer);
    pending.rejected = true;
    return true;
  }

  absl::Status AssignToSession(const Frame::Hello& hello, std::unique_ptr<Link>& link) {
    if (hello.node() != node_) {
      return absl::UnavailableError("another node answers at that address");
    }
    if (hello.path() >= kMaxPaths) return Invalid("a caller may use ", kMaxPaths, " paths at most");
    ENCKE_TRY(CheckName("the session", hello.session()));
    const auto found = sessions_.find(hello.session());
    if (found != sessions_.end() && found->second.AddLink(hello, link)) return absl::OkStatus();
    ENCKE_TRY(MakeRoomForSession());
    ENCKE_ASSIGN(EventFd event, EventFd::Create());
    sessions_
        .try_emplace(hello.session(), store_, authorizer_, transfers_, options_.timeout,
                     std::move(event), wake_)
        .first->second.AddLink(hello, link);
    return absl::OkStatus();
  }

  absl::Status MakeRoomForSession() {
    Reap();
    if (sessions_.size() < options_.max_connections) return absl::OkStatus();
    const auto idlest = std::ranges::min_element(sessions_, {}, [](const auto& entry) {
      return entry.second.idle_since().value_or(absl::InfiniteFuture());
    });
    if (idlest != sessions_.end() && idlest->second.FinishIfIdle()) {
      sessions_.erase(idlest);
      return absl::OkStatus();
    }
    return absl::UnavailableError(absl::StrCat("the node is busy with ", options_.max_connections,
                                               " transfers; try again later"));
  }

  void Reap() {
    std::erase_if(sessions_, [](const auto& entry) { return entry.second.finished(); });
  }

  Store& store_;
  const std::string node_;
  const bool any_user_;
  const ServerOptions options_;
  const TransferAuthorizer authorizer_ = [this](const Frame::Request& request) {
    if (!options_.secret.empty()) ENCKE_TRY(trust::CheckGrant(request, options_.secret));
    return options_.authorizer ? options_.authorizer(request) : absl::OkStatus();
  };
  Quota transfers_{options_.user_transfers, "your transfers with this store would come to",
                   "let some end, or run fewer clients at once"};
  Fd local_;
  EventFd wake_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Link>> added_;
  absl::Time paused_until_ = absl::InfinitePast();
  // Oldest first.
  std::list<PendingLink> pending_links_;
  std::map<std::string, ServerSession> sessions_;
  std::jthread thread_;
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(Store& store, const Listening& listening,
                                                      const ServerOptions& options) {
  std::unique_ptr<Server> server(new Server());
  v1::Endpoint& endpoint = server->endpoint_;
  endpoint.set_node(RandomId());
  static const std::string process = RandomId();
  endpoint.set_process(process);
  endpoint.set_host(HostId());
  // Every user can list abstract sockets, so the name must not reveal the node's id.
  endpoint.set_local_socket("encke-" + RandomId());
  // Other users get in only where they could by TCP, or where every request needs a grant.
  if (options.shares_with_other_users && (!options.secret.empty() || !listening.ips.empty())) {
    endpoint.set_unix_user(geteuid());
  }
  if (!options.secret.empty()) {
    ENCKE_ASSIGN(server->tls_, TlsContext::ForNode());
    endpoint.set_certificate_hash(server->tls_->certificate_hash());
    endpoint.set_secret(options.secret);
    endpoint.set_trusted_fabric(options.trusts_fabric && options.trusts_fabric());
  }
  absl::StatusOr<Fd> local = ListenLocally(endpoint.local_socket());
  ENCKE_TRY(Annotate(local.status(), "cannot serve buffers on a local socket"));
  ENCKE_ASSIGN(EventFd wake, EventFd::Create());
  server->acceptor_ =
      std::make_unique<Acceptor>(store, endpoint, options, *std::move(local), std::move(wake));
  ENCKE_ASSIGN(server->ports_, PortRouter::Start());

  Acceptor* const acceptor = server->acceptor_.get();
  for (const auto service : {Preamble::Service::kNone, Preamble::Service::kData}) {
    server->ports_->Serve(service, [acceptor, tls = server->tls_](Arrival arrival) {
      acceptor->Add(TcpLinkOn(std::move(arrival.socket), arrival.from.host(), tls,
                              arrival.relayed ? v1::Traffic::RELAY : v1::Traffic::TCP));
    });
  }
  server->offers_rdma_ = !listening.ips.empty() && !options.no_rdma && HostHasRdma();
  if (server->offers_rdma_) {
    const auto rdma = std::make_shared<RdmaService>(RdmaService{server->tls_, options.trusts_fabric,
                                                                options.marking.traffic_class,
                                                                options.marking.service_level});
    server->ports_->Serve(Preamble::Service::kRdma, [acceptor, rdma](Arrival arrival) {
      acceptor->Add(RdmaLinkOn(std::move(arrival.socket), arrival.from, rdma));
    });
    for (const std::string& fault : UnusableRdmaPorts()) Log("skipping an RDMA device: ", fault);
  }
  ENCKE_TRY(server->Listen(listening));
  return server;
}

absl::Status Server::Listen(const Listening& listening) {
  ports_->StopListening();
  endpoint_.clear_addresses();
  endpoint_.clear_rdma_addresses();
  for (const std::string& ip : listening.ips) {
    ENCKE_TRY(Annotate(ListenAt(ip, listening), "cannot serve buffers at '", Printable(ip), "'"));
  }
  if (listening.ips.empty()) return absl::OkStatus();
  endpoint_.set_route(RouteOf(relay_secret_));
  if (offers_rdma_) LogIdleRdmaPorts();
  if (listening.advertised.empty()) return absl::OkStatus();
  ENCKE_ASSIGN(const auto first, Resolve(endpoint_.addresses(0), "localhost"));
  endpoint_.clear_addresses();
  for (const std::string& text : listening.advertised) {
    ENCKE_ASSIGN(*endpoint_.add_addresses(), AdvertisedAddress(text, first.front().port()));
  }
  return absl::OkStatus();
}

absl::Status Server::ListenAt(const std::string& ip, const Listening& listening) {
  ENCKE_ASSIGN(const std::vector<SocketAddress> addresses, Resolve(ip, listening.port));
  absl::StatusOr<SocketAddress> bound;
  for (const SocketAddress& at : addresses) {
    if (!bound.ok()) bound = ports_->Listen(at);
  }
  ENCKE_TRY(bound.status());
  const std::string address =
      bound->is_wildcard()
          ? rpc::Address{.host = listening.wildcard_host, .port = bound->port()}.ToString()
          : bound->WithPort(bound->port());
  endpoint_.add_addresses(address);
  if (offers_rdma_) AddRdmaAddresses(*bound, address);
  return absl::OkStatus();
}

void Server::AddRdmaAddresses(const SocketAddress& bound, const std::string& address) {
  if (bound.is_wildcard()) {
    for (const RdmaInterface& port : RdmaInterfaces()) {
      const SocketAddress& at = port.interface.address;
      if (bound.family() == AF_INET && at.family() != AF_INET) continue;
      endpoint_.add_rdma_addresses(at.WithPort(bound.port()));
    }
  } else if (const absl::StatusOr<bool> capable = MayBeOnRdmaDevice(bound); !capable.ok()) {
    Log("serving buffers at ", bound.host(), " without RDMA: ", capable.status().message());
  } else if (*capable) {
    endpoint_.add_rdma_addresses(address);
  }
}

void Server::LogIdleRdmaPorts() const {
  for (const RdmaInterface& port : RdmaInterfaces()) {
    const auto is_on_it = [&](const std::string& address) {
      const auto resolved = Resolve(address, "");
      return resolved.ok() && port.Has(resolved->front().host());
    };
    if (std::ranges::any_of(endpoint_.rdma_addresses(), is_on_it)) continue;
    Log("the RDMA port ", port.port, " is idle; to use it, listen on ",
        port.interface.address.host(), " of ", port.interface.name, " too");
  }
}

Server::Server() : relay_secret_(RandomId() + RandomId()) {}

Server::~Server() = default;

}  // namespace encke::transport
