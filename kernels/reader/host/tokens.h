// A CUDA program as the preprocessor leaves it. Unlike a syntax tree, this is exact whatever
// headers are missing.
#pragma once

#include <compare>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "clang/Basic/SourceLocation.h"
#include "encke/v1/kernel.pb.h"
#include "kernels/reader/parse.h"
#include "kernels/reader/scan.h"

namespace encke::kernels::host {

struct Position {
  // An index into Program.files.
  int file = 0;
  size_t offset = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): it takes the implied "< 0" for a null pointer.
  auto operator<=>(const Position&) const = default;
};

struct Token {
  enum Kind { kName, kKeyword, kLiteral, kPunctuation };

  Kind kind;
  std::string text;
  // The range of the token's text or, if it comes from a macro, of the whole macro invocation.
  Position begin;
  size_t end;
  // Identifies one inclusion of the file, since a file may be included several times.
  unsigned inclusion;
  bool starts_line;
};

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

// Names that a device's compiler may see although they are not among the tokens: those in a pragma,
// or in a branch for another architecture.
struct ExtraNames {
  size_t next_token;
  NameSet words;
};

struct Preprocessed {
  std::vector<Token> tokens;
  std::vector<ExtraNames> extra_names;
  ParseDiagnostics notes;
};

// CUDA's qualifiers, such as __global__, stay as names. Skipped text yields ExtraNames only if
// `branches_vary` between devices.
Preprocessed Tokenize(const v1::Program& program, bool branches_vary);

// Both are unset for a location outside the program's files.
std::optional<Position> PositionOf(const v1::Program& program, const clang::SourceManager& sources,
                                   clang::SourceLocation location);
std::optional<Position> PositionOf(const v1::Program& program, const std::string& file,
                                   size_t offset);

}  // namespace encke::kernels::host
