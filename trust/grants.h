// Leave to move buffers. A node that has a secret serves only those who show a sealed grant.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "encke/v1/transport.pb.h"

namespace encke::trust {

// How the names of all of a user's buffers start, on every node. Empty for the default user.
std::string BufferPrefix(const std::string& user);
// PERMISSION_DENIED unless the name is one that this user may give.
absl::Status CheckBufferName(const std::string& user, const std::string& name);

// As in v1::Grant.
struct Terms {
  std::string buffer;
  bool prefix = false;
  bool get = false;
  bool put = false;
  bool release = false;
  std::string token;
  bool metered = false;
};
v1::Grant Seal(const Terms& terms, const std::string& secret);

// For someone who is not to know the node's secret. It has grants only if the node has a secret.
v1::Endpoint Granting(v1::Endpoint node, const std::vector<Terms>& grants = {});

// One of the endpoint's grants that covers the request, or a new one if it has the secret.
std::optional<v1::Grant> GrantFor(const v1::Endpoint& node, const v1::DataFrame::Request& request);
// PERMISSION_DENIED unless the request's grant covers it, and has the seal of this secret.
absl::Status CheckGrant(const v1::DataFrame::Request& request, const std::string& secret);

}  // namespace encke::trust
