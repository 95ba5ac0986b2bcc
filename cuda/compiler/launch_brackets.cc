#include "cuda/compiler/launch_brackets.h"

#include <algorithm>
#include <string_view>

namespace encke::cc {
namespace {

constexpr char kBlanks[] = " \t";

// Returns the position of a third bracket after the two at `at`, or npos.
size_t ThirdBracket(const std::string& text, size_t at) {
  const size_t third = text.find_first_not_of(kBlanks, at + 2);
  return third != std::string::npos && text[third] == text[at] ? third : std::string::npos;
}

}  // namespace

std::string WithLaunchBracketsJoined(std::string text) {
  constexpr size_t kNone = std::string::npos;
  for (size_t open = text.find("<<"); open != kNone; open = text.find("<<", open + 2)) {
    const size_t opened = ThirdBracket(text, open);
    if (opened == kNone || open == 0) continue;
    const std::string_view before(text.data(), text.find_last_not_of(kBlanks, open - 1) + 1);
    if (before.ends_with("operator")) continue;
    const size_t end = text.find(';', opened);
    for (size_t close = text.find(">>", opened); close < end; close = text.find(">>", close + 1)) {
      const size_t closed = ThirdBracket(text, close);
      const size_t next = closed == kNone ? kNone : text.find_first_not_of(" \t\r\n\\", closed + 1);
      if (next == kNone || text[next] != '(') continue;
      std::swap(text[open + 2], text[opened]);
      std::swap(text[close + 2], text[closed]);
      break;
    }
  }
  return text;
}

}  // namespace encke::cc
