// Picks what a port needs of the code in support/, and of OpenCL's type names.
#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace encke::kernels::to_cuda {

// Whether support/ defines cl::`name`.
bool HasSupport(const std::string& name);

// The pieces that `code` names as cl::NAME, each after those that it uses.
std::string SupportFor(absl::string_view code);

// Whether a port may define a type of this name.
bool IsTypeName(const std::string& name);

// Definitions of those that `code` holds.
std::string TypeNamesFor(absl::string_view code);

}  // namespace encke::kernels::to_cuda
