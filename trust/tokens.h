// The text form of an access token: encke1.ID.SECRET.AUTHORITY, with the last two in URL-safe
// base64. AUTHORITY is the pool's certificate, with which the holder verifies the brokers.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace encke::trust {

struct Credential {
  std::string id;
  std::string secret;
  // In DER. Empty in a token that is presented to a broker.
  std::string authority;

  // Ignores a byte-order mark and all white space. An error never quotes the text.
  static absl::StatusOr<Credential> Parse(absl::string_view text);
  std::string Format() const;
  // The form that is sent to a broker, which omits the authority.
  std::string Bearer() const;
};

// Returns the text with anything that looks like a token replaced by "[a token]".
std::string WithoutTokens(absl::string_view text);

}  // namespace encke::trust
