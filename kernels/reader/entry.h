// Finds the kernel that a user names.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "clang/AST/ASTContext.h"
#include "kernels/reader/scan.h"

namespace encke::kernels {

struct Entry {
  const clang::FunctionDecl* function;
  // For people.
  std::string name;
  // For the device's compiler.
  std::string expression;
};

// Text to put after a CUDA program so that Clang resolves a name with template arguments,
// mangled or not. Empty for other names.
std::string EntryProbe(const std::string& entry);

// The probe's variable, if the parser reached it at the top level.
const clang::Decl* FindProbe(clang::ASTContext& context);

// The error says which kernels there are, and for a template which of its instances are among
// those that the host code has `launched`.
absl::StatusOr<Entry> FindEntry(clang::ASTContext& context, const std::string& entry,
                                const Words& launched = {});

// The user's declarations at the top level, in namespaces and in linkage blocks.
std::vector<const clang::Decl*> UserDeclarations(clang::ASTContext& context);

}  // namespace encke::kernels
