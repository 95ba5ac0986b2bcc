#include "kernels/port/to_opencl/to_opencl.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "kernels/port/to_opencl/lane_exchanges.h"
#include "kernels/port/to_opencl/translation_unit.h"
#include "kernels/reader/ast.h"
#include "kernels/reader/parse.h"

namespace encke::kernels::to_opencl {
namespace {

// Each pass infers the address spaces of at least one more level of calls.
constexpr int kMaxPasses = 64;

// Clang has applied these, or they leave the results alone, or they allow less accuracy.
constexpr const char* kOptionsWithoutEffect =
    "D U I std define-macro undefine-macro include-path w disable-warnings G device-debug lineinfo "
    "generate-line-info dopt maxrregcount restrict extra-device-vectorization default-device "
    "device-as-default-execution-space prec-div prec-sqrt Xptxas ptxas-options diag-suppress "
    "diag-warn diag-error";

struct Arithmetic {
  bool contracts = true;
  bool flushes = false;
};

Arithmetic ReadOptions(const v1::Program& program) {
  const std::set<absl::string_view> harmless = absl::StrSplit(kOptionsWithoutEffect, ' ');
  const std::vector<std::string> words = absl::StrSplit(absl::StrJoin(program.build_options(), " "),
                                                        absl::ByAnyChar(" \t="), absl::SkipEmpty());
  Arithmetic arithmetic;
  for (size_t i = 0; i < words.size(); ++i) {
    const size_t dashes = words[i].find_first_not_of('-');
    if (dashes == 0 || dashes == std::string::npos) continue;
    const std::string name = words[i].substr(dashes);
    const bool on = i + 1 == words.size() || words[i + 1] != "false";
    const bool attached = dashes == 1 && absl::StrContains("DUI", name[0]);
    if (name == "fmad") {
      arithmetic.contracts = on;
    } else if (name == "ftz" || name == "use_fast_math") {
      arithmetic.flushes = on;
    } else if (!attached && !harmless.contains(name) && !absl::ascii_isdigit(name[0])) {
      throw Refusal{"the build option " + words[i]};
    }
  }
  return arithmetic;
}

v1::Port PrintToFixedPoint(const Analysis& analysis, Diagnostics& diag) {
  for (int pass = 0; pass < kMaxPasses; ++pass) {
    v1::Port port = TranslationUnit(analysis).Print();
    if (analysis.inference.EndPass()) return port;
  }
  diag.Refuse("pointers that pass through too many functions");
}

// Empty if that form cannot be made, as with a barrier in a switch.
std::string BarrierFreeText(const Analysis& analysis, const v1::Port& port, Diagnostics& diag) {
  try {
    const v1::Port other = PrintToFixedPoint(analysis, diag);
    const auto kind = &v1::Extra::kind;
    const bool takes_same_calls =
        other.program().entry() == port.program().entry() &&
        std::ranges::equal(other.program().extras(), port.program().extras(), {}, kind, kind);
    return takes_same_calls ? other.program().files(0).text() : "";
  } catch (const Refusal&) {
    return "";
  }
}

// Only printing shows which memory an access is to, and so whether it relies on lockstep. Such
// accesses get barriers, so the analysis then starts again.
v1::Port Translate(const Original& original) {
  Diagnostics diag(original.context, original.kernel.getLocation());
  const std::vector<BoundExtra> bound = FindBoundExtras(original);
  Effects as_written(diag, original.kernel, {});
  const std::set<const Expr*> exchanges = FindLaneExchanges(as_written, original.kernel);
  std::set<const void*> lockstep;
  while (true) {
    Inference inference;
    Effects effects(diag, original.kernel, lockstep);
    const Convergence convergence = ProveConvergence(diag, effects, original.kernel);
    v1::Port port = PrintToFixedPoint(
        {original, bound, exchanges, inference, effects, convergence, false}, diag);
    if (!std::ranges::includes(lockstep, inference.lockstep())) {
      lockstep.insert(inference.lockstep().begin(), inference.lockstep().end());
      continue;
    }
    if (!effects.Of(original.kernel).has_barrier) return port;
    Inference afresh;
    port.mutable_program()->set_barrier_free(BarrierFreeText(
        {original, bound, exchanges, afresh, effects, convergence, true}, port, diag));
    return port;
  }
}

std::string FirstErrorIn(v1::Program program, const std::string& text) {
  program.mutable_files(0)->set_text(text);
  const ParseDiagnostics notes = Parse(program, [](clang::ASTContext&, const ParseDiagnostics&) {});
  if (notes.errors.empty()) return "";
  const std::string line = notes.log.substr(0, notes.log.find('\n'));
  return line.substr(line.find("error: ") + 7);
}

}  // namespace

v1::Port PortToOpenCl(const Original& original) {
  const Arithmetic arithmetic = ReadOptions(original.program);
  v1::Port port = Translate(original);
  v1::Program& program = *port.mutable_program();
  const std::string where = FileAndLine(original.context, original.kernel.getLocation());
  const std::string opening =
      absl::StrCat("// Ported from the CUDA kernel at ", where, ".\n",
                   arithmetic.contracts ? "" : "#pragma OPENCL FP_CONTRACT OFF\n");
  program.mutable_files(0)->mutable_text()->insert(0, opening);
  if (arithmetic.flushes) program.add_build_options("-cl-denorms-are-zero");
  if (const std::string error = FirstErrorIn(program, program.files(0).text()); !error.empty()) {
    throw Refusal{
        absl::StrCat("what OpenCL C does not allow (", error, ") in the kernel at ", where)};
  }
  if (program.barrier_free().empty()) return port;
  program.mutable_barrier_free()->insert(0, opening);
  if (!FirstErrorIn(program, program.barrier_free()).empty()) program.clear_barrier_free();
  return port;
}

}  // namespace encke::kernels::to_opencl
