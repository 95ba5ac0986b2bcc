// An expression of OpenCL C, and the ways to make larger ones.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "kernels/port/to_opencl/inference.h"

namespace encke::kernels::to_opencl {

enum class Binds {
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

// A value, or a place that holds one.
struct Code {
  // Empty if there is nothing to do.
  std::string text;
  Binds binds = Binds::kPostfix;
  // For a place, those of its address: its own space, then the slots of what it holds.
  Slots slots;
  // If the text is a `*` and a pointer, the pointer.
  std::string address;
  Binds address_binds = Binds::kPostfix;
  // If the text is a `&` and a place, the place.
  std::string target;
  // For an array that is known by a pointer to its first element, the name of that.
  std::string first_element;

  // The text as an operand that must bind at least so tightly.
  std::string As(Binds needed) const;
};

// Expressions that are evaluated in order, for their effects.
using Steps = std::vector<Code>;

Code Named(std::string name, Slot home, const Slots& contents);
Code Loaded(Code place);
Code Dereferenced(const Code& pointer);
Code AddressOf(const Code& place);
// The caller gives the result its slots.
Code MemberOf(const Code& whole, absl::string_view name);

Code Prefixed(absl::string_view sign, const Code& operand);
Code CastTo(absl::string_view type, const Code& operand);
Code Infix(const Code& left, absl::string_view sign, const Code& right);
Code Choice(const Code& condition, const Code& yes, const Code& no);
Code Called(absl::string_view function, const std::vector<Code>& arguments);
Code After(const Steps& steps, Code value);

}  // namespace encke::kernels::to_opencl
