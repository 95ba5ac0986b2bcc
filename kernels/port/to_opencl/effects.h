// What evaluating a piece of the original may read, write and wait for.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "kernels/port/to_opencl/diagnostics.h"
#include "kernels/port/to_opencl/syntax.h"
#include "kernels/reader/reach.h"

namespace encke::kernels::to_opencl {

class Effects {
 public:
  struct Footprint {
    std::set<const clang::VarDecl*> reads;
    std::set<const clang::VarDecl*> writes;
    bool reads_memory = false;
    bool writes_memory = false;
    bool waits = false;
    // It has a source of values that differ between the threads of a block.
    bool varies = false;

    bool Changes() const { return writes_memory || !writes.empty(); }
    // The order of the two may matter.
    bool ConflictsWith(const Footprint& other) const;
  };

  // Refuses recursion.
  Effects(Site& site, const clang::FunctionDecl& kernel);

  const Footprint& Of(const clang::Stmt& statement);
  const Footprint& Of(const clang::FunctionDecl& function);
  // A variable or a temporary that may be changed other than by its name.
  bool Escapes(const void* object) const { return escaped_.contains(object); }
  // The variable of the current function that holds the place, unless that escapes.
  const clang::VarDecl* Holder(const clang::Expr& place) const;

 private:
  void FindEscapes(const Reach& reach);
  void AddOwn(const clang::Stmt& statement, Footprint& footprint);

  Site& site_;
  std::set<const void*> escaped_;
  std::map<const void*, Footprint> footprints_;
  std::vector<const clang::FunctionDecl*> entered_;
};

}  // namespace encke::kernels::to_opencl
