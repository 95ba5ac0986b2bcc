#include "trust/crypto.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include <cstdlib>

#include "base/ids.h"

namespace encke::trust {
namespace {

unsigned char* Out(std::string& bytes) { return reinterpret_cast<unsigned char*>(bytes.data()); }

}  // namespace

// These fail only when out of memory. They abort, since a predictable result would let anyone in.
std::string Sha256(absl::string_view content) {
  std::string hash(SHA256_DIGEST_LENGTH, '\0');
  if (SHA256(AsUnsigned(content.data()), content.size(), Out(hash)) == nullptr) std::abort();
  return hash;
}

std::string Hmac(absl::string_view key, absl::string_view content) {
  std::string hash(SHA256_DIGEST_LENGTH, '\0');
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), AsUnsigned(content.data()),
           content.size(), Out(hash), nullptr) == nullptr) {
    std::abort();
  }
  return hash;
}

std::string RandomSecret() { return RandomBytes(SHA256_DIGEST_LENGTH); }

bool SameSecret(absl::string_view a, absl::string_view b) {
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace encke::trust
