#include "fabric/core/symbols.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace encke::fabric {

Symbols::Symbols(absl::string_view names, std::vector<int64_t> values, bool are_flags)
    : names_(absl::StrSplit(names, absl::ByAnyChar(", "), absl::SkipEmpty())),
      values_(std::move(values)),
      are_flags_(are_flags) {}

absl::StatusOr<int64_t> Symbols::Parse(absl::string_view text) const {
  if (!are_flags_) return ParseOne(text);
  int64_t all = 0;
  for (const absl::string_view word : absl::StrSplit(text, '|', absl::SkipWhitespace())) {
    ENCKE_ASSIGN(const int64_t one, ParseOne(word));
    all |= one;
  }
  return all;
}

absl::StatusOr<int64_t> Symbols::ParseOne(absl::string_view word) const {
  int64_t number = 0;
  const bool is_number = absl::SimpleAtoi(word, &number);
  // Only a large number may be a suffix: 1024 means IBV_MTU_1024, but 1 is not DAT_HA_DOWN_TO_1.
  if (is_number && number < 256) return number;
  const std::string upper = absl::AsciiStrToUpper(absl::StripAsciiWhitespace(word));
  const std::string end = absl::StrCat("_", absl::StripSuffix(upper, "_FLAG"));
  // For each name that ends with the word: the rest of the name, and its value.
  std::vector<std::pair<std::string, int64_t>> heads;
  for (size_t i = 0; i < names_.size(); ++i) {
    const std::string name = absl::StrCat("_", absl::StripSuffix(names_[i], "_FLAG"));
    if (name.ends_with(end))
      heads.emplace_back(name.substr(0, name.size() - end.size()), values_[i]);
  }
  // The shortest match wins if the others merely extend its head. So PEER_REJECTED does not also
  // mean NON_PEER_REJECTED, while ERR is ambiguous.
  std::ranges::sort(heads);
  if (!heads.empty() && heads.back().first.starts_with(heads.front().first)) {
    return heads.front().second;
  }
  if (is_number) return number;
  return Invalid("'", word, "' is ", heads.empty() ? "none" : "more than one", " of ",
                 absl::StrJoin(names_, ", "));
}

std::string Symbols::Name(int64_t value) const {
  const auto exact = std::ranges::find(values_, value);
  if (exact != values_.end()) return names_[exact - values_.begin()];
  if (!are_flags_) return absl::StrCat(value);
  std::vector<std::string> parts;
  for (size_t i = 0; i < values_.size(); ++i) {
    if (values_[i] == 0 || (value & values_[i]) != values_[i]) continue;
    parts.push_back(names_[i]);
    value &= ~values_[i];
  }
  if (value != 0 || parts.empty()) parts.push_back(absl::StrCat(value));
  return absl::StrJoin(parts, "|");
}

const Symbols& ErrnoSymbols() {
  static const Symbols& symbols = *[] {
    std::string names = "SUCCESS";
    std::vector<int64_t> values = {0};
    for (int number = 1; number <= EHWPOISON; ++number) {
      const char* name = strerrorname_np(number);
      if (name == nullptr) continue;
      absl::StrAppend(&names, ",", name);
      values.push_back(number);
    }
    return new Symbols(names, std::move(values), /*are_flags=*/false);
  }();
  return symbols;
}

}  // namespace encke::fabric
