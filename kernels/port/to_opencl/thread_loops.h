// The form of a port that has no barriers, for runtimes that may miscompile those.
//
// It is the predicated form, with one work-item in place of a block. Whatever the threads do between
// two barriers becomes a loop over them, and what a thread keeps from one such loop to the next
// becomes an element of an array.
#pragma once

#include <string>

#include "kernels/port/common/ast_util.h"
#include "kernels/port/to_opencl/code.h"

namespace encke::kernels::to_opencl {

// The head of a loop over the threads. It declares kThreadAxes, and the index of OfThread.
inline constexpr char kForEachThread[] = "ENCKE_THREADS";
inline constexpr const char* kThreadAxes[] = {"encke_x", "encke_y", "encke_z"};
// Defines kForEachThread.
std::string ThreadLoopMacro();

// The declarator of an array with an element for each thread, and the current thread's element.
std::string ForAllThreads(const std::string& name);
std::string OfThread(const std::string& name);
// The array, from the text of such an element.
Code ArrayOf(const Code& element);

// Whether the statement only reads and assigns the variable by its name, and so keeps no address.
bool OnlyNames(const Stmt& statement, const clang::VarDecl& variable);

}  // namespace encke::kernels::to_opencl
