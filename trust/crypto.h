// Cryptographic hashes (unlike those of base/ids.h) and secrets. All results are raw bytes.
#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace encke::trust {

// Casts to the type in which OpenSSL takes bytes.
inline const unsigned char* AsUnsigned(const char* bytes) {
  return reinterpret_cast<const unsigned char*>(bytes);
}

std::string Sha256(absl::string_view content);
std::string Hmac(absl::string_view key, absl::string_view content);
// 256 random bits.
std::string RandomSecret();
// Compares in constant time, so that timing does not reveal where the two differ.
bool SameSecret(absl::string_view a, absl::string_view b);

}  // namespace encke::trust
