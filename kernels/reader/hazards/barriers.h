// Proves that a kernel's barriers have one of the few shapes that every known runtime gets right.
//
// A CPU runtime makes a loop over the work-items of each stretch of code between two barriers. PoCL
// does that after LLVM has reshaped the branches, and goes wrong if a branch on which work-items
// differ has become entangled with one that decides which barrier comes next. So the safe shape is:
//   - Each barrier is under no condition but that of one loop.
//   - Such a loop has a simple condition, and no other way out or back to its head. A condition
//     after its last barrier names its counter.
//   - A stretch with a condition on which work-items differ and a loop on which they agree has no
//     second such loop, and no other condition on which they may agree. That holds for loops
//     without barriers too, since PoCL adds barriers to them.
//   - In such a loop without a barrier, a condition on which they differ names the loop's counter.
#pragma once

#include <string>

#include "clang/AST/Decl.h"

namespace encke::kernels::hazards {

// Each text names the first construct of its kind, with its place, and is empty if there is none.
struct BarrierFindings {
  // The kernel has a barrier, or calls a function that waits for the group.
  bool any = false;
  // What keeps it from the safe shape.
  std::string flow;
  // A store after which LLVM may take a local variable for each work-item's own.
  std::string shared_store;
};

// All that the kernel calls is defined or built in.
BarrierFindings ExamineBarriers(const clang::FunctionDecl& kernel);

}  // namespace encke::kernels::hazards
