// Intel's printf spends an argument on %%, and so gives later conversions the wrong ones.
#pragma once

#include <string>

#include "clang/AST/ASTContext.h"
#include "encke/v1/kernel.pb.h"
#include "kernels/reader/reach.h"

namespace encke::kernels::hazards {

// In `program`, from which `reach` was parsed, turns each %% that comes before a conversion into %c
// with the argument '%'. Lines keep their numbers. Returns the first call that may have such a %%
// and cannot be rewritten, with its place, or else nothing.
std::string RewritePercentSigns(const clang::ASTContext& context, const Reach& reach,
                                v1::Program& program);

}  // namespace encke::kernels::hazards
