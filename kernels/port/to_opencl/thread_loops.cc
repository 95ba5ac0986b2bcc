#include "kernels/port/to_opencl/thread_loops.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "kernels/port/to_opencl/syntax.h"
#include "proto/defects.h"

namespace encke::kernels::to_opencl {
namespace {

constexpr char kThreadIndex[] = "[encke_t]";
constexpr char kForEachThreadByAxes[] = "ENCKE_THREADS_BY_AXES";
constexpr char kEndOfLoop[] = "}  // threads";

}  // namespace

// A kernel has hundreds of these loops, and unrolling them would take longer than most runs.
std::string ThreadLoopMacros() {
  return R"c(#define ENCKE_SIDE(axis) ((int)get_global_offset(axis) + 1)
#define ENCKE_ROLLED _Pragma("clang loop unroll(disable) interleave(disable)")
#define ENCKE_THREADS ENCKE_ROLLED \
  for (int encke_t = 0; encke_t < ENCKE_SIDE(0) * ENCKE_SIDE(1) * ENCKE_SIDE(2); ++encke_t)
#define ENCKE_THREADS_BY_AXES ENCKE_ROLLED \
  for (int encke_row = 0; encke_row < ENCKE_SIDE(1) * ENCKE_SIDE(2); ++encke_row) ENCKE_ROLLED \
    for (int encke_x = 0, encke_y = encke_row % ENCKE_SIDE(1), encke_z = encke_row / ENCKE_SIDE(1), \
         encke_t = encke_row * ENCKE_SIDE(0); encke_x < ENCKE_SIDE(0); ++encke_x, ++encke_t)
)c";
}

void AddThreadLoop(std::vector<std::string>& lines, const std::vector<std::string>& body,
                   int indent) {
  const std::string margin(2 * indent, ' ');
  if (!lines.empty() && lines.back().ends_with(kEndOfLoop)) {
    lines.pop_back();
  } else {
    lines.push_back(absl::StrCat(margin, kForEachThread, " {"));
  }
  const auto names_axis = [](const std::string& line) {
    return llvm::any_of(kThreadAxes,
                        [&](const char* axis) { return absl::StrContains(line, axis); });
  };
  if (llvm::any_of(body, names_axis)) {
    *std::find_if(lines.rbegin(), lines.rend(), [](const std::string& line) {
      return absl::StartsWith(absl::StripLeadingAsciiWhitespace(line), kForEachThread);
    }) = absl::StrCat(margin, kForEachThreadByAxes, " {");
  }
  for (const std::string& line : body) lines.push_back("  " + line);
  lines.push_back(margin + kEndOfLoop);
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
    const bool passes_on = target != nullptr && is_it(target) &&
                           llvm::cast<Expr>(child)->isGLValue() && !reads &&
                           isa<Expr, clang::DeclStmt>(statement);
    return !passes_on && OnlyNames(*child, variable);
  });
}

}  // namespace encke::kernels::to_opencl
