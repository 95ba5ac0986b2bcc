// Follows names from a CUDA program's kernels to the declarations that they may need.
#pragma once

#include <set>
#include <vector>

#include "kernels/reader/host/declarations.h"

namespace encke::kernels::host {

struct Selection {
  // Indexed like Declarations::all.
  std::vector<bool> kept;
  // The names that kept declarations mention and the program does not declare. A name after std::
  // also appears as "std::NAME", and a using-directive as "namespace NAME".
  NameSet external;
};

// Scopes are ignored, so this may keep too much, but never one of the `excluded` declarations.
Selection Select(const TokenList& code, const std::vector<ExtraNames>& extra_names,
                 const Declarations& declarations, const std::set<size_t>& excluded);

}  // namespace encke::kernels::host
