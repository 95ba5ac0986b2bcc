// Helpers that build and propagate absl::Status.
#pragma once

#include <cerrno>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define ENCKE_TRY(expression)                                                        \
  do {                                                                               \
    if (absl::Status try_status = (expression); !try_status.ok()) return try_status; \
  } while (false)

#define ENCKE_JOIN_TOKENS(a, b) a##b
#define ENCKE_JOIN(a, b) ENCKE_JOIN_TOKENS(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ENCKE_ASSIGN_VIA(holder, target, ...) \
  auto holder = (__VA_ARGS__);                \
  if (!holder.ok()) return holder.status();   \
  target = *std::move(holder)
// NOLINTEND(bugprone-macro-parentheses)

// ENCKE_ASSIGN(auto text, ReadFile(path)); returns the error, or else assigns the value.
#define ENCKE_ASSIGN(target, ...) \
  ENCKE_ASSIGN_VIA(ENCKE_JOIN(assigned_, __COUNTER__), target, __VA_ARGS__)

namespace encke {

// INVALID_ARGUMENT, with the parts concatenated as its message.
template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// The error for errno. The parts say what was being done, and errno's description follows them.
template <typename... Parts>
absl::Status SystemError(const Parts&... parts) {
  const int number = errno;
  return absl::ErrnoToStatus(number, absl::StrCat(parts...));
}

// Puts context before an error's message, and keeps its code.
template <typename... Parts>
absl::Status Annotate(const absl::Status& status, const Parts&... context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context..., ": ", status.message())};
}

}  // namespace encke
