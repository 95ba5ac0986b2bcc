#pragma once

#include <memory>
#include <string>

#include "absl/time/time.h"
#include "rpc/address.h"
#include "rpc/channel_options.h"
#include "rpc/loop.h"
#include "rpc/stream.h"

namespace encke::rpc {

// A gRPC channel to one server. It shares no socket, so a new Connection always connects anew. A
// call fails with UNAVAILABLE if the server cannot be reached, or stops answering pings.
class Connection {
 public:
  Connection(Loop& loop, const Address& address, const ChannelOptions& options = {});
  // Cancels its calls, without calling their handlers again. Safe inside one of those handlers.
  ~Connection();

  // Starts a call, from any thread. `method` is a full name, such as encke.v1.Broker.Run. If
  // `claim` is given, it is sent instead of the claim in the options.
  std::shared_ptr<Stream> Open(const std::string& method, Stream::Handlers handlers,
                               absl::Time deadline = absl::InfiniteFuture(),
                               const Claim* claim = nullptr);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace encke::rpc
