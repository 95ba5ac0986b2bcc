#include "transport/peer.h"

#include <atomic>

#include "base/clock.h"
#include "base/ids.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "transport/engine/poller.h"
#include "transport/engine/requester.h"
#include "transport/paths.h"
#include "trust/grants.h"

namespace encke::transport {
namespace {

Frame::Request RequestFor(Frame::Request::Verb verb, const std::string& buffer,
                          uint64_t size_bytes) {
  Frame::Request request;
  request.set_verb(verb);
  request.set_buffer(buffer);
  request.set_size_bytes(size_bytes);
  return request;
}

}  // namespace

// Runs a Requester against real sockets and the real clock, on the calling thread.
class Peer::Driver {
 public:
  Driver(std::vector<Path> paths, Frame::Hello hello, const PeerOptions& options, EventFd event)
      : rdma_only_(options.rdma_only),
        interrupt_event_(std::move(event)),
        requester_(std::move(paths), std::move(hello),
                   {.timeout = options.timeout, .log = [](const auto& line) { LogLine(line); }}) {}
  ~Driver() { requester_.Close(Now()); }

  absl::Status Connect() { return Run({}).status(); }

  // `action` is the verb in the error's message.
  absl::StatusOr<std::string> Do(const char* action, TransferSpec spec) {
    const std::string buffer = spec.request.buffer();
    const absl::Status valid_name = CheckName("the name", buffer);
    if (auto grant = trust::GrantFor(node_, spec.request)) {
      *spec.request.mutable_grant() = *std::move(grant);
    }
    absl::StatusOr<std::string> result = valid_name.ok() ? Run(std::move(spec)) : valid_name;
    if (result.ok()) return result;
    if (interrupted_) return absl::CancelledError("the transfer was interrupted");
    return Annotate(result.status(), "cannot ", action, " buffer ", Printable(buffer));
  }

  // Retries once on DATA_LOSS: a node that found its copy damaged may fetch an intact one.
  absl::Status Fetch(const char* action, const TransferSpec& spec) {
    absl::Status status = Do(action, spec).status();
    if (!absl::IsDataLoss(status)) return status;
    absl::Status again = Do(action, spec).status();
    return again.ok() || absl::IsCancelled(again) ? again : status;
  }

  void Interrupt() {
    interrupted_ = true;
    interrupt_event_.Signal();
  }

  void OnProgress(std::function<void(uint64_t)> callback) { on_progress_ = std::move(callback); }
  void UseGrants(const v1::Endpoint& node) { node_ = node; }
  Requester& requester() { return requester_; }

 private:
  absl::StatusOr<std::string> Run(TransferSpec spec) {
    spec.request.set_rdma_only(rdma_only_ && spec.request.verb() != Frame::Request::RELEASE);
    requester_.Begin(std::move(spec), Now());
    uint64_t reported_bytes = 0;
    for (absl::Time next = absl::InfinitePast();;) {
      if (const auto& result = requester_.result()) return *result;
      requester_.Watch(poller_);
      interrupt_event_.Watch(poller_);
      poller_.Wait(next);
      if (interrupted_) {
        requester_.Close(Now());
        continue;
      }
      next = requester_.Step(Now());
      if (on_progress_ && requester_.done_bytes() != reported_bytes) {
        on_progress_(reported_bytes = requester_.done_bytes());
      }
    }
  }

  const bool rdma_only_;
  v1::Endpoint node_;
  std::atomic<bool> interrupted_ = false;
  // Never consumed, so that after an interruption every Wait returns at once.
  EventFd interrupt_event_;
  Poller poller_;
  Requester requester_;
  std::function<void(uint64_t)> on_progress_;
};

absl::StatusOr<Peer> Peer::Connect(const v1::Endpoint& endpoint, const PeerOptions& options,
                                   const std::stop_token& stop) {
  if (options.tcp_only && options.rdma_only) {
    return absl::FailedPreconditionError("RDMA is required, and only TCP is allowed; choose one");
  }
  if (!options.tcp_only && !options.rdma_only && !endpoint.local_socket().empty()) {
    absl::StatusOr<Peer> local = ConnectBy({SharedMemoryPath(endpoint)}, endpoint, options, stop);
    if (local.ok() || stop.stop_requested()) return local;
    if (endpoint.addresses().empty()) {
      return absl::UnavailableError(
          absl::StrCat(local.status().message(), ", and it has no TCP address"));
    }
  }
  ENCKE_ASSIGN(std::vector<Path> paths, NetworkPaths(endpoint, options));
  return ConnectBy(std::move(paths), endpoint, options, stop);
}

absl::StatusOr<Peer> Peer::ConnectBy(std::vector<Path> paths, const v1::Endpoint& endpoint,
                                     const PeerOptions& options, const std::stop_token& stop) {
  Frame::Hello hello;
  hello.set_node(endpoint.node());
  hello.set_session(RandomId());
  ENCKE_ASSIGN(EventFd event, EventFd::Create());
  auto driver = std::make_unique<Driver>(std::move(paths), hello, options, std::move(event));
  {
    const std::stop_callback on_stop(stop, [&] { driver->Interrupt(); });
    ENCKE_TRY(driver->Connect());
  }
  driver->UseGrants(endpoint);
  return Peer(std::move(driver));
}

Peer::Peer(std::unique_ptr<Driver> driver) : driver_(std::move(driver)) {}
Peer::Peer(Peer&&) noexcept = default;
Peer& Peer::operator=(Peer&&) noexcept = default;
Peer::~Peer() = default;

absl::StatusOr<std::string> Peer::Put(const std::string& buffer, const Source& source,
                                      Registrations* registrations) {
  const Frame::Request request = RequestFor(Frame::Request::PUT, buffer, SizeOf(source));
  return driver_->Do("send",
                     {.request = request, .source = source, .registrations = registrations});
}

absl::Status Peer::Get(const std::string& buffer, const Sink& sink, const std::string& checksum,
                       Registrations* registrations, const DeviceTarget& device) {
  return driver_->Fetch("fetch", {.request = RequestFor(Frame::Request::GET, buffer, SizeOf(sink)),
                                  .sink = sink,
                                  .registrations = registrations,
                                  .checksum = checksum,
                                  .device = device});
}

absl::Status Peer::Read(const std::string& buffer, uint64_t offset, const Sink& sink,
                        const std::string& checksum) {
  TransferSpec spec{.request = RequestFor(Frame::Request::READ, buffer, SizeOf(sink)),
                    .sink = sink};
  spec.request.set_offset(offset);
  spec.request.set_checksum(checksum);
  return driver_->Fetch("read", spec);
}

absl::Status Peer::Release(const std::string& buffer) {
  return driver_->Do("release", {.request = RequestFor(Frame::Request::RELEASE, buffer, 0)})
      .status();
}

void Peer::UseGrants(const v1::Endpoint& endpoint) { driver_->UseGrants(endpoint); }

v1::Traffic Peer::TakeTraffic() { return driver_->requester().TakeTraffic(); }

void Peer::OnProgress(std::function<void(uint64_t bytes)> callback) {
  driver_->OnProgress(std::move(callback));
}

void Peer::Interrupt() const { driver_->Interrupt(); }

Rail Peer::rail() const {
  if (driver_->requester().Has(v1::Traffic::SHM)) return Rail::kSharedMemory;
  return driver_->requester().Has(v1::Traffic::RDMA) ? Rail::kRdma : Rail::kTcp;
}

}  // namespace encke::transport
