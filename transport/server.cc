#include "transport/server.h"

#include <list>
#include <map>
#include <thread>

#include "base/clock.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "rpc/status.h"
#include "transport/engine/path_state.h"
#include "transport/rails/rails.h"
#include "transport/rails/rdma/rdma_ports.h"
#include "transport/server_session.h"
#include "trust/grants.h"

namespace encke::transport {
namespace {

using Listeners = std::vector<Listener>;

// A listener stays readable while descriptors are short.
constexpr absl::Duration kRestAfterFailure = absl::Seconds(1);
// A caller's links all come at once, however few sessions are allowed.
constexpr size_t kMaxStrangers = 512;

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

// Accepts links, and hands each to its caller's visit once it has said hello.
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
    wake_.Ring();
    thread_.join();
    // First, so that a caller whose transfer ends finds the node gone.
    listeners_.clear();
  }

 private:
  // A link that has no visit yet. One that was rejected stays until its caller has read why.
  struct PendingLink {
    std::unique_ptr<Link> link;
    absl::Time deadline;
    bool rejected = false;
  };

  void Run(const std::stop_token& stop) {
    Poller poller;
    while (!stop.stop_requested()) {
      const bool resting = Now() < rest_until_;
      absl::Time next = resting ? rest_until_ : absl::InfiniteFuture();
      if (!strangers_.empty()) next = std::min(next, strangers_.front().deadline);
      for (Listener& listener : listeners_) {
        if (!resting) listener.Watch(poller);
      }
      for (const PendingLink& stranger : strangers_) stranger.link->Watch(poller);
      wake_.Watch(poller);
      poller.Wait(next);
      if (wake_.Answer()) Reap();
      for (Listener& listener : listeners_) Accept(listener);
      strangers_.remove_if([this](PendingLink& stranger) { return !Attend(stranger); });
    }
  }

  void Accept(Listener& listener) {
    absl::StatusOr<std::unique_ptr<Link>> link = listener.Accept();
    if (!link.ok()) {
      Log(link.status().message());
      rest_until_ = After(kRestAfterFailure);
    } else if (*link != nullptr) {
      if (strangers_.size() == kMaxStrangers) strangers_.pop_front();
      strangers_.push_back({*std::move(link), After(options_.timeout)});
    }
  }

  // Returns whether it stays a stranger.
  bool Attend(PendingLink& stranger) {
    const Link::Event event = stranger.link->Next();
    const auto* frame = std::get_if<Frame>(&event);
    if (frame == nullptr) return stranger.link->health().ok() && Now() < stranger.deadline;
    if (stranger.rejected || !stranger.link->ready()) return false;
    const absl::Status admitted = Admit(frame->hello(), stranger.link);
    if (admitted.ok()) return false;
    Frame answer;
    *answer.mutable_rejection() = rpc::ToRefusal(admitted);
    stranger.link->Send(answer);
    stranger.rejected = true;
    return true;
  }

  absl::Status Admit(const Frame::Hello& hello, std::unique_ptr<Link>& link) {
    if (hello.node() != node_) {
      return absl::UnavailableError("another node answers at that address");
    }
    if (hello.path() >= kMaxPaths) return Invalid("a caller may use ", kMaxPaths, " paths at most");
    ENCKE_TRY(CheckName("the session", hello.session()));
    const auto found = visits_.find(hello.session());
    if (found != visits_.end() && found->second.Admit(hello, link)) return absl::OkStatus();
    ENCKE_TRY(MakeRoom());
    ENCKE_ASSIGN(EventFd bell, EventFd::Create());
    visits_
        .try_emplace(hello.session(), store_, authorizer_, transfers_, options_.timeout,
                     std::move(bell), wake_)
        .first->second.Admit(hello, link);
    return absl::OkStatus();
  }

  absl::Status MakeRoom() {
    Reap();
    if (visits_.size() < options_.max_connections) return absl::OkStatus();
    const auto idlest = std::ranges::min_element(visits_, {}, [](const auto& entry) {
      return entry.second.idle_since().value_or(absl::InfiniteFuture());
    });
    if (idlest != visits_.end() && idlest->second.DismissIfIdle()) {
      visits_.erase(idlest);
      return absl::OkStatus();
    }
    return absl::UnavailableError(absl::StrCat("the node is busy with ", options_.max_connections,
                                               " transfers; try again later"));
  }

  void Reap() {
    std::erase_if(visits_, [](const auto& entry) { return entry.second.over(); });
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
  absl::Time rest_until_ = absl::InfinitePast();
  // Oldest first.
  std::list<PendingLink> strangers_;
  // By session.
  std::map<std::string, ServerSession> visits_;
  std::jthread thread_;
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(Store& store,
                                                      const std::vector<std::string>& ips,
                                                      const ServerOptions& options) {
  v1::Endpoint endpoint;
  endpoint.set_node(RandomId());
  static const std::string process = RandomId();
  endpoint.set_process(process);
  endpoint.set_host(Digest(ReadFile("/proc/sys/kernel/random/boot_id", kKiB).value_or("")));
  // Every user can list the socket's name, so it does not give the node's away.
  endpoint.set_local_socket("encke-" + RandomId());
  absl::StatusOr<Listener> local = ListenForSharedMemory(endpoint.local_socket());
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
