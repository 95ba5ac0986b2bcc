// Works around Intel's printf, which consumes an argument for %% and so shifts all later ones.
#pragma once

#include <string>

#include "clang/AST/ASTContext.h"
#include "encke/v1/kernel.pb.h"
#include "kernels/reader/reach.h"

namespace encke::kernels::hazards {

// Rewrites `program`, from which `reach` was parsed, so that each %% before a conversion becomes %c
// with the argument '%'. Lines keep their numbers. Returns a description of the first call that may
// have such a %% and cannot be rewritten, or an empty string.
std::string RewritePercentSigns(const clang::ASTContext& context, const ReachableCode& reach,
                                v1::Program& program);

}  // namespace encke::kernels::hazards
