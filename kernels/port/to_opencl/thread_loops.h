// The form of a port that has no barriers, for runtimes that may miscompile those.
//
// It is the predicated form, with one work-item in place of a block. Whatever the threads do
// between two barriers becomes a loop over them, and what a thread keeps from one such loop to the
// next becomes an element of an array.
#pragma once

#include <string>
#include <vector>

#include "kernels/port/common/ast_util.h"
#include "kernels/port/to_opencl/code.h"

namespace encke::kernels::to_opencl {

// The head of a loop over the threads, which declares the index of OfThread.
inline constexpr char kForEachThread[] = "ENCKE_THREADS";
// The components of threadIdx, in a loop from AddThreadLoop.
inline constexpr const char* kThreadAxes[] = {"encke_x", "encke_y", "encke_z"};
// In place of get_local_size. See Program.loops_over_threads.
inline constexpr char kBlockSide[] = "ENCKE_SIDE";
// Defines kForEachThread and kBlockSide.
std::string ThreadLoopMacros();

// Appends a loop over the threads. If `lines` end with one, the body joins that.
void AddThreadLoop(std::vector<std::string>& lines, const std::vector<std::string>& body,
                   int indent);

// The declarator of an array with an element for each thread, and the current thread's element.
std::string ForAllThreads(const std::string& name);
std::string OfThread(const std::string& name);
// The array, from the text of such an element.
Code ArrayOf(const Code& element);

// Whether the statement only reads and assigns the variable by its name, and so keeps no address.
bool OnlyNames(const Stmt& statement, const clang::VarDecl& variable);

}  // namespace encke::kernels::to_opencl
