#include "tests/simulation/network.h"

namespace encke::simulation {
namespace {

constexpr absl::Duration kKeepaliveEvery = absl::Milliseconds(100);

Network* current_network = nullptr;

}  // namespace

void CallEnd::SendBytes(std::string serialized) {
  if (!finished_) Queue({Packet::Kind::kMessage, std::move(serialized)});
}

void CallEnd::Finish(const absl::Status& status) {
  if (std::exchange(finished_, true)) return;
  Queue({is_server_ ? Packet::Kind::kClose : Packet::Kind::kHalfClose, "", status});
}

void CallEnd::Abort(const absl::Status& status) {
  if (over()) return;
  finished_ = true;
  unsent_ = {{Packet::Kind::kClose, "", status}};
  Flush();
}

void CallEnd::Abandon() {
  const std::shared_ptr<CallEnd> alive = shared_from_this();
  Abort(absl::UnavailableError("the connection was reset"));
  listener_ = nullptr;
  handlers_ = {};
}

void CallEnd::Queue(Packet packet) {
  if (over()) return;
  unsent_.push_back(std::move(packet));
  if (unsent_.size() == 1) listener_->OnFlush([self = shared_from_this()] { self->Flush(); });
}

void CallEnd::Flush() {
  for (Packet& packet : std::exchange(unsent_, {})) {
    world().AddToDigest(packet.bytes);
    if (packet.kind == Packet::Kind::kClose) Close(packet.status);
    if (peer_) peer_->incoming_.push_back(std::move(packet));
  }
  if (peer_) peer_->DeliverNext();
}

void CallEnd::DeliverNext() {
  if (incoming_.empty() || std::exchange(delivering_, true)) return;
  world().Schedule(Network::Get().Latency(), [this, self = shared_from_this()] {
    delivering_ = false;
    if (!peer_ || Network::Get().IsCut(*this, *peer_)) return;
    // Several packets may arrive together.
    for (size_t count = 1 + world().Below(8); count > 0 && !incoming_.empty(); --count) {
      if (!over()) listener_->Receive([self, packet = incoming_.front()] { self->Handle(packet); });
      incoming_.pop_front();
    }
    DeliverNext();
  });
}

void CallEnd::Handle(const Packet& packet) {
  if (over()) return;
  if (packet.kind == Packet::Kind::kOpen) return Network::Get().Accept(*this, packet.bytes);
  // A copy, since a handler may abandon its own call.
  const Handlers handlers = handlers_;
  if (packet.kind == Packet::Kind::kClose) {
    listener_ = nullptr;
    handlers_ = {};
    if (handlers.on_close) handlers.on_close(packet.status);
  } else if (is_server_ && finished_) {
    return;
  } else if (packet.kind == Packet::Kind::kMessage) {
    if (handlers.on_message) handlers.on_message(packet.bytes);
  } else if (handlers.on_half_close) {
    handlers.on_half_close();
  }
}

void CallEnd::Close(const absl::Status& status) {
  if (over()) return;
  listener_->Receive([self = shared_from_this(), status] {
    self->Handle({Packet::Kind::kClose, "", status});
  });
}

Network::Network() {
  current_network = this;
  CheckKeepalives();
}

Network::~Network() {
  for (const std::shared_ptr<CallEnd>& end : ends_) end->peer_.reset();
  current_network = nullptr;
}

Network& Network::Get() { return *current_network; }

void Network::StopServing(const std::string& host) {
  services_.erase(host);
  for (const std::shared_ptr<CallEnd>& end : ends_) {
    if (end->is_server_ && end->process_.host == host) end->Abandon();
  }
}

std::shared_ptr<CallEnd> Network::Call(Listener& listener, const std::string& host,
                                       const std::string& method,
                                       const rpc::ChannelOptions& options,
                                       rpc::Stream::Handlers handlers) {
  auto caller =
      std::make_shared<CallEnd>(world().process(), &listener, options.keepalive_timeout(), false);
  caller->handlers_ = std::move(handlers);
  const auto service = services_.find(host);
  if (service == services_.end()) {
    world().Schedule(Latency(), [caller] { caller->Close(absl::UnavailableError("refused")); });
    return caller;
  }
  caller->peer_ = std::make_shared<CallEnd>(*service->second.process, service->second.listener,
                                            rpc::ChannelOptions().keepalive_timeout(), true);
  caller->peer_->peer_ = caller;
  ends_.insert(ends_.end(), {caller, caller->peer_});
  caller->Queue({CallEnd::Packet::Kind::kOpen, method});
  return caller;
}

void Network::Accept(CallEnd& end, const std::string& method) {
  end.handlers_ = services_.at(end.process_.host).methods.at(method)(end.shared_from_this());
}

void Network::Heal(const std::string& a, const std::string& b) {
  cuts_.erase(cuts_.find(std::minmax(a, b)));
  for (const std::shared_ptr<CallEnd>& end : ends_) end->DeliverNext();
}

bool Network::IsCut(const CallEnd& a, const CallEnd& b) const {
  return !cuts_.empty() && cuts_.contains(std::minmax(a.process_.host, b.process_.host));
}

absl::Duration Network::Latency() const {
  return world().UpTo(Misbehaves() ? absl::Seconds(5) : absl::Milliseconds(2));
}

// Like gRPC's keepalive pings, this ends the calls whose other end is silent.
void Network::CheckKeepalives() {
  std::erase_if(ends_, [](const std::shared_ptr<CallEnd>& end) {
    const bool finished = !end->peer_ || (end->over() && end->peer_->over());
    if (finished) end->peer_.reset();
    return finished;
  });
  for (const std::shared_ptr<CallEnd>& end : ends_) {
    if (!end->peer_ || end->over()) continue;
    if (!IsCut(*end, *end->peer_) && !end->peer_->process_.paused_since) {
      end->silent_since_.reset();
      continue;
    }
    const absl::Time since = end->silent_since_.value_or(world().now());
    end->silent_since_ = since;
    if (world().now() - since < end->keepalive_timeout_ || end->process_.paused_since) continue;
    end->Abort(absl::UnavailableError("it answers no ping"));
  }
  world().Schedule(kKeepaliveEvery, [this] { CheckKeepalives(); });
}

}  // namespace encke::simulation
