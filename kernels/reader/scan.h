// A lexical scan of a file. It does not preprocess, so its results hold on every device.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/string_view.h"

namespace encke::kernels {

using NameSet = std::set<std::string, std::less<>>;

// The operand of an #include or a __has_include.
struct HeaderUse {
  // Offsets in the text.
  size_t begin = 0;
  size_t end = 0;
  std::string spelling;
  bool angled = false;
  // A macro gives the name, so only the preprocessor knows the spelling.
  bool computed = false;
};

struct Directive {
  // From the # to the end of its last line.
  size_t begin = 0;
  size_t end = 0;
  std::string name;
};

struct ScanResult {
  std::vector<Directive> directives;
  std::vector<HeaderUse> headers;
  // Names that conditional directives test, that #define defines, and that definitions mention.
  NameSet tested;
  NameSet defined;
  NameSet in_macro_bodies;
  // Names outside directives.
  NameSet code;
};

inline bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_'; }

// Removes any byte-order mark, and ends every line with \n.
std::string NormaliseText(absl::string_view text);

// Covers every branch of every conditional. The text must be normalised.
ScanResult ScanText(absl::string_view text);

// Adds the names in the text to `names`, and returns the headers that it uses.
std::vector<HeaderUse> CollectNames(absl::string_view text, ScanResult& names);

// `patterns` is a list separated by spaces, in which a pattern that ends in * matches by prefix.
bool MatchesPattern(absl::string_view word, absl::string_view patterns);
bool AnyMatchesPattern(const NameSet& words, absl::string_view patterns);

}  // namespace encke::kernels
