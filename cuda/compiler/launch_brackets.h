// Editors that format CUDA as C++ write a launch as `kernel << <grid, block >> >(...)`. nvcc takes
// that, and Clang does not.
#pragma once

#include <string>

namespace encke::cc {

// Joins such brackets, and keeps every other character where it is.
std::string WithLaunchBracketsJoined(std::string text);

}  // namespace encke::cc
