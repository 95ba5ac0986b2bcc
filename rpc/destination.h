// The brokers that a client or a worker calls, and the credentials that it presents to them.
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

  // An empty `brokers` or `token` is read from ENCKE_BROKER or ENCKE_TOKEN. A token may be @FILE.
  // TCP addresses are refused unless there is a token or `insecure` is set.
  static absl::StatusOr<Destination> Of(const std::string& brokers, const std::string& token,
                                        bool insecure);
};

}  // namespace encke::rpc
