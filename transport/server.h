// The serving side of the data path.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "encke/v1/transport.pb.h"
#include "transport/store.h"

namespace encke::transport {

// Serves a store's buffers to Peers, on threads of its own.
class Server {
 public:
  // Listens on a local socket, and on a free TCP port at each of `ips`. For a wildcard address
  // the endpoint's host is empty. `store` outlives the server.
  static absl::StatusOr<std::unique_ptr<Server>> Start(Store& store,
                                                       const std::vector<std::string>& ips);
  // Ends transfers in progress.
  ~Server();

  const v1::Endpoint& endpoint() const;
};

// This host's address on the route to `host`. Sends nothing.
absl::StatusOr<std::string> LocalAddressToward(const std::string& host);

}  // namespace encke::transport
