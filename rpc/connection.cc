#include "rpc/connection.h"

#include "rpc/call.h"
#include "rpc/settings.h"

namespace encke::rpc {

struct Connection::State {
  Reactor& reactor;
  grpc_channel* channel;
  Claim claim;
  CallSet calls;
};

Connection::Connection(Loop& loop, const Address& address, const ChannelOptions& options)
    : state_(new State{.reactor = *loop.reactor_,
                       .channel = CreateChannel(address, options),
                       .claim = options.claim}) {}

Connection::~Connection() {
  state_->calls.AbandonAll();
  grpc_channel_destroy(state_->channel);
}

std::shared_ptr<Stream> Connection::Open(const std::string& method, Stream::Handlers handlers,
                                         absl::Time deadline, const Claim* claim) {
  const grpc_slice path = grpc_slice_from_copied_string(MethodPath(method).c_str());
  grpc_call* created =
      grpc_channel_create_call(state_->channel, nullptr, 0, state_->reactor.queue(), path, nullptr,
                               GrpcDeadline(deadline), nullptr);
  grpc_slice_unref(path);
  auto call = Call::Adopt(Call::Side::kClient, created, state_->reactor, state_->calls);
  call->Begin(std::move(handlers), claim != nullptr ? *claim : state_->claim);
  return call;
}

}  // namespace encke::rpc
