#include "kernels/reader/hazards/hazards.h"

#include <optional>

#include "absl/strings/str_replace.h"
#include "clang/AST/ASTContext.h"
#include "clang/AST/Expr.h"
#include "kernels/reader/ast.h"
#include "kernels/reader/device_macros.h"
#include "kernels/reader/entry.h"
#include "kernels/reader/group_use.h"
#include "kernels/reader/hazards/barriers.h"
#include "kernels/reader/hazards/loop_entries.h"
#include "kernels/reader/hazards/percent_signs.h"
#include "kernels/reader/parse.h"
#include "kernels/reader/reach.h"
#include "proto/defects.h"

namespace encke::kernels::hazards {
namespace {

using Hazards = std::vector<v1::Need>;

bool AffectsHazards(const std::string& word) {
  return MatchesPattern(word, kGroupBuiltIns) ||
         MatchesPattern(word,
                        "if else for while do switch goto break return static local continue "
                        "__restrict __restrict__ restrict printf");
}

// Whether a device's compiler may see code that Clang skipped and that could add a hazard. Code
// that only chooses a type or a constant cannot.
bool HidesCode(const v1::Program& program, const ParseDiagnostics& notes,
               const ReachableCode& everything) {
  ScanResult names;
  for (const v1::ProgramFile& file : program.files()) CollectNames(file.text(), names);
  if (!TestsDevice(names)) return false;
  ScanResult skipped = ScanText(notes.skipped);
  if (!skipped.headers.empty()) return true;
  NameSet words = std::move(skipped.code);
  words.merge(skipped.in_macro_bodies);
  const auto is_code = [&](const std::string& word) {
    return AffectsHazards(word) || names.defined.contains(word) ||
           llvm::any_of(everything.functions, [&](const clang::FunctionDecl* function) {
             return !IsBuiltIn(*function) && function->getNameAsString() == word;
           });
  };
  // Skipped code that redefines a macro may remove a significant construct as well as add one.
  const bool redefines_code =
      !skipped.defined.empty() && llvm::any_of(names.in_macro_bodies, AffectsHazards);
  return redefines_code || llvm::any_of(words, is_code);
}

std::string NameAndPlace(const clang::NamedDecl& declaration) {
  return absl::StrCat(declaration.getNameAsString(), " at ",
                      FileAndLine(declaration.getASTContext(), declaration.getLocation()));
}

bool MayHoldLocalAddress(const clang::ParmVarDecl* parameter) {
  const clang::QualType type = parameter->getType();
  if (!type->isPointerType()) return type->isRecordType() || type->isReferenceType();
  const clang::LangAS space = type->getPointeeType().getAddressSpace();
  return space != clang::LangAS::opencl_global && space != clang::LangAS::opencl_constant;
}

// If a static function is always given the address of one __local variable, LLVM folds the address
// into it. PoCL then gives each group its own copy in the kernel, but not in that function.
void AddStaticHelper(const ReachableCode& reach, const ReachableCode& everything,
                     Hazards& hazards) {
  const auto helper = llvm::find_if(reach.functions, [](const clang::FunctionDecl* function) {
    return !IsBuiltIn(*function) && !function->isExternallyVisible() &&
           llvm::any_of(function->parameters(), MayHoldLocalAddress);
  });
  if (helper == reach.functions.end()) return;
  const std::string cause = "the static function " + NameAndPlace(**helper);
  hazards.push_back(schema::MakeHazard(schema::kStaticHelper, cause));
  // Such a program cannot be built without `static`, so it needs the workaround for barrier flow.
  const auto needs_static = [](const clang::VarDecl* variable) {
    const auto* parameter = llvm::dyn_cast<clang::ParmVarDecl>(variable);
    if (parameter == nullptr)
      return variable->getStorageClass() == clang::SC_Static && variable->isLocalVarDecl();
    const clang::ArrayType* array = parameter->getOriginalType()->getAsArrayTypeUnsafe();
    return array != nullptr && array->getSizeModifier() == clang::ArraySizeModifier::Static;
  };
  if (llvm::any_of(everything.variables, needs_static) ||
      (*helper)->getASTContext().getLangOpts().CPlusPlus) {
    hazards.push_back(schema::MakeHazard(schema::kBarrierFlow, cause));
  }
}

// LLVM assumes that a barrier cannot change what a restrict pointer points to.
void AddRestrict(const ReachableCode& reach, Hazards& hazards) {
  const auto pointer = llvm::find_if(reach.variables, [](const clang::VarDecl* variable) {
    const clang::QualType type = variable->getType();
    return type.isRestrictQualified() && !type->getPointeeType().isConstQualified();
  });
  if (pointer == reach.variables.end()) return;
  hazards.push_back(schema::MakeHazard(schema::kRestrictBarrier,
                                       "the restrict pointer " + NameAndPlace(**pointer)));
}

// Unset if there may be code that Clang has not seen.
std::optional<Hazards> Examine(clang::ASTContext& context, const ParseDiagnostics& notes,
                               v1::Program& program) {
  const absl::StatusOr<Entry> entry = FindEntry(context, program.entry());
  if (!notes.errors.empty() || !entry.ok()) return std::nullopt;
  const clang::FunctionDecl* kernel = entry->function->getDefinition();
  if (kernel == nullptr) return std::nullopt;
  const ReachableCode reach = FindReachableCode({kernel});
  const ReachableCode everything = FindReachableCode(UserDeclarations(context));
  const auto is_block = [](const Node& node) {
    return llvm::isa<clang::BlockExpr>(node.statement);
  };
  if (reach.open_ended || llvm::any_of(reach.nodes, is_block) ||
      HidesCode(program, notes, everything)) {
    return std::nullopt;
  }

  Hazards hazards;
  const bool declares_local = llvm::any_of(reach.variables, [&](const clang::VarDecl* variable) {
    return context.getBaseElementType(variable->getType()).getAddressSpace() ==
           clang::LangAS::opencl_local;
  });
  const BarrierFindings barriers = ExamineBarriers(*kernel, program.ported());
  const auto add_if_found = [&](const char* defect, const std::string& cause) {
    if (!cause.empty()) hazards.push_back(schema::MakeHazard(defect, cause));
  };
  const bool unoptimised =
      barriers.any && llvm::is_contained(program.build_options(), "-cl-opt-disable");
  add_if_found(schema::kBarrierFlow, unoptimised ? "barriers without optimisation" : barriers.flow);
  add_if_found(schema::kConditionalBarrier, barriers.conditional);
  if (declares_local) add_if_found(schema::kSharedScalar, barriers.shared_store);
  if (declares_local) AddStaticHelper(reach, everything, hazards);
  if (barriers.any) AddRestrict(reach, hazards);
  add_if_found(schema::kPrintfPercent, RewritePercentSigns(context, reach, program));
  return hazards;
}

}  // namespace

void AddHazards(v1::Program& program, bool may_use_groups, bool always_optimize) {
  if (program.api() != v1::API_OPENCL || program.files().empty()) return;
  if (!may_use_groups && !schema::Mentions(program, "printf")) return;
  std::optional<Hazards> hazards;
  // Clang works on a copy of the text, so the program may change meanwhile.
  Parse(program, [&](clang::ASTContext& context, const ParseDiagnostics& notes) {
    hazards = Examine(context, notes, program);
  });
  if (!hazards) {
    hazards = schema::AssumedHazards(program, may_use_groups,
                                     "a kernel of which Clang cannot read every part");
  }
  const auto may_go_unoptimised = [](const v1::Need& hazard) {
    return hazard.capability() == schema::kBarrierFlow ||
           hazard.capability() == schema::kConditionalBarrier ||
           hazard.capability() == schema::kSharedScalar;
  };
  if (always_optimize) std::erase_if(*hazards, may_go_unoptimised);
  if (llvm::any_of(*hazards, may_go_unoptimised)) MarkLoopEntries(program);
  for (v1::Need& hazard : *hazards) {
    // A port has no #line to hide the folder in which Clang sees it.
    if (program.ported()) absl::StrReplaceAll({{"/program/", ""}}, hazard.mutable_cause());
    // Only the main text has its percent signs rewritten.
    hazard.set_avoidable(may_go_unoptimised(hazard) && !program.barrier_free().empty() &&
                         !absl::StrContains(program.barrier_free(), "%%"));
    *program.add_hazards() = std::move(hazard);
  }
}

}  // namespace encke::kernels::hazards
