// The input from which a port is made.
#pragma once

#include "encke/v1/kernel.pb.h"

namespace clang {
class ASTContext;
class FunctionDecl;
}  // namespace clang

namespace encke::kernels {

// A program that Clang parsed without an error.
struct Original {
  clang::ASTContext& context;
  // The kernel's definition, and not a mere declaration.
  const clang::FunctionDecl& kernel;
  const v1::Program& program;
  const v1::Signature& signature;
  // The kernel is part of a program that `encke cc` builds, so its pointers have offsets and its
  // variables last from one launch to the next.
  bool in_program = false;
};

}  // namespace encke::kernels
