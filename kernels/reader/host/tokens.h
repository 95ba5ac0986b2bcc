// A CUDA program as the preprocessor leaves it. Unlike a syntax tree, this is exact whatever
// headers are missing.
#pragma once

#include <compare>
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
  // Its own text, or the whole use of the macro from which it comes.
  Position begin;
  size_t end;
  // Differs each time that a file is entered.
  unsigned inclusion;
  bool starts_line;
};

// Names that a device's compiler may see although they are no tokens: in a pragma, or in a branch
// for another architecture.
struct Aside {
  size_t next_token;
  Words words;
};

struct Preprocessed {
  std::vector<Token> tokens;
  std::vector<Aside> asides;
  ParseNotes notes;
};

// CUDA's qualifiers, such as __global__, stay as names. Skipped text is an aside only if
// `branches_vary`.
Preprocessed Tokenize(const v1::Program& program, bool branches_vary);

// Unset for a place outside the program's files.
std::optional<Position> PositionOf(const v1::Program& program, const clang::SourceManager& sources,
                                   clang::SourceLocation location);
std::optional<Position> PositionOf(const v1::Program& program, const std::string& file,
                                   size_t offset);

}  // namespace encke::kernels::host
