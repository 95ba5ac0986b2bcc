#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "rpc/address.h"
#include "rpc/channel_options.h"

namespace encke::rpc {

// Makes unary calls that block the calling thread. Only one thread may call at a time.
class BlockingChannel {
 public:
  BlockingChannel(const Address& address, const ChannelOptions& options);
  ~BlockingChannel();

  // The request and the reply are serialized messages. After UNAVAILABLE, or two timeouts in a row,
  // the next call makes a new connection.
  absl::StatusOr<std::string> Call(const std::string& method, std::string request,
                                   absl::Time deadline);
  // Ends the call in progress, and all later ones, with CANCELLED. Safe from any thread.
  void Interrupt();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace encke::rpc
