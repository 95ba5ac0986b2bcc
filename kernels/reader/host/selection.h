// Follows names from a CUDA program's kernels to the declarations that they may need.
#pragma once

#include <set>
#include <vector>

#include "kernels/reader/host/declarations.h"

namespace encke::kernels::host {

struct Selection {
  // For each declaration.
  std::vector<bool> kept;
  // What they mention. A name after std:: is also there as "std::NAME", and a using-directive as
  // "namespace NAME".
  Words mentioned;
};

// Names know no scopes, so this may keep too much, but never one of the `excluded` declarations.
// `wanted` are further names to start from.
Selection Select(const Code& code, const std::vector<Aside>& asides,
                 const Declarations& declarations, const Words& wanted,
                 const std::set<size_t>& excluded);

}  // namespace encke::kernels::host
