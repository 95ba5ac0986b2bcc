// How CUDA's built-in functions are written in OpenCL C.
#pragma once

#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace encke::kernels::to_opencl {

// The kind of the first argument's type, or of the type that it points to.
enum class TypeKind { kAny, kInteger, kReal };

// A pattern is the name of an OpenCL function; or an expression that uses each of the arguments $0,
// $1... once; or, if it starts with a brace, the body of a function with the parameters a, b, c...
std::optional<std::string> FindPattern(absl::string_view name, TypeKind kind);

// The values of the placeholders in a pattern.
struct Placeholders {
  // @T: the type of the first argument, or of what it points to.
  std::string type;
  // @R: the type of the result.
  std::string result;
  // @S and @Z: the address space qualifiers of the first two arguments, each with a trailing blank.
  std::string space;
  std::string second_space;
};
std::string Expand(absl::string_view pattern, const Placeholders& values);

// Describes a function that has no pattern, for use in a refusal.
std::string DescribeMissing(absl::string_view name);

// Returns OpenCL's function for threadIdx, blockIdx, blockDim or gridDim, and otherwise null.
const char* LaunchQuery(absl::string_view variable);

}  // namespace encke::kernels::to_opencl
