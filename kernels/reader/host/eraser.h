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
  // `code` is that of `program`.
  Eraser(const v1::Program& program, const Code& code, const std::vector<Declaration>& declarations,
         const std::vector<bool>& kept);

  void EraseDirective(Position hash);

  v1::Program Result() const;

  // Where a place in the result was in the program.
  Position Original(Position position) const;

 private:
  void EraseTokens(const Code& code, size_t begin, size_t end, const std::set<Position>& needed);
  void Erase(Position begin, size_t end);

  v1::Program program_;
  std::vector<std::vector<Directive>> directives_;
  // Where one use of a macro makes both host and device code, the device's tokens go before it.
  std::map<Position, std::string> insertions_;
};

}  // namespace encke::kernels::host
