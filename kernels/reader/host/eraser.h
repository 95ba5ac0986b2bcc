// Blanks out parts of a program's text, so that all the rest keeps its line.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "kernels/reader/host/declarations.h"

namespace encke::kernels::host {

class Eraser {
 public:
  // Erases the declarations that are not kept, but none of the macros and conditionals in them.
  // `code` must hold the tokens of `program`.
  Eraser(const v1::Program& program, const TokenList& code,
         const std::vector<Declaration>& declarations, const std::vector<bool>& kept);

  void EraseDirective(Position hash);

  v1::Program Result() const;

  // Maps a position in the result back to the original program.
  Position Original(Position position) const;

 private:
  void EraseTokens(const TokenList& code, size_t begin, size_t end,
                   const std::set<Position>& needed);
  void Erase(Position begin, size_t end);

  v1::Program program_;
  std::vector<std::vector<Directive>> directives_;
  // If one macro expansion yields both host and device code, the device's tokens are inserted here.
  std::map<Position, std::string> insertions_;
};

}  // namespace encke::kernels::host
