// Cryptographic hashes (unlike those of base/ids.h) and secrets. All results are raw bytes.
#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace encke::trust {

std::string Sha256(absl::string_view content);
std::string Hmac(absl::string_view key, absl::string_view content);
// 256 random bits.
std::string RandomSecret();
// Compares in constant time, so that timing does not reveal where the two differ.
bool SameSecret(absl::string_view a, absl::string_view b);

}  // namespace encke::trust
