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
  // The name to show in messages.
  std::string name;
  // The name to give to the device's compiler.
  std::string expression;
};

bool IsKernel(const clang::FunctionDecl& function);

// Returns the entry probe: a declaration to append to a CUDA program so that Clang instantiates a
// kernel that is named with template arguments, mangled or not. Empty for other names.
std::string EntryProbe(const std::string& entry);

// The probe's variable, if the parser reached it at the top level.
const clang::Decl* FindProbe(clang::ASTContext& context);

// An error lists the kernels or, for a template, its instances that the host code has `launched`.
absl::StatusOr<Entry> FindEntry(clang::ASTContext& context, const std::string& entry,
                                const NameSet& launched = {});

// The user's declarations at the top level, in namespaces and in linkage blocks.
std::vector<const clang::Decl*> UserDeclarations(clang::ASTContext& context);

}  // namespace encke::kernels
