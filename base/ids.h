// Random ids, content hashes, and the rule for names that users choose.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace encke {

// Returns `count` unguessable bytes. `count` is at most 256.
std::string RandomBytes(size_t count);

// 80 unguessable bits as 16 lower-case letters and digits.
std::string RandomId();
bool IsRandomId(absl::string_view text);

// XXH3-128 as 32 hex digits.
std::string Digest(absl::string_view content);

// XXH3-64.
uint64_t Checksum(std::span<const char> bytes);
// The constants that XXH3 calls its secret, for a kernel that computes the same Checksum.
std::string ChecksumSecret();

// Names that users choose are 1 to 128 letters, digits and ._:- so that they are safe in keys,
// selectors and terminals. `what` says in the error which name is meant.
absl::Status CheckName(absl::string_view what, absl::string_view name);

}  // namespace encke
