// Proves that all threads of a block reach each barrier together, as OpenCL requires. CUDA also
// lets threads return before a barrier, and lets each warp go its own way to its own operations. A
// port emulates both by predication.
#pragma once

#include "kernels/port/to_opencl/effects.h"

namespace encke::kernels::to_opencl {

struct Convergence {
  // Some threads may return from the kernel while others still have a barrier ahead.
  bool leaves = false;
  // The first of the kernel's own statements that needs predication for another reason. Some
  // threads may skip a barrier in it; or the barrier is under an `if`, which PoCL 3.1 may
  // miscompile; or it relies on lockstep.
  const clang::Stmt* first_branching = nullptr;
  // Some lanes of a warp may skip one of its operations, and go on to another.
  bool warps_diverge = false;

  // Whether the port must keep all threads together, each with a flag that says if it is live.
  bool predicated() const { return leaves || first_branching != nullptr; }
};

// Refuses a __syncthreads under a condition that may differ between threads, unless the threads
// that skip it have no more to do.
Convergence ProveConvergence(Diagnostics& diag, Effects& effects,
                             const clang::FunctionDecl& kernel);

}  // namespace encke::kernels::to_opencl
