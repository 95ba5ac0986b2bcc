// What a file's text shows without preprocessing, and so holds on every device.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace encke::kernels {

using Words = std::set<std::string, std::less<>>;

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

struct Scan {
  std::vector<Directive> directives;
  std::vector<HeaderUse> headers;
  // Names that conditional directives test, that #define defines, and that definitions mention.
  Words tested;
  Words defined;
  Words substituted;
  // Names outside directives.
  Words code;
};

// Without a byte-order mark, and with every line ended by \n.
std::string CleanText(absl::string_view text);

// Covers every branch of every conditional. The text is clean.
Scan ScanText(absl::string_view text);

// Adds the names in the text to `names`, and returns the headers that it uses.
std::vector<HeaderUse> AbsorbNames(absl::string_view text, Scan& names);

// `patterns` is a list separated by spaces, in which a pattern that ends in * matches by prefix.
bool FitsPattern(absl::string_view word, absl::string_view patterns);
bool AnyFitsPattern(const Words& words, absl::string_view patterns);

}  // namespace encke::kernels
