#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "rpc/address.h"
#include "rpc/channel_options.h"

namespace encke::rpc {

// Calls of one request and one reply, for one thread at a time that may block.
class BlockingChannel {
 public:
  BlockingChannel(const Address& address, const ChannelOptions& options);
  ~BlockingChannel();

  // Both messages are serialized. After a failure to get through, or two timeouts in a row, the
  // next call connects afresh.
  absl::StatusOr<std::string> Call(const std::string& method, std::string request,
                                   absl::Time deadline);
  // From any thread. Ends the call in progress, and all later ones, with CANCELLED.
  void Interrupt();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace encke::rpc
