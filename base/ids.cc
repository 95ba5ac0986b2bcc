#include "base/ids.h"

// For XXH3_generateSecret_fromSeed.
#define XXH_STATIC_LINKING_ONLY

#ifdef __x86_64__
// The same functions as in xxhash.h, but using the processor's widest vectors instead of SSE2.
#include <xxh_x86dispatch.h>
#else
#include <xxhash.h>
#endif

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "base/status.h"

namespace encke {

constexpr absl::string_view kAlphabet = "0123456789abcdefghjkmnpqrstvwxyz";
constexpr size_t kRandomIdLength = 16;

bool IsRandomId(absl::string_view text) {
  return text.size() == kRandomIdLength && text.find_first_not_of(kAlphabet) == text.npos;
}

std::string RandomBytes(size_t count) {
  std::string bytes(count, '\0');
  // This fails only on a Linux kernel from before 2014, where no id or secret would be safe.
  if (getentropy(bytes.data(), count) != 0) std::abort();
  return bytes;
}

std::string RandomId() {
  std::string id = RandomBytes(kRandomIdLength);
  for (char& symbol : id) symbol = kAlphabet[static_cast<uint8_t>(symbol) % kAlphabet.size()];
  return id;
}

std::string Digest(absl::string_view content) {
  const XXH128_hash_t hash = XXH3_128bits(content.data(), content.size());
  return absl::StrFormat("%016x%016x", hash.high64, hash.low64);
}

uint64_t Checksum(std::span<const char> bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

std::string ChecksumSecret() {
  std::string secret(XXH3_SECRET_DEFAULT_SIZE, '\0');
  XXH3_generateSecret_fromSeed(secret.data(), 0);
  return secret;
}

absl::Status CheckName(absl::string_view what, absl::string_view name) {
  constexpr size_t kMaxLength = 128;
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == ':' || c == '-';
  };
  if (!name.empty() && name.size() <= kMaxLength && std::ranges::all_of(name, allowed)) {
    return absl::OkStatus();
  }
  return Invalid(what, " '", absl::CHexEscape(name.substr(0, kMaxLength)), "' must be 1 to ",
                 kMaxLength, " letters, digits and ._:-");
}

}  // namespace encke
