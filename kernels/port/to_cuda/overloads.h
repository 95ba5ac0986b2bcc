// Writes the overloads of built-in functions and vector operators that one port calls.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "kernels/port/to_cuda/numeric_type.h"

namespace encke::kernels::to_cuda {

class Library {
 public:
  // What to call for a built-in that works lane by lane. Unset if it is no such function.
  std::optional<std::string> BuiltIn(const std::string& name, Shape result,
                                     const std::vector<Shape>& parameters);

  // Defines a unary or binary operator on vectors.
  void Operator(const std::string& symbol, Shape result, const std::vector<Shape>& operands);
  // Defines `symbol`= for a whole vector.
  void CompoundAssignment(const std::string& symbol, Shape target, Shape operand);

  // Defines a function that returns what printf does in OpenCL, and gives its name.
  std::string Print(const std::vector<std::string>& parameters, const std::string& call);

  const std::string& operators() const { return operators_; }
  // They belong in the namespace cl.
  const std::string& functions() const { return functions_; }

 private:
  void Define(const std::string& head, const std::string& body, std::string& section);

  std::set<std::string> heads_;
  std::string operators_;
  std::string functions_;
  int prints_ = 0;
};

}  // namespace encke::kernels::to_cuda
