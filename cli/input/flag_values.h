// Converts the text of flags to numbers, sizes and durations. Every error names the flag.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/status.h"

namespace encke::cli {

using Words = std::vector<std::string>;
using OptionalText = std::optional<std::string>;

// Text that goes to the broker must be UTF-8, since protobuf's string fields take nothing else.
absl::Status CheckUtf8(absl::string_view what, absl::string_view text);

// Whole numbers between commas.
absl::StatusOr<std::vector<uint64_t>> SizesFlag(absl::string_view flag, absl::string_view text);
// A whole number above 0: a count, or the id of a tuple or a lease.
absl::StatusOr<uint64_t> PositiveFlag(absl::string_view flag, absl::string_view text);
absl::StatusOr<uint64_t> BytesFlag(absl::string_view flag, absl::string_view text);
absl::StatusOr<absl::Duration> DurationFlag(absl::string_view flag, absl::string_view text);

// Converts a flag with one of the functions above. If it was not given, `target` keeps its value.
absl::Status SetIfGiven(auto& target, auto parse, const char* flag, const OptionalText& text) {
  if (!text) return absl::OkStatus();
  ENCKE_ASSIGN(target, parse(flag, *text));
  return absl::OkStatus();
}

struct NamedValue {
  std::string name;
  std::string value;
};

// Each word is NAME=VALUE, with neither part empty, and no name comes twice. `form` shows in an
// error how the flag is written.
absl::StatusOr<std::vector<NamedValue>> NamedFlags(absl::string_view flag, absl::string_view form,
                                                   const Words& words);

}  // namespace encke::cli
