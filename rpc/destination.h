// The brokers that a client or a worker calls, and what it shows them.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "rpc/address.h"
#include "rpc/channel_options.h"

namespace encke::rpc {

struct Destination {
  std::vector<Address> addresses;
  ChannelOptions options;

  // What is empty comes from ENCKE_BROKER and ENCKE_TOKEN. A token may be @FILE. TCP is refused
  // unless there is one, or `insecure`.
  static absl::StatusOr<Destination> Of(const std::string& brokers, const std::string& token,
                                        bool insecure);
};

}  // namespace encke::rpc
