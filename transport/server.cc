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
#include "rpc/status.h"
#include "transport/engine/path_state.h"
#include "transport/rails/local_sockets.h"
#include "transport/rails/rails.h"
#include "transport/rails/rdma/rdma_ports.h"
#include "transport/server_session.h"
#include "trust/grants.h"

namespace encke::transport {
namespace {

using Listeners = std::vector<Listener>;

// Without a pause the loop would spin: a listener stays readable while descriptors are exhausted.
constexpr absl::Duration kPauseAfterFailure = absl::Seconds(1);
// Independent of max_connections, because each caller opens all of its links at once.
constexpr size_t kMaxPendingLinks = 512;

absl::Status AddRails(const std::string& ip, bool rdma, const TlsContextPtr& tls,
                      const FabricTrust& trust, v1::Endpoint& endpoint, Listeners& listeners) {
  ENCKE_ASSIGN(const std::vector<SocketAddress> addresses, Resolve(ip, 0));
  absl::Status failure;
  for (const SocketAddress& at : addresses) {
    absl::StatusOr<Listener> for_tcp = ListenForTcp(at, tls);
    failure = for_tcp.status();
    if (!for_tcp.ok()) continue;
    endpoint.add_addresses(listeners.emplace_back(*std::move(for_tcp)).address());
    if (!rdma) break;
    if (auto for_rdma = ListenForRdma(at, tls, trust); !for_rdma.ok()) {
      Log("serving buffers at ", at.host(), " without RDMA: ", for_rdma.status().message());
    } else if (for_rdma->has_value()) {
      endpoint.add_rdma_addresses(listeners.emplace_back(**std::move(for_rdma)).address());
    }
    break;
  }
  return failure;
}

}  // namespace

// Accepts links, reads each one's hello, and hands it to the ServerSession that the hello names.
class Server::Acceptor {
 public:
  Acceptor(Store& store, std::string node, const ServerOptions& options, Listeners listeners,
           EventFd wake)
      : store_(store),
        node_(std::move(node)),
        options_(options),
        listeners_(std::move(listeners)),
        wake_(std::move(wake)),
        thread_([this](const std::stop_token& stop) { Run(stop); }) {}

  ~Acceptor() {
    thread_.request_stop();
    wake_.Signal();
    thread_.join();
    // Stop listening before the sessions end, so that a caller that redials finds the node gone.
    listeners_.clear();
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
      for (Listener& listener : listeners_) {
        if (!paused) listener.Watch(poller);
      }
      for (const PendingLink& pending : pending_links_) pending.link->Watch(poller);
      wake_.Watch(poller);
      poller.Wait(next);
      if (wake_.Consume()) Reap();
      for (Listener& listener : listeners_) Accept(listener);
      pending_links_.remove_if([this](PendingLink& pending) { return !ReadHello(pending); });
    }
  }

  void Accept(Listener& listener) {
    absl::StatusOr<std::unique_ptr<Link>> link = listener.Accept();
    if (!link.ok()) {
      Log(link.status().message());
      paused_until_ = After(kPauseAfterFailure);
    } else if (*link != nullptr) {
      if (pending_links_.size() == kMaxPendingLinks) pending_links_.pop_front();
      pending_links_.push_back({*std::move(link), After(options_.timeout)});
    }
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
  const ServerOptions options_;
  const TransferAuthorizer authorizer_ = [this](const Frame::Request& request) {
    if (!options_.secret.empty()) ENCKE_TRY(trust::CheckGrant(request, options_.secret));
    return options_.authorizer ? options_.authorizer(request) : absl::OkStatus();
  };
  Quota transfers_{options_.user_transfers, "your transfers with this store would come to",
                   "let some end, or run fewer clients at once"};
  Listeners listeners_;
  EventFd wake_;
  absl::Time paused_until_ = absl::InfinitePast();
  // Oldest first.
  std::list<PendingLink> pending_links_;
  std::map<std::string, ServerSession> sessions_;
  std::jthread thread_;
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(Store& store,
                                                      const std::vector<std::string>& ips,
                                                      const ServerOptions& options) {
  v1::Endpoint endpoint;
  endpoint.set_node(RandomId());
  static const std::string process = RandomId();
  endpoint.set_process(process);
  endpoint.set_host(HostId());
  // Every user can list abstract sockets, so the name must not reveal the node's id.
  endpoint.set_local_socket("encke-" + RandomId());
  // Other users get in only where they could by TCP, or where every request needs a grant.
  if (options.shares_with_other_users && (!options.secret.empty() || !ips.empty())) {
    endpoint.set_unix_user(geteuid());
  }
  absl::StatusOr<Listener> local = ListenForSharedMemory(endpoint);
  ENCKE_TRY(Annotate(local.status(), "cannot serve buffers on a local socket"));
  Listeners listeners;
  listeners.push_back(*std::move(local));
  TlsContextPtr tls;
  if (!options.secret.empty()) {
    ENCKE_ASSIGN(tls, TlsContext::ForNode());
    endpoint.set_certificate_hash(tls->certificate_hash());
    endpoint.set_secret(options.secret);
    endpoint.set_trusted_fabric(options.trusts_fabric && options.trusts_fabric());
  }
  const bool rdma = !ips.empty() && !options.no_rdma && HostHasRdma();
  for (const std::string& ip : ips) {
    ENCKE_TRY(Annotate(AddRails(ip, rdma, tls, options.trusts_fabric, endpoint, listeners),
                       "cannot serve buffers at '", Printable(ip), "'"));
  }
  if (rdma) {
    for (const std::string& fault : UnusableRdmaPorts()) Log("skipping an RDMA device: ", fault);
  }
  ENCKE_ASSIGN(EventFd wake, EventFd::Create());
  auto acceptor = std::make_unique<Acceptor>(store, endpoint.node(), options, std::move(listeners),
                                             std::move(wake));
  return std::unique_ptr<Server>(new Server(std::move(endpoint), std::move(acceptor)));
}

Server::Server(v1::Endpoint endpoint, std::unique_ptr<Acceptor> acceptor)
    : endpoint_(std::move(endpoint)), acceptor_(std::move(acceptor)) {}

Server::~Server() = default;

}  // namespace encke::transport
