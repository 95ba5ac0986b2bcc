#include "trust/grants.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "proto/schema.h"
#include "trust/crypto.h"

namespace encke::trust {
namespace {

using Request = v1::DataFrame::Request;

std::string SealOf(const v1::Grant& grant, const std::string& secret) {
  return Hmac(secret, absl::StrCat(grant.prefix(), grant.get(), grant.put(), grant.release(),
                                   grant.metered(), grant.token().size(), ":", grant.token(),
                                   grant.buffer()));
}

bool Covers(const v1::Grant& grant, const Request& request) {
  const std::string& name = request.buffer();
  // A prefix never covers a name with a colon, such as a mirror's copy, which only brokers handle.
  const bool named = grant.prefix()
                         ? name.starts_with(grant.buffer()) && name.find(':') == std::string::npos
                         : name == grant.buffer();
  if (request.verb() == Request::PUT) return named && grant.put();
  return named && (request.verb() == Request::RELEASE ? grant.release() : grant.get());
}

}  // namespace

std::string BufferPrefix(const std::string& user) {
  if (user == schema::kDefaultUser) return "";
  return absl::BytesToHexString(Sha256(user).substr(0, 8)) + "-";
}

absl::Status CheckBufferName(const std::string& user, const std::string& name) {
  const std::string prefix = BufferPrefix(user);
  if (name.starts_with(prefix)) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat("the names of your buffers must start with ",
                                                  prefix, ", the buffer_prefix from Describe"));
}

v1::Grant Seal(const GrantSpec& terms, const std::string& secret) {
  v1::Grant grant;
  grant.set_buffer(terms.buffer);
  grant.set_prefix(terms.prefix);
  grant.set_get(terms.get);
  grant.set_put(terms.put);
  grant.set_release(terms.release);
  grant.set_token(terms.token);
  grant.set_metered(terms.metered);
  grant.set_seal(SealOf(grant, secret));
  return grant;
}

v1::Endpoint WithGrants(v1::Endpoint node, const std::vector<GrantSpec>& grants) {
  if (node.secret().empty()) return node;
  for (const GrantSpec& terms : grants) *node.add_grants() = Seal(terms, node.secret());
  node.clear_secret();
  return node;
}

std::optional<v1::Grant> GrantFor(const v1::Endpoint& node, const Request& request) {
  if (!node.secret().empty()) {
    return Seal({.buffer = request.buffer(), .get = true, .put = true, .release = true},
                node.secret());
  }
  for (const v1::Grant& grant : node.grants()) {
    if (Covers(grant, request)) return grant;
  }
  return std::nullopt;
}

absl::Status CheckGrant(const Request& request, const std::string& secret) {
  const v1::Grant& grant = request.grant();
  if (Covers(grant, request) && SameSecret(grant.seal(), SealOf(grant, secret))) {
    return absl::OkStatus();
  }
  return absl::PermissionDeniedError("the caller has no grant for it");
}

}  // namespace encke::trust
