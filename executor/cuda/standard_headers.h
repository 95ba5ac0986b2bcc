// Stand-ins for the C and C++ standard headers. NVRTC has printf, assert and the math functions
// built in, but none of the headers that kernels include to get them.
#pragma once

#include <span>

namespace encke::cuda {

struct StandardHeader {
  const char* name;
  const char* text;
};

std::span<const StandardHeader> StandardHeaders();

}  // namespace encke::cuda
