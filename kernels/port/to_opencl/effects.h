// Side-effect and escape analysis: what a piece of the original may read, write or wait for.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "kernels/port/common/diagnostics.h"
#include "kernels/port/to_opencl/syntax.h"
#include "kernels/reader/reach.h"

namespace encke::kernels::to_opencl {

class Effects {
 public:
  struct Footprint {
    // These hold the locals that do not escape. Every other access counts as one to memory.
    std::set<const clang::VarDecl*> reads;
    std::set<const clang::VarDecl*> writes;
    bool reads_memory = false;
    bool writes_memory = false;
    // Its port has a barrier: it waits for its block, or it exchanges values within its warp.
    bool has_barrier = false;
    bool waits_for_block = false;
    // The code has a source of values that differ between a block's threads, such as threadIdx.
    bool varies = false;

    bool Writes() const { return writes_memory || !writes.empty(); }
    // Whether the order in which the two are evaluated may matter.
    bool ConflictsWith(const Footprint& other) const;
  };

  // Refuses recursion. `lockstep` is as in Inference.
  Effects(Diagnostics& diag, const clang::FunctionDecl& kernel, std::set<const void*> lockstep);

  const Footprint& Of(const Stmt& statement);
  const Footprint& Of(const clang::FunctionDecl& function);
  // False for code that only Clang evaluates, which may be recursive and so have no footprint.
  bool IsRun(const Stmt& statement) const { return footprints_.contains(&statement); }
  // Whether a variable or a temporary may be modified other than through its name.
  bool Escapes(const void* object) const { return escaped_.contains(object); }
  // Whether this lvalue is read, or this assignment made, by a warp's lanes at the same time.
  bool IsLockstep(const Stmt& access) const { return lockstep_.contains(&access); }
  // Returns the local variable that contains the lvalue, or null if there is none or it escapes.
  const clang::VarDecl* OwningLocal(const Expr& lvalue) const;

 private:
  void FindEscapes(const ReachableCode& reach);
  void AddOwn(const Stmt& statement, Footprint& footprint);

  Diagnostics& diag_;
  const std::set<const void*> lockstep_;
  std::set<const void*> escaped_;
  std::map<const void*, Footprint> footprints_;
  std::vector<const clang::FunctionDecl*> entered_;
};

}  // namespace encke::kernels::to_opencl
