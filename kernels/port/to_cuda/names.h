// Gives each declaration a name that does not clash. C++ has more keywords than C and puts struct
// tags in the same scope as variables, and a port moves types and constants to file scope.
#pragma once

#include <map>
#include <set>
#include <string>

#include "clang/AST/Decl.h"

namespace encke::kernels::to_cuda {

class Names {
 public:
  explicit Names(const clang::IdentifierTable& identifiers) : identifiers_(identifiers) {}

  // Call this first. The kernel has C linkage, so its name must not be that of a CUDA function.
  const std::string& Entry(const clang::NamedDecl& kernel);
  // Names a function, a type or a constant that the port puts at file scope.
  const std::string& Global(const clang::NamedDecl& declaration);
  // Names a local variable, a member or a label.
  const std::string& Local(const clang::NamedDecl& declaration);
  // Forces a unique name on a declaration. It must be called before the declaration's first use.
  void Rename(const clang::NamedDecl& declaration);
  // Returns a name, based on `wanted`, that nothing else in the port has or will have.
  std::string Unique(const std::string& wanted);

 private:
  const clang::IdentifierTable& identifiers_;
  std::map<const void*, std::string> assigned_;
  std::set<std::string> globals_;
  std::set<std::string> locals_;
};

}  // namespace encke::kernels::to_cuda
