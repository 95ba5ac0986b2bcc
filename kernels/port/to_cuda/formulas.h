// Expresses OpenCL's built-in functions of scalars in terms of CUDA's.
#pragma once

#include <optional>
#include <string>

#include "kernels/port/to_cuda/numeric_type.h"

namespace encke::kernels::to_cuda {

struct Formula {
  // The name of CUDA's function, if it has one that is equivalent.
  std::string callee;
  // Otherwise a function body with the parameters a, b and c. Its last line is the result.
  std::string body;
  // The scalar form returns an int that is 0 or 1, while the vector form gives each lane 0 or -1.
  bool relational = false;
};

// `first` is the first parameter's type. Returns nullopt if `name` has no formula for that type.
std::optional<Formula> FormulaOf(const std::string& name, NumericType result, NumericType first);

}  // namespace encke::kernels::to_cuda
