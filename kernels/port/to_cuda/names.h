// Gives each declaration a name that means the same in C++, where tags share a scope with
// variables, and where a port moves types and constants out of functions.
#pragma once

#include <map>
#include <set>
#include <string>

namespace clang {
class IdentifierTable;
class NamedDecl;
}  // namespace clang

namespace encke::kernels::to_cuda {

class Names {
 public:
  explicit Names(const clang::IdentifierTable& identifiers) : identifiers_(identifiers) {}

  // The kernel's, which comes first. It has C linkage, as CUDA's own functions do.
  const std::string& Entry(const clang::NamedDecl& kernel);
  // For what stands outside functions in the port.
  const std::string& Global(const clang::NamedDecl& declaration);
  // For a variable, a member or a label.
  const std::string& Local(const clang::NamedDecl& declaration);
  // Before its first use: it must differ from the name of another local.
  void Rename(const clang::NamedDecl& declaration);
  // A name that nothing else has or will have.
  std::string Fresh(const std::string& wanted);

 private:
  const clang::IdentifierTable& identifiers_;
  std::map<const void*, std::string> given_;
  std::set<std::string> globals_;
  std::set<std::string> locals_;
};

}  // namespace encke::kernels::to_cuda
