#include "kernels/reader/scan.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace encke::kernels {
namespace {

class Scanner {
 public:
  explicit Scanner(absl::string_view text) : text_(text) {}

  ScanResult Run() && {
    while (at_ < text_.size()) {
      SkipBlanks();
      if (Take("#")) {
        const size_t hash = at_ - 1;
        std::string name(RestOfDirective());
        scan_.directives.push_back({hash, at_, std::move(name)});
      } else {
        RestOfLine(&scan_.code);
      }
      Take("\n");
    }
    return std::move(scan_);
  }

 private:
  char Peek(size_t ahead = 0) const {
    return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\n';
  }

  bool Take(absl::string_view start) {
    if (!absl::StartsWith(text_.substr(at_), start)) return false;
    at_ += start.size();
    return true;
  }

  void SkipPast(absl::string_view end) {
    const size_t found = text_.find(end, at_);
    at_ = found == absl::string_view::npos ? text_.size() : found + end.size();
  }

  // Also skips comments and escaped line ends.
  void SkipBlanks() {
    while (Peek() != '\n') {
      if (absl::ascii_isspace(Peek())) {
        ++at_;
      } else if (Take("/*")) {
        SkipPast("*/");
      } else if (Take("//")) {
        while (Peek() != '\n') at_ += Peek() == '\\' && Take("\\\n") ? 0 : 1;
      } else if (!Take("\\\n")) {
        return;
      }
    }
  }

  // Also consumes a number, including digit separators as in 1'000.
  absl::string_view Word() {
    const size_t begin = at_;
    const bool number = absl::ascii_isdigit(Peek());
    while (IsWordCharacter(Peek()) || (number && Peek() == '\'' && IsWordCharacter(Peek(1)))) ++at_;
    return text_.substr(begin, at_ - begin);
  }

  void SkipLiteral() {
    const char quote = text_[at_++];
    while (Peek() != '\n' && Peek() != quote) at_ += Peek() == '\\' ? 2 : 1;
    at_ = std::min(at_ + (Peek() == quote ? 1 : 0), text_.size());
  }

  void SkipRawLiteral() {
    constexpr size_t kMaxDelimiter = 16;
    const absl::string_view start = text_.substr(at_ + 1, kMaxDelimiter + 1);
    const size_t open = start.find('(');
    if (open == absl::string_view::npos) return;
    SkipPast(absl::StrCat(")", start.substr(0, open), "\""));
  }

  bool HeaderName() {
    SkipBlanks();
    if (Peek() != '"' && Peek() != '<') return false;
    const bool angled = Peek() == '<';
    const size_t close = text_.find_first_of(angled ? ">\n" : "\"\n", at_ + 1);
    if (close == absl::string_view::npos || text_[close] == '\n' || close == at_ + 1) return false;
    scan_.headers.push_back(
        {at_, close + 1, std::string(text_.substr(at_ + 1, close - at_ - 1)), angled});
    at_ = close + 1;
    return true;
  }

  void RestOfLine(NameSet* words) {
    for (SkipBlanks(); Peek() != '\n'; SkipBlanks()) {
      if (Peek() == '"' || Peek() == '\'') {
        SkipLiteral();
      } else if (const absl::string_view word = Word(); word.empty()) {
        ++at_;
      } else if (word == "R" && Peek() == '"') {
        SkipRawLiteral();
      } else if (word == "__has_include") {
        SkipBlanks();
        if (Take("(")) HeaderName();
      } else if (words != nullptr && !absl::ascii_isdigit(word[0])) {
        words->emplace(word);
      }
    }
  }

  // Returns the directive's name.
  absl::string_view RestOfDirective() {
    SkipBlanks();
    const absl::string_view name = Word();
    SkipBlanks();
    if (name == "include" && IsWordCharacter(Peek())) {
      const size_t begin = at_;
      RestOfLine(nullptr);
      scan_.headers.push_back({.begin = begin, .end = at_, .computed = true});
    } else if (name == "include") {
      HeaderName();
      RestOfLine(nullptr);
    } else if (name == "define") {
      scan_.defined.emplace(Word());
      RestOfLine(&scan_.in_macro_bodies);
    } else {
      const bool tests = absl::StartsWith(name, "if") || absl::StartsWith(name, "elif");
      RestOfLine(tests ? &scan_.tested : nullptr);
    }
    return name;
  }

  absl::string_view text_;
  size_t at_ = 0;
  ScanResult scan_;
};

}  // namespace

std::string NormaliseText(absl::string_view text) {
  absl::ConsumePrefix(&text, "\xef\xbb\xbf");
  std::string clean = absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
  if (!absl::EndsWith(clean, "\n")) clean += '\n';
  return clean;
}

ScanResult ScanText(absl::string_view text) { return Scanner(text).Run(); }

std::vector<HeaderUse> CollectNames(absl::string_view text, ScanResult& names) {
  ScanResult scan = ScanText(text);
  names.tested.merge(scan.tested);
  names.defined.merge(scan.defined);
  names.in_macro_bodies.merge(scan.in_macro_bodies);
  names.code.merge(scan.code);
  return std::move(scan.headers);
}

bool MatchesPattern(absl::string_view word, absl::string_view patterns) {
  for (absl::string_view pattern : absl::StrSplit(patterns, ' ')) {
    if (absl::ConsumeSuffix(&pattern, "*") ? absl::StartsWith(word, pattern) : word == pattern) {
      return true;
    }
  }
  return false;
}

bool AnyMatchesPattern(const NameSet& words, absl::string_view patterns) {
  return std::ranges::any_of(
      words, [&](const std::string& word) { return MatchesPattern(word, patterns); });
}

}  // namespace encke::kernels
