#include "transport/relay_listener.h"

#include <condition_variable>

#include "base/backoff.h"
#include "base/clock.h"
#include "base/status.h"
#include "base/units.h"
#include "transport/frame_socket.h"
#include "transport/rails/tls.h"

namespace encke::transport {
namespace {

constexpr absl::Duration kRelayConnectTimeout = absl::Seconds(3);
// Also keeps the connection's entry in a NAT or a firewall.
constexpr absl::Duration kRelayHeartbeat = absl::Seconds(5);
constexpr absl::Duration kRelaySilence = absl::Seconds(20);

}  // namespace

RelayListener::RelayListener(std::vector<SocketAddress> relays, v1::Endpoint store,
                             std::string secret, PortRouter& ports)
    : relays_(std::move(relays)),
      store_(std::move(store)),
      secret_(std::move(secret)),
      ports_(ports),
      thread_(std::bind_front(&RelayListener::Run, this)) {}

void RelayListener::Run(const std::stop_token& stop) {
  Backoff backoff(absl::Milliseconds(100), absl::Seconds(5));
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never;
  do {
    // A relay that fails is that of another broker, or its broker is down, which the worker logs.
    for (const SocketAddress& relay : relays_) ListenAt(relay, stop).IgnoreError();
  } while (!never.wait_for(lock, stop, absl::ToChronoMilliseconds(backoff.Next()),
                           [&] { return stop.stop_requested(); }));
}

absl::Status RelayListener::ListenAt(const SocketAddress& relay, const std::stop_token& stop) {
  const auto connect = [&](const Preamble& preamble) {
    return ConnectAndSend(relay, preamble.Encode(), After(kRelayConnectTimeout), stop);
  };
  TlsContextPtr tls;
  if (!store_.certificate_hash().empty()) {
    ENCKE_ASSIGN(tls, TlsContext::ForCaller(store_.certificate_hash()));
  }
  ENCKE_ASSIGN(Fd connected, connect({Preamble::Service::kRelayListen}));
  FrameSocket socket(std::move(connected), tls, {kKiB});
  v1::DataFrame frame;
  frame.mutable_hello()->set_node(store_.node());
  frame.mutable_hello()->set_session(secret_);
  socket.Queue(frame);
  absl::Time heartbeat = After(kRelayHeartbeat);
  for (absl::Time heard = Now(); Now() < heard + kRelaySilence;) {
    const absl::Status status = socket.Await(frame, heartbeat, stop);
    if (!absl::IsDeadlineExceeded(status)) ENCKE_TRY(status);
    if (Now() >= heartbeat) {
      socket.Queue(v1::DataFrame());
      heartbeat = After(kRelayHeartbeat);
    }
    if (!status.ok()) continue;
    heard = Now();
    if (!frame.has_hello()) continue;
    ENCKE_ASSIGN(Fd call, connect({Preamble::Service::kRelayAnswer, frame.hello().session()}));
    ports_.Adopt(std::move(call), relay);
  }
  return absl::UnavailableError("the relay is silent");
}

}  // namespace encke::transport
