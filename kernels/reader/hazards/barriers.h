// Proves that a kernel's barriers have one of the few shapes that every known runtime gets right.
//
// A CPU runtime wraps each region of code between two barriers in a loop over the work-items. PoCL
// does that after LLVM has reshaped the branches, and goes wrong if a varying branch (on which
// work-items differ) has been merged with one that decides which barrier comes next. A branch on
// which work-items may all agree is called uniform. The safe shape is:
//   - Each barrier is under no condition but that of one loop.
//   - Such a loop has a simple condition, and no other exit or back edge. A varying condition after
//     its last barrier mentions the loop's counter.
//   - A region with a varying condition and a uniform loop has no second uniform loop or condition.
//     That holds for loops without barriers too, since PoCL adds barriers to them.
//   - In a uniform loop without a barrier, each varying condition mentions the loop's counter.
#pragma once

#include <string>

#include "clang/AST/Decl.h"

namespace encke::kernels::hazards {

// Each string names the first construct of its kind and its line, or is empty if there is none.
struct BarrierFindings {
  // The kernel has a barrier, or calls a function that waits for the group.
  bool any = false;
  // The control flow that violates the safe shape.
  std::string flow;
  // A branch or jump, other than a loop's own test, that can bypass a barrier. It implies `flow`.
  std::string conditional;
  // A store after which LLVM may treat a __local variable as private to each work-item.
  std::string shared_store;
};

// Every function that the kernel calls must be defined or built in.
BarrierFindings ExamineBarriers(const clang::FunctionDecl& kernel, bool ported);

}  // namespace encke::kernels::hazards
