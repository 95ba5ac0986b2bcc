// The text of a generated OpenCL C expression, and functions that build larger expressions.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "kernels/port/to_opencl/inference.h"

namespace encke::kernels::to_opencl {

// Operator precedence, loosest first.
enum class Prec {
  kComma,
  kAssignment,
  kConditional,
  kOr,
  kAnd,
  kBitOr,
  kBitXor,
  kBitAnd,
  kEquality,
  kRelation,
  kShift,
  kSum,
  kProduct,
  kUnary,
  kPostfix,
};

// An rvalue or an lvalue.
struct Code {
  // Empty for an expression that was dropped because it has no effect.
  std::string text;
  Prec prec = Prec::kPostfix;
  // For an lvalue, these are the slots of its address: its own space, then those of its contents.
  Slots slots;
  // If the text is `*p`, this is `p`, so that taking the address can cancel the dereference.
  std::string address;
  Prec address_prec = Prec::kPostfix;
  // If the text is `&x`, this is `x`.
  std::string target;
  // For an array that is passed as a pointer to its first element, the name of that pointer.
  std::string first_element;

  // Returns the text as an operand, in parentheses if it binds more loosely than `needed`.
  std::string As(Prec needed) const;
};

// Expressions that are evaluated in order, for their effects.
using Steps = std::vector<Code>;

// Named makes the lvalue of a variable in `space`, and Loaded turns an lvalue into an rvalue.
Code Named(std::string name, Slot space, const Slots& contents);
Code Loaded(Code lvalue);
Code Dereferenced(const Code& pointer);
Code AddressOf(const Code& lvalue);
// The caller must set the slots of the result.
Code MemberOf(const Code& whole, absl::string_view name);

Code Prefixed(absl::string_view op, const Code& operand);
Code CastOf(absl::string_view type, const Code& operand);
Code Infix(const Code& left, absl::string_view op, const Code& right);
Code Ternary(const Code& condition, const Code& yes, const Code& no);
Code CallOf(absl::string_view function, const std::vector<Code>& arguments);
// Joins the steps and the value with the comma operator.
Code Sequence(const Steps& steps, Code value);

}  // namespace encke::kernels::to_opencl
