// Finds the parts of one C++ declaration by its brackets and keywords, with no knowledge of types.
#pragma once

#include <optional>
#include <vector>

#include "kernels/reader/host/tokens.h"

namespace encke::kernels::host {

// All positions are indexes of tokens.
struct Outline {
  size_t end = 0;
  // Names and keywords outside all brackets, up to any initialiser or function body.
  NameSet specifiers;
  // The names that it declares. For an operator, this is the word `operator`.
  std::vector<size_t> names;
  bool is_function = false;
  // The name of the class or enumeration that it declares, and the brace that opens a class.
  std::optional<size_t> tag;
  std::optional<size_t> members;
  bool defines_type = false;
  // Where a body or an initialiser starts, or else `end`.
  size_t body = 0;
};

// Outlines the declaration that starts at `begin` and ends no later than `limit`.
Outline OutlineOf(const TokenList& code, size_t begin, size_t limit);

}  // namespace encke::kernels::host
