// A token as its holder has it: encke1.ID.SECRET.AUTHORITY, with the last two in URL-safe base64.
// AUTHORITY is the pool's certificate, by which the holder knows the pool's brokers.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace encke::trust {

struct Credential {
  std::string id;
  std::string secret;
  // In DER. A broker needs none.
  std::string authority;

  // Ignores a byte-order mark and all white space. An error never quotes the text.
  static absl::StatusOr<Credential> Parse(absl::string_view text);
  std::string Format() const;
  // Without the authority.
  std::string Bearer() const;
};

// The text, with the secret and authority of anything like a token left out.
std::string WithoutTokens(absl::string_view text);

}  // namespace encke::trust
