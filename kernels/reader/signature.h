// Describes one kernel of a parsed program.
#pragma once

#include <optional>

#include "encke/v1/kernel.pb.h"
#include "kernels/reader/entry.h"
#include "kernels/reader/parse.h"
#include "kernels/reader/scan.h"

namespace encke::kernels {

// The identifiers in code that Clang skipped but a device's compiler may see. `names` are those of
// the whole source.
NameSet SkippedNames(const ParseDiagnostics& notes, const ScanResult& names);

// Unset if errors make the kernel's parameters uncertain.
std::optional<v1::Signature> SignatureOf(const Entry& entry, const ParseDiagnostics& notes,
                                         const ScanResult& names);

// Whether every error is in the entry probe, so that the kernel's name is wrong and not the source.
bool OnlyProbeFailed(clang::ASTContext& context, const ParseDiagnostics& notes);

// Whether the variable is in global memory, where a kernel could change it.
bool IsMutableGlobal(const clang::VarDecl& variable);
// Whether it is a __constant__ variable that the host can set.
bool IsSymbol(const clang::VarDecl& variable);

}  // namespace encke::kernels
