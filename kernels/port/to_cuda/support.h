// Selects the helper functions in support/, and the OpenCL type names, that a port needs.
#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace encke::kernels::to_cuda {

// Whether support/ defines cl::`name`.
bool HasSupport(const std::string& name);

// Returns the definitions of the helpers that `code` calls as cl::NAME, in dependency order.
std::string SupportFor(absl::string_view code);

// Whether `name` is an OpenCL type, such as uint or float4, that TypeNamesFor can define.
bool IsTypeName(const std::string& name);

// Returns the definitions of the OpenCL types that `code` mentions.
std::string TypeNamesFor(absl::string_view code);

}  // namespace encke::kernels::to_cuda
