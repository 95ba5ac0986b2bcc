#include "transport/relay.h"

#include "absl/strings/escaping.h"
#include "base/clock.h"
#include "base/ids.h"
#include "base/status.h"
#include "base/units.h"
#include "transport/frame_socket.h"
#include "trust/crypto.h"

namespace encke::transport {
namespace {

using Service = Preamble::Service;

// A node sends a heartbeat several times as often.
constexpr absl::Duration kNodeSilence = absl::Seconds(20);
constexpr absl::Duration kAnswerTimeout = absl::Seconds(10);
constexpr size_t kMaxWaitingArrivals = 512;
constexpr size_t kMaxUnknownNodes = 256;
constexpr size_t kMaxNodes = 4096;
constexpr size_t kMaxCalls = 1024;
constexpr size_t kRelayBufferBytes = 64 * kKiB;
// So many buffers of one connection are copied before the others get their turn.
constexpr int kBuffersPerTurn = 16;
constexpr std::array kRelayServices = {Service::kData, Service::kCommands, Service::kRelayListen,
                                       Service::kRelayAnswer};

// One direction of a call.
class Pipe {
 public:
  explicit Pipe(std::string first) : buffer_(std::move(first)), end_(buffer_.size()) {}

  void Watch(Poller& poller, const Fd& from, const Fd& to) {
    begin_ == end_ ? poller.Watch(from.get(), POLLIN, ready_)
                   : poller.Watch(to.get(), POLLOUT, ready_);
  }

  // Returns false once either end has gone.
  bool Pump(const Fd& from, const Fd& to) {
    if (!std::exchange(ready_, false)) return true;
    last_used_ = Now();
    buffer_.resize(kRelayBufferBytes);
    for (int turn = 0; turn < kBuffersPerTurn; ++turn) {
      if (begin_ == end_) {
        const ssize_t count = recv(from.get(), buffer_.data(), buffer_.size(), MSG_DONTWAIT);
        if (count <= 0) return count < 0 && errno == EAGAIN;
        begin_ = 0;
        end_ = count;
      }
      const ssize_t sent =
          send(to.get(), &buffer_[begin_], end_ - begin_, MSG_DONTWAIT | MSG_NOSIGNAL);
      if (sent < 0) return errno == EAGAIN;
      begin_ += sent;
    }
    return true;
  }

  absl::Time last_used() const { return last_used_; }

 private:
  std::string buffer_;
  size_t begin_ = 0;
  size_t end_;
  bool ready_ = false;
  absl::Time last_used_ = Now();
};

class RunningRelay final : public Relay {
 public:
  RunningRelay(PortRouter& ports, const v1::Endpoint& store, TlsContextPtr tls,
               PortRouter& store_ports, EventFd wake)
      : ports_(ports), store_node_(store.node()), tls_(std::move(tls)), wake_(std::move(wake)) {
    const auto take = [this, &store_ports, own = store.route()](Arrival arrival) {
      arrival.relayed = true;
      if (arrival.preamble.route == own) return store_ports.Dispatch(std::move(arrival));
      const std::lock_guard lock(mutex_);
      if (arrivals_.size() < kMaxWaitingArrivals) arrivals_.push_back(std::move(arrival));
      wake_.Signal();
    };
    for (const Service service : kRelayServices) ports_.Serve(service, take);
  }

  ~RunningRelay() override {
    for (const Service service : kRelayServices) ports_.Serve(service, nullptr);
    thread_.request_stop();
    wake_.Signal();
  }

 private:
  struct Node {
    std::unique_ptr<FrameSocket> socket;
    absl::Time deadline = After(kAnswerTimeout);
    // Empty until its hello.
    std::string route;
    bool ready = true;
  };
  struct Call {
    absl::Time last_used() const { return std::max(to_node.last_used(), to_caller.last_used()); }

    Fd caller;
    Pipe to_node;
    std::string id = RandomId();
    // Invalid until it has answered.
    Fd node;
    Pipe to_caller{""};
  };

  void Run(const std::stop_token& stop) {
    Poller poller;
    while (!stop.stop_requested()) {
      for (Node& node : nodes_) poller.Watch(node.socket->fd(), node.socket->events(), node.ready);
      for (Call& call : calls_) {
        if (!call.node) continue;
        call.to_node.Watch(poller, call.caller, call.node);
        call.to_caller.Watch(poller, call.node, call.caller);
      }
      wake_.Watch(poller);
      poller.Wait(nodes_.empty() && calls_.empty() ? absl::InfiniteFuture()
                                                   : After(kAnswerTimeout));
      // A node that has gone must not be given the calls that have just come.
      nodes_.remove_if([this](Node& node) { return !Hear(node); });
      if (wake_.Consume()) TakeArrivals();
      calls_.remove_if([](Call& call) { return !Pump(call); });
    }
  }

  static bool Pump(Call& call) {
    if (!call.node) return Now() < call.last_used() + kAnswerTimeout;
    const bool forward = call.to_node.Pump(call.caller, call.node);
    return call.to_caller.Pump(call.node, call.caller) && forward;
  }

  // Returns whether the node stays.
  bool Hear(Node& node) {
    for (v1::DataFrame frame; std::exchange(node.ready, false);) {
      const absl::StatusOr<bool> received = node.socket->Receive(frame);
      if (!received.ok()) return false;
      if (*received && node.route.empty()) {
        // Only the pool's members are told the store's id.
        if (!trust::SameSecret(frame.hello().node(), store_node_)) return false;
        node.route = RouteOf(frame.hello().session());
      }
      if (*received && !node.socket->has_unsent()) {
        node.deadline = After(kNodeSilence);
        node.socket->Queue(v1::DataFrame());
      }
      if (!node.socket->Flush().ok()) return false;
    }
    return Now() < node.deadline;
  }

  void TakeArrivals() {
    std::unique_lock lock(mutex_);
    std::vector<Arrival> arrivals = std::exchange(arrivals_, {});
    lock.unlock();
    for (Arrival& arrival : arrivals) {
      if (arrival.preamble.service == Service::kRelayListen) {
        AddNode(std::move(arrival.socket));
      } else if (arrival.preamble.service != Service::kRelayAnswer) {
        AddCall(std::move(arrival));
      } else if (const auto call = std::ranges::find(calls_, arrival.preamble.route, &Call::id);
                 call != calls_.end() && !call->node) {
        call->node = std::move(arrival.socket);
      }
    }
  }

  void AddNode(Fd socket) {
    if (std::cmp_equal(std::ranges::count(nodes_, "", &Node::route), kMaxUnknownNodes)) {
      nodes_.erase(std::ranges::find(nodes_, "", &Node::route));
    }
    if (nodes_.size() == kMaxNodes) return;
    nodes_.push_back(
        {std::make_unique<FrameSocket>(std::move(socket), tls_, FrameSocket::Bounds{kKiB})});
  }

  void AddCall(Arrival arrival) {
    // A node's newest connection is the one that works.
    const auto node =
        std::ranges::find(nodes_.rbegin(), nodes_.rend(), arrival.preamble.route, &Node::route);
    if (node == nodes_.rend() || node->route.empty() || node->socket->has_unsent()) return;
    if (calls_.size() == kMaxCalls)
      calls_.erase(std::ranges::min_element(calls_, {}, &Call::last_used));
    calls_.push_back(
        {std::move(arrival.socket), Pipe(Preamble{arrival.preamble.service}.Encode())});
    v1::DataFrame frame;
    frame.mutable_hello()->set_session(calls_.back().id);
    node->socket->Queue(frame);
    // An error shows again when the node is next heard.
    node->socket->Flush().IgnoreError();
  }

  PortRouter& ports_;
  const std::string store_node_;
  const TlsContextPtr tls_;
  EventFd wake_;
  std::mutex mutex_;
  std::vector<Arrival> arrivals_;
  // Oldest first.
  std::list<Node> nodes_;
  std::list<Call> calls_;
  std::jthread thread_{std::bind_front(&RunningRelay::Run, this)};
};

}  // namespace

std::string RouteOf(const std::string& secret) {
  return absl::BytesToHexString(trust::Sha256(secret)).substr(0, Preamble::kRouteBytes);
}

absl::StatusOr<std::unique_ptr<Relay>> Relay::Start(PortRouter& ports, const v1::Endpoint& store,
                                                    TlsContextPtr tls, PortRouter& store_ports) {
  ENCKE_ASSIGN(EventFd wake, EventFd::Create());
  return std::make_unique<RunningRelay>(ports, store, std::move(tls), store_ports, std::move(wake));
}

}  // namespace encke::transport
