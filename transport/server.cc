#include "transport/server.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <list>
#include <mutex>
#include <optional>
#include <thread>

#include "base/clock.h"
#include "base/ids.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "transport/requests.h"
#include "transport/sockets.h"

namespace encke::transport {

// Accepts connections, and gives each a thread.
class Server::Reception {
 public:
  // The first listener is the local one.
  Reception(Store& store, std::string node, const ServerLimits& limits, std::vector<Fd> listeners,
            Fd wake)
      : store_(store),
        node_(std::move(node)),
        limits_(limits),
        listeners_(std::move(listeners)),
        wake_(std::move(wake)),
        thread_([this](const std::stop_token& stop) { Run(stop); }) {}

  ~Reception() {
    thread_.request_stop();
    eventfd_write(wake_.get(), 1);
    thread_.join();
    for (const Visitor& visitor : visitors_) visitor.link.Interrupt();
    visitors_.clear();
  }

 private:
  struct Visitor {
    explicit Visitor(Link accepted) : link(std::move(accepted)) {}

    Link link;
    // These two are guarded by the mutex. The first is unset while a request is being answered.
    std::optional<absl::Time> idle_since = Now();
    bool leaving = false;
    std::jthread thread;
  };

  void Run(const std::stop_token& stop) {
    std::vector<pollfd> watched;
    watched.reserve(listeners_.size() + 1);
    for (const Fd& listener : listeners_) watched.push_back({listener.get(), POLLIN});
    watched.push_back({wake_.get(), POLLIN});
    while (!stop.stop_requested()) {
      if (poll(watched.data(), watched.size(), -1) < 0) continue;
      eventfd_t count = 0;
      eventfd_read(wake_.get(), &count);
      SeeOff();
      for (size_t i = 0; i < listeners_.size(); ++i) {
        if (watched[i].revents != 0) Accept(watched[i].fd, /*is_local=*/i == 0);
      }
    }
  }

  void Accept(int listener, bool is_local) {
    Fd socket(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket) {
      if (errno == EAGAIN || errno == ECONNABORTED) return;
      Log(SystemError("cannot accept a data connection").message());
      // The listener stays readable while descriptors are short.
      AwaitFd(wake_.get(), POLLIN, After(absl::Seconds(1))).IgnoreError();
      return;
    }
    absl::Status welcome = is_local ? CheckSameUser(socket.get()) : absl::OkStatus();
    if (welcome.ok()) welcome = MakeRoom();
    Link link(std::move(socket), is_local, limits_.patience);
    if (!welcome.ok()) return link.Reply(welcome).IgnoreError();
    Visitor& visitor = visitors_.emplace_back(std::move(link));
    visitor.thread = std::jthread([this, &visitor] { Attend(visitor); });
  }

  absl::Status MakeRoom() {
    if (visitors_.size() < limits_.max_connections) return absl::OkStatus();
    {
      const std::lock_guard lock(mutex_);
      Visitor* idlest = nullptr;
      for (Visitor& visitor : visitors_) {
        if (visitor.idle_since && (idlest == nullptr || visitor.idle_since < idlest->idle_since)) {
          idlest = &visitor;
        }
      }
      if (idlest != nullptr) idlest->leaving = true;
    }
    SeeOff();
    if (visitors_.size() < limits_.max_connections) return absl::OkStatus();
    return absl::UnavailableError(absl::StrCat("the node is busy with ", limits_.max_connections,
                                               " transfers; try again later"));
  }

  void SeeOff() {
    // Their threads are joined after the lock is released.
    std::list<Visitor> gone;
    const std::lock_guard lock(mutex_);
    for (auto next = visitors_.begin(); next != visitors_.end();) {
      const auto visitor = next++;
      if (!visitor->leaving) continue;
      visitor->link.Interrupt();
      gone.splice(gone.end(), visitors_, visitor);
    }
  }

  void Attend(Visitor& visitor) {
    v1::DataRequest request;
    while (visitor.link.Receive(request).ok() && SetIdleSince(visitor, std::nullopt)) {
      if (const absl::Status status = AnswerRequest(request, node_, store_, visitor.link);
          !status.ok()) {
        Log("a data connection ended: ", Printable(status.message()));
        break;
      }
      SetIdleSince(visitor, Now());
    }
    const std::lock_guard lock(mutex_);
    visitor.leaving = true;
    eventfd_write(wake_.get(), 1);
  }

  // Returns whether the visitor may stay.
  bool SetIdleSince(Visitor& visitor, std::optional<absl::Time> since) {
    const std::lock_guard lock(mutex_);
    visitor.idle_since = since;
    return !visitor.leaving;
  }

  Store& store_;
  const std::string node_;
  const ServerLimits limits_;
  const std::vector<Fd> listeners_;
  const Fd wake_;
  std::mutex mutex_;
  // Changed only by `thread_`.
  std::list<Visitor> visitors_;
  std::jthread thread_;
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(Store& store,
                                                      const std::vector<std::string>& ips,
                                                      const ServerLimits& limits) {
  v1::Endpoint endpoint;
  endpoint.set_node(RandomId());
  // Every user can list the socket's name, so it does not give the node's away.
  endpoint.set_local_socket("encke-" + RandomId());
  absl::StatusOr<Fd> local = ListenLocal(endpoint.local_socket());
  ENCKE_TRY(Annotate(local.status(), "cannot serve buffers on a local socket"));
  std::vector<Fd> listeners;
  listeners.push_back(*std::move(local));
  for (const std::string& ip : ips) {
    absl::StatusOr<TcpListener> listener = ListenTcp(ip);
    ENCKE_TRY(Annotate(listener.status(), "cannot serve buffers at '", Printable(ip), "'"));
    endpoint.add_addresses(listener->address);
    listeners.push_back(std::move(listener->socket));
  }
  Fd wake(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!wake) return SystemError("cannot serve buffers");
  auto reception = std::make_unique<Reception>(store, endpoint.node(), limits, std::move(listeners),
                                               std::move(wake));
  return std::unique_ptr<Server>(new Server(std::move(endpoint), std::move(reception)));
}

Server::Server(v1::Endpoint endpoint, std::unique_ptr<Reception> reception)
    : endpoint_(std::move(endpoint)), reception_(std::move(reception)) {}

Server::~Server() = default;

}  // namespace encke::transport
