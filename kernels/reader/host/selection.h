// Follows names from a CUDA program's kernels to the declarations that they may need.
#pragma once

#include <set>
#include <vector>

#include "kernels/reader/host/declarations.h"

namespace encke::kernels::host {

struct Selection {
  // For each declaration.
  std::vector<bool> kept;
  // The names that they mention and the program does not declare. A name after std:: is also there
  // as "std::NAME", and a using-directive as "namespace NAME".
  Words foreign;
};

// Names know no scopes, so this may keep too much, but never one of the `excluded` declarations.
Selection Select(const Code& code, const std::vector<Aside>& asides,
                 const Declarations& declarations, const std::set<size_t>& excluded);

}  // namespace encke::kernels::host
