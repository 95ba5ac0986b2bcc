// OpenCL's scalar and vector types, as a port spells them.
#pragma once

#include <cstdint>
#include <string>

namespace encke::kernels::to_cuda {

struct Shape {
  enum Kind { kSigned, kUnsigned, kReal };

  Kind kind = kSigned;
  int bits = 32;
  int lanes = 1;
  // It is a pointer to the type that the rest describes.
  bool pointer = false;

  bool real() const { return kind == kReal; }
  bool vector() const { return lanes > 1; }
  Shape Lane() const { return {kind, bits, 1, pointer}; }
  Shape Unsigned() const { return {kUnsigned, bits}; }
  // The unsigned type in which arithmetic on a lane wraps, since C++ promotes small ones to int.
  Shape Wrapping() const { return {kUnsigned, bits < 32 ? 32 : bits}; }

  // As in OpenCL C.
  std::string Stem() const;
  // As in the port.
  std::string Name() const;
  // Of an integer.
  uint64_t Largest() const;
  // Literals of the extreme finite values of a lane.
  std::string Minimum() const;
  std::string Maximum() const;
};

}  // namespace encke::kernels::to_cuda
