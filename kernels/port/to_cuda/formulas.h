// OpenCL's built-in functions of scalars, in terms of CUDA's.
#pragma once

#include <optional>
#include <string>

#include "kernels/port/to_cuda/numeric_type.h"

namespace encke::kernels::to_cuda {

struct Formula {
  // CUDA's own function, if it does just the same.
  std::string callee;
  // Otherwise lines of statements about the parameters a, b and c, and then the result.
  std::string body;
  // It gives an int that is 0 or 1, where a vector's lane gets 0 or -1.
  bool relational = false;
};

// `first` is the type of the first parameter. Unset if there is no such function of that type.
std::optional<Formula> FormulaOf(const std::string& name, Shape result, Shape first);

}  // namespace encke::kernels::to_cuda
