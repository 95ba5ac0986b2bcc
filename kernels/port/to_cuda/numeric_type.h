// OpenCL's scalar and vector types, as a port spells them.
#pragma once

#include <cstdint>
#include <string>

namespace encke::kernels::to_cuda {

struct NumericType {
  enum Kind { kSigned, kUnsigned, kReal };

  Kind kind = kSigned;
  int bits = 32;
  int lanes = 1;
  // The type is a pointer to what the other fields describe.
  bool pointer = false;

  bool real() const { return kind == kReal; }
  bool vector() const { return lanes > 1; }
  NumericType Lane() const { return {kind, bits, 1, pointer}; }
  NumericType Unsigned() const { return {kUnsigned, bits}; }
  // The unsigned type in which arithmetic on a lane wraps, since C++ promotes small ones to int.
  NumericType Wrapping() const { return {kUnsigned, bits < 32 ? 32 : bits}; }

  // The name of one lane's type in OpenCL C.
  std::string LaneName() const;
  // The name of the whole type in the port.
  std::string Name() const;
  // The largest value of an integer lane.
  uint64_t Largest() const;
  // Literals of the extreme finite values of a lane.
  std::string Minimum() const;
  std::string Maximum() const;
};

}  // namespace encke::kernels::to_cuda
