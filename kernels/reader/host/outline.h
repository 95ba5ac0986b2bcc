// Finds the parts of one C++ declaration by its brackets and keywords, with no knowledge of types.
#pragma once

#include <initializer_list>
#include <optional>
#include <vector>

#include "kernels/reader/host/tokens.h"

namespace encke::kernels::host {

// Tokens, with their brackets paired. Any index past the end gives an empty token.
class TokenList {
 public:
  // The tokens outlive this.
  explicit TokenList(const std::vector<Token>& tokens);

  size_t size() const { return tokens_.size(); }
  const Token& operator[](size_t at) const;
  bool Is(size_t at, absl::string_view text) const { return (*this)[at].text == text; }
  bool IsAny(size_t at, std::initializer_list<absl::string_view> texts) const;
  bool IsName(size_t at) const { return (*this)[at].kind == Token::kName; }

  bool IsUnpairedBrace(size_t at) const { return IsAny(at, {"{", "}"}) && partners_[at] == at; }

  // The index after the token, or after the group that it opens. An unpaired { takes all the rest.
  size_t After(size_t at) const;

  // The index after the template arguments that start here, or `at` if none do.
  size_t AfterAngles(size_t at) const;

 private:
  const std::vector<Token>& tokens_;
  std::vector<size_t> partners_;
};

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
