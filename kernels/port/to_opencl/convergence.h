// Proves that the threads of a block reach each barrier together, as OpenCL requires, unless they
// have left the kernel, which CUDA allows.
#pragma once

#include <set>

#include "kernels/port/to_opencl/effects.h"

namespace encke::kernels::to_opencl {

struct Convergence {
  // Some threads may leave the kernel while others have a barrier ahead.
  bool leaves = false;
  // An if holds a barrier. PoCL 3.1 miscompiles some of those, so a port keeps the branch only
  // where it also holds a break or a continue.
  bool branches = false;
  // Ifs and loops that end the kernel and hold barriers, and whose condition differs between
  // threads. A thread that does not get to the barriers has as good as returned.
  std::set<const clang::Stmt*> exits;

  // Whether all threads stay together, each with a flag that says if it takes part.
  bool guarded() const { return leaves || branches; }
};

// Refuses any other barrier under a condition that may differ between threads.
Convergence ProveConvergence(Site& site, Effects& effects, const clang::FunctionDecl& kernel);

}  // namespace encke::kernels::to_opencl
