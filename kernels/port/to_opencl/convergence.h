// Proves that all threads of a block reach each barrier together, as OpenCL requires. CUDA also
// lets threads return before a barrier, which a port emulates by predication.
#pragma once

#include <set>

#include "kernels/port/to_opencl/effects.h"

namespace encke::kernels::to_opencl {

struct Convergence {
  // Some threads may return from the kernel while others still have a barrier ahead.
  bool leaves = false;
  // An `if` contains a barrier. PoCL 3.1 miscompiles some of those, so a port keeps the branch only
  // where it also contains a break or a continue.
  bool branches = false;
  // The ifs and loops that end the kernel, contain barriers, and have a condition that differs
  // between threads. A thread that skips their barriers is treated as having returned.
  std::set<const clang::Stmt*> exits;

  // Whether the port must keep all threads together, each with a flag that says if it is live.
  bool predicated() const { return leaves || branches; }
};

// Refuses any other barrier under a condition that may differ between threads.
Convergence ProveConvergence(Diagnostics& diag, Effects& effects,
                             const clang::FunctionDecl& kernel);

}  // namespace encke::kernels::to_opencl
