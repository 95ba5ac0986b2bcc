#include "transport/port_router.h"

#include <array>

#include "base/clock.h"
#include "base/log.h"
#include "base/status.h"

namespace encke::transport {
namespace {

constexpr absl::Duration kPreambleTimeout = absl::Seconds(30);
constexpr absl::Duration kPartialPreamblePause = absl::Milliseconds(20);
// Without a pause the loop would spin: a listener stays readable while descriptors are exhausted.
constexpr absl::Duration kPauseAfterFailedAccept = absl::Seconds(1);
constexpr size_t kMaxSilentConnections = 512;

}  // namespace

absl::StatusOr<std::unique_ptr<PortRouter>> PortRouter::Start() {
  ENCKE_ASSIGN(EventFd wake, EventFd::Create());
  return std::unique_ptr<PortRouter>(new PortRouter(std::move(wake)));
}

PortRouter::~PortRouter() {
  thread_.request_stop();
  wake_.Signal();
}

absl::StatusOr<SocketAddress> PortRouter::Listen(const SocketAddress& at) {
  ENCKE_ASSIGN(Fd socket, BindTcp(at));
  ENCKE_ASSIGN(const SocketAddress bound, OwnAddress(socket.get()));
  const std::lock_guard lock(mutex_);
  listeners_.push_back(std::make_shared<Listening>(Listening{std::move(socket)}));
  if (!thread_.joinable()) thread_ = std::jthread(std::bind_front(&PortRouter::Run, this));
  wake_.Signal();
  return bound;
}

void PortRouter::StopListening() {
  const std::lock_guard lock(mutex_);
  // The thread may be polling a socket, which closing would not free.
  for (const auto& listening : listeners_) shutdown(listening->socket.get(), SHUT_RDWR);
  listeners_.clear();
  wake_.Signal();
}

void PortRouter::Serve(Preamble::Service service, Handler handler) {
  const std::lock_guard lock(handlers_mutex_);
  handlers_[service] = std::move(handler);
}

void PortRouter::Adopt(Fd socket, const SocketAddress& relay) {
  const std::lock_guard lock(mutex_);
  if (adopted_.size() == kMaxSilentConnections) return;
  adopted_.push_back({.socket = std::move(socket), .from = relay, .relayed = true});
  wake_.Signal();
}

void PortRouter::Dispatch(Arrival arrival) {
  const std::lock_guard lock(handlers_mutex_);
  const auto found = handlers_.find(arrival.preamble.service);
  if (found != handlers_.end() && found->second) found->second(std::move(arrival));
}

void PortRouter::Run(const std::stop_token& stop) {
  Poller poller;
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    const std::vector<std::shared_ptr<Listening>> listeners = listeners_;
    for (Arrival& arrival : std::exchange(adopted_, {})) AddPending(std::move(arrival));
    lock.unlock();
    pending_.remove_if([this](Pending& pending) { return !ReadPreamble(pending); });

    const bool paused = Now() < paused_until_;
    absl::Time next = paused ? paused_until_ : absl::InfiniteFuture();
    for (const auto& listening : listeners) {
      if (!paused) poller.Watch(listening->socket.get(), POLLIN, listening->readable);
    }
    for (Pending& pending : pending_) {
      next = std::min(next, pending.partial ? After(kPartialPreamblePause) : pending.deadline);
      if (!pending.partial) poller.Watch(pending.arrival.socket.get(), POLLIN, pending.readable);
    }
    wake_.Watch(poller);
    poller.Wait(next);
    if (wake_.Consume()) continue;
    for (const auto& listening : listeners) Accept(*listening);
  }
}

void PortRouter::Accept(Listening& listening) {
  if (!std::exchange(listening.readable, false)) return;
  sockaddr_storage from{};
  absl::StatusOr<Fd> socket = AcceptSocket(listening.socket.get(), &from);
  if (!socket.ok()) {
    Log(socket.status().message());
    paused_until_ = After(kPauseAfterFailedAccept);
  } else if (*socket) {
    AddPending({*std::move(socket), SocketAddress(reinterpret_cast<sockaddr&>(from))});
  }
}

void PortRouter::AddPending(Arrival arrival) {
  if (pending_.size() == kMaxSilentConnections) pending_.pop_front();
  pending_.push_back({std::move(arrival), After(kPreambleTimeout)});
}

bool PortRouter::ReadPreamble(Pending& pending) {
  if (Now() >= pending.deadline) return false;
  if (!std::exchange(pending.readable, false) && !pending.partial) return true;
  const int socket = pending.arrival.socket.get();
  std::array<char, Preamble::kBytes> bytes{};
  const ssize_t count = recv(socket, bytes.data(), bytes.size(), MSG_PEEK | MSG_DONTWAIT);
  if (count <= 0) return count < 0 && errno == EAGAIN;
  const absl::string_view start(bytes.data(), count);
  if (start.substr(0, Preamble::kMagic.size()) == Preamble::kMagic.substr(0, count)) {
    pending.partial = start.size() < bytes.size();
    if (pending.partial) return true;
    recv(socket, bytes.data(), bytes.size(), MSG_DONTWAIT);
    pending.arrival.preamble = Preamble::Parse(start);
  }
  Dispatch(std::move(pending.arrival));
  return false;
}

}  // namespace encke::transport
