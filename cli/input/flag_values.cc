#include "cli/input/flag_values.h"

#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "base/units.h"

namespace encke::cli {

absl::Status CheckUtf8(absl::string_view what, absl::string_view text) {
  if (ValidUtf8(text) == text) return absl::OkStatus();
  return Invalid(what, " '", ValidUtf8(text), "' is not UTF-8 text");
}

absl::StatusOr<std::vector<uint64_t>> SizesFlag(absl::string_view flag, absl::string_view text) {
  std::vector<uint64_t> sizes;
  for (const absl::string_view part : absl::StrSplit(text, ',')) {
    // 1,000,000 would otherwise be three dimensions.
    if (!sizes.empty() && part.size() > 1 && part.front() == '0') {
      return Invalid(flag, ": in '", text, "' commas part dimensions; write a number without them");
    }
    if (!absl::SimpleAtoi(part, &sizes.emplace_back())) {
      return Invalid(flag, ": '", text, "' is not a size; write whole numbers, as 4096 or 640,480");
    }
  }
  return sizes;
}

absl::StatusOr<uint64_t> PositiveFlag(absl::string_view flag, absl::string_view text) {
  uint64_t number = 0;
  if (absl::SimpleAtoi(text, &number) && number > 0) return number;
  return Invalid(flag, ": '", text, "' is not a whole number above 0");
}

absl::StatusOr<uint64_t> BytesFlag(absl::string_view flag, absl::string_view text) {
  absl::StatusOr<uint64_t> bytes = ParseBytes(text);
  return bytes.ok() ? bytes : Annotate(bytes.status(), flag);
}

absl::StatusOr<absl::Duration> DurationFlag(absl::string_view flag, absl::string_view text) {
  absl::StatusOr<absl::Duration> duration = ParseDuration(text);
  return duration.ok() ? duration : Annotate(duration.status(), flag);
}

absl::StatusOr<std::vector<NamedValue>> NamedFlags(absl::string_view flag, absl::string_view form,
                                                   const Words& words) {
  std::vector<NamedValue> named;
  std::set<std::string> names;
  for (const std::string& word : words) {
    const size_t sign = word.find('=');
    if (sign == 0 || sign == std::string::npos || sign + 1 == word.size()) {
      return Invalid(flag, " '", word, "' is incomplete; write ", flag, " ", form);
    }
    named.push_back({word.substr(0, sign), word.substr(sign + 1)});
    const std::string& name = named.back().name;
    ENCKE_TRY(CheckUtf8(flag, name));
    if (!names.insert(name).second) return Invalid(flag, " ", name, " is given twice");
  }
  return named;
}

}  // namespace encke::cli
