#include "kernels/port/to_opencl/thread_loops.h"

#include "absl/strings/strip.h"
#include "kernels/port/to_opencl/syntax.h"
#include "proto/defects.h"

namespace encke::kernels::to_opencl {
namespace {

constexpr char kThreadIndex[] = "[encke_t]";

}  // namespace

std::string ThreadLoopMacro() {
  return absl::StrCat("#define ", kForEachThread, R"( \
  for (int encke_z = 0; encke_z < (int)get_local_size(2); ++encke_z) \
    for (int encke_y = 0; encke_y < (int)get_local_size(1); ++encke_y) \
      for (int encke_x = 0, encke_t = (encke_z * get_local_size(1) + encke_y) * get_local_size(0); \
           encke_x < (int)get_local_size(0); ++encke_x, ++encke_t)
)");
}

std::string ForAllThreads(const std::string& name) {
  return absl::StrCat(name, "[", schema::kMaxBlockThreads, "]");
}

std::string OfThread(const std::string& name) { return name + kThreadIndex; }

Code ArrayOf(const Code& element) {
  return {.text = absl::StrCat("(void*)", absl::StripSuffix(element.text, kThreadIndex)),
          .prec = Prec::kUnary,
          .slots = element.slots};
}

bool OnlyNames(const Stmt& statement, const clang::VarDecl& variable) {
  const auto is_it = [&](const Stmt* part) {
    const auto* ref = dyn_cast<clang::DeclRefExpr>(part);
    return ref != nullptr && ref->getDecl() == &variable;
  };
  const auto* cast = dyn_cast<clang::CastExpr>(&statement);
  const bool reads = cast != nullptr && cast->getCastKind() == clang::CK_LValueToRValue;
  return llvm::all_of(ChildrenOf(statement), [&](const Stmt* child) {
    if (is_it(child)) return reads || TargetOf(statement) == child;
    // The result of an assignment is the variable again, which a reference could keep.
    const Expr* target = TargetOf(*child);
    const bool passes_on = target != nullptr && is_it(target) && llvm::cast<Expr>(child)->isGLValue() &&
                           !reads && isa<Expr, clang::DeclStmt>(statement);
    return !passes_on && OnlyNames(*child, variable);
  });
}

}  // namespace encke::kernels::to_opencl
