// Restores the user's file names and lines in the build logs of Oclgrind and NVIDIA, which ignore
// #line.
#pragma once

#include <string>

#include "encke/v1/kernel.pb.h"

namespace encke::opencl {

// Rewrites each "input.cl:LINE:", "<kernel>:LINE:" and "./FILE:LINE:" by the program's directives.
std::string ApplyLineDirectives(const std::string& log, const v1::Program& program);

}  // namespace encke::opencl
