// Oclgrind's build log ignores #line, by which a program restores the user's file names.
#pragma once

#include <string>

#include "encke/v1/kernel.pb.h"

namespace encke::opencl {

// Rewrites each "input.cl:LINE:" and "./FILE:LINE:" as the program's directives have it.
std::string ApplyLineDirectives(const std::string& log, const v1::Program& program);

}  // namespace encke::opencl
