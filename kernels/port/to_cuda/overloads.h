// Generates the overloads of built-in functions and vector operators that one port calls.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "kernels/port/to_cuda/numeric_type.h"

namespace encke::kernels::to_cuda {

class Overloads {
 public:
  // Defines an element-wise built-in, and returns the name to call, or nullopt if it is unknown.
  std::optional<std::string> BuiltIn(const std::string& name, NumericType result,
                                     const std::vector<NumericType>& parameters);

  // Defines a unary or binary operator on vectors.
  void Operator(const std::string& symbol, NumericType result,
                const std::vector<NumericType>& operands);
  // Defines `symbol`= for a whole vector.
  void CompoundAssignment(const std::string& symbol, NumericType target, NumericType operand);

  // Wraps `call` in a function that returns what OpenCL's printf would, and returns its name.
  std::string PrintfWrapper(const std::vector<std::string>& parameters, const std::string& call);

  const std::string& operators() const { return operators_; }
  // The caller must put these definitions in the namespace cl.
  const std::string& functions() const { return functions_; }

 private:
  void Define(const std::string& head, const std::string& body, std::string& section);

  std::set<std::string> defined_;
  std::string operators_;
  std::string functions_;
  int printf_count_ = 0;
};

}  // namespace encke::kernels::to_cuda
