// Restores the user's file names and lines in Oclgrind's build log, which ignores #line.
#pragma once

#include <string>

#include "encke/v1/kernel.pb.h"

namespace encke::opencl {

// Rewrites each "input.cl:LINE:" and "./FILE:LINE:" according to the program's directives.
std::string ApplyLineDirectives(const std::string& log, const v1::Program& program);

}  // namespace encke::opencl
