// The code that a kernel can run.
#pragma once

#include <cstddef>
#include <vector>

#include "clang/AST/Decl.h"

namespace encke::kernels {

// A statement or an expression, where it stands.
struct Node {
  static constexpr size_t kRoot = -1;

  const clang::Stmt* statement;
  // An index into Reach::nodes, or kRoot.
  size_t parent;
  // The variable of which this is the initialiser, if any.
  const clang::VarDecl* initialises;
  // The function or variable that holds it.
  const clang::Decl* owner;
};

struct Reach {
  // Of the roots, and of everything that they call or refer to. Parents come before children.
  std::vector<Node> nodes;
  // Each once, parameters included.
  std::vector<const clang::VarDecl*> variables;
  // Definitions, or else the first declaration.
  std::vector<const clang::FunctionDecl*> functions;
  // There may be more than is listed, behind a virtual call or a function that is not defined.
  bool open_ended = false;
};

Reach Explore(const std::vector<const clang::Decl*>& roots);

// The language or the prelude declares it, so its name and type say what it does.
bool IsBuiltIn(const clang::Decl& declaration);

}  // namespace encke::kernels
