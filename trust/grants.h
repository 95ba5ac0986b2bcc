// Grants: capability tokens for buffer transfers. A node that has a secret serves a request only if
// its grant covers it and is sealed (signed with an HMAC) with that secret.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "encke/v1/transport.pb.h"

namespace encke::trust {

// The prefix of all of a user's buffer names, on every node. Empty for the default user.
std::string BufferPrefix(const std::string& user);
// Returns PERMISSION_DENIED unless `name` starts with the user's prefix.
absl::Status CheckBufferName(const std::string& user, const std::string& name);

// What a grant allows. The fields are those of v1::Grant.
struct GrantSpec {
  std::string buffer;
  bool prefix = false;
  bool get = false;
  bool put = false;
  bool release = false;
  std::string token;
  bool metered = false;
};
v1::Grant Seal(const GrantSpec& terms, const std::string& secret);

// Returns the endpoint with its secret replaced by sealed grants. Without a secret it is unchanged.
v1::Endpoint WithGrants(v1::Endpoint node, const std::vector<GrantSpec>& grants = {});

// Seals a new grant if the endpoint has the secret, or else finds one that covers the request.
std::optional<v1::Grant> GrantFor(const v1::Endpoint& node, const v1::DataFrame::Request& request);
// Returns PERMISSION_DENIED unless the request's grant covers it and is sealed with this secret.
absl::Status CheckGrant(const v1::DataFrame::Request& request, const std::string& secret);

}  // namespace encke::trust
