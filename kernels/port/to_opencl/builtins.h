// How CUDA's built-in functions are written in OpenCL C.
#pragma once

#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace encke::kernels::to_opencl {

// Of the first argument, or of what it points to.
enum class Family { kAny, kInteger, kReal };

// A recipe is the name of OpenCL's function; or an expression that uses each of the arguments $0,
// $1... once; or, if it starts with a brace, the body of a function whose parameters are a, b, c...
std::optional<std::string> FindRecipe(absl::string_view name, Family family);

// What the marks in a recipe stand for.
struct Marks {
  // @T: the type of the first argument, or of what it points to.
  std::string type;
  // @R: the type of the result.
  std::string result;
  // @S and @Z: where the first and the second pointer point, with a space after it.
  std::string space;
  std::string second_space;
};
std::string Expand(absl::string_view recipe, const Marks& marks);

// Why a function has no recipe, as the construct in a refusal.
std::string DescribeMissing(absl::string_view name);

// OpenCL's function for threadIdx and its like. Null for any other name.
const char* LaunchQuery(absl::string_view variable);

}  // namespace encke::kernels::to_opencl
