// Finds the code that is reachable from a kernel or from other declarations.
#pragma once

#include <cstddef>
#include <vector>

#include "clang/AST/Decl.h"

namespace encke::kernels {

// A statement or an expression, with its context.
struct Node {
  static constexpr size_t kRoot = -1;

  const clang::Stmt* statement;
  // An index into ReachableCode::nodes, or kRoot.
  size_t parent;
  // The variable of which this is the initialiser, if any.
  const clang::VarDecl* initialises;
  // The function or variable that holds it.
  const clang::Decl* owner;
};

struct ReachableCode {
  // The code of the roots and of all that they call or refer to. Parents come before children.
  std::vector<Node> nodes;
  // Lists each variable once, parameters included.
  std::vector<const clang::VarDecl*> variables;
  // Each function's definition, or its first declaration if it has none.
  std::vector<const clang::FunctionDecl*> functions;
  // More code may be reachable, through a virtual call or a function that is not defined.
  bool open_ended = false;
};

ReachableCode FindReachableCode(const std::vector<const clang::Decl*>& roots);

// Whether the language or the prelude declares it, so that its name and type say what it does.
bool IsBuiltIn(const clang::Decl& declaration);
// Whether the type is cudaTextureObject_t or cudaSurfaceObject_t.
bool IsTextureHandle(clang::QualType type);

}  // namespace encke::kernels
