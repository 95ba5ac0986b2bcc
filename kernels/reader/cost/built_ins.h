// The costs and values of the built-in types, functions and variables of OpenCL and CUDA.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "clang/AST/Expr.h"
#include "kernels/reader/cost/tally.h"
#include "kernels/reader/cost/values.h"

namespace encke::kernels::cost {

uint32_t LanesOf(clang::QualType type);
// 0 if the type has no size.
double BytesOf(const clang::ASTContext& context, clang::QualType type);
// The memory that holds an object of this type. Only OpenCL's types carry an address space.
MemorySpace SpaceOf(clang::QualType type, MemorySpace otherwise);

// The value of threadIdx.x, blockDim.y and the like. Unset for any other member.
std::optional<Quantity> LaunchMember(const clang::MemberExpr& member);

// Counts a call of a built-in function, but not its arguments.
Quantity CallBuiltIn(const clang::CallExpr& call, const std::vector<Value>& arguments,
                     Tally& tally);

}  // namespace encke::kernels::cost
