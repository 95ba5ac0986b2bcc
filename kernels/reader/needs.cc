#include "kernels/reader/needs.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "clang/AST/ASTContext.h"
#include "clang/AST/Expr.h"
#include "clang/Basic/SourceManager.h"
#include "clang/Lex/Lexer.h"
#include "kernels/reader/ast.h"

namespace encke::kernels {
namespace {

struct Location {
  const clang::ASTContext& context;
  clang::SourceLocation location;
};

void AddCause(const char* capability, absl::string_view what, const Location& where,
              Causes& causes) {
  if (causes.contains(capability)) return;
  causes[capability] = absl::StrCat(what, " at ", FileAndLine(where.context, where.location));
}

void AddCausesOfType(clang::QualType given, bool pointed_to, const Location& where,
                     Causes& causes) {
  if (given.isNull()) return;
  const clang::Type* type = given->getBaseElementTypeUnsafe();
  if (type->isPointerType() || type->isReferenceType()) {
    AddCausesOfType(type->getPointeeType(), true, where, causes);
  } else if (const auto* vector = type->getAs<clang::VectorType>()) {
    AddCausesOfType(vector->getElementType(), false, where, causes);
  } else if (const auto* atomic = type->getAs<clang::AtomicType>()) {
    AddCausesOfType(atomic->getValueType(), false, where, causes);
  } else if (type->isSpecificBuiltinType(clang::BuiltinType::Double)) {
    AddCause("fp64", "a double", where, causes);
  } else if (type->isHalfType() && !pointed_to) {
    // Every device can store halves, through vload_half and vstore_half.
    AddCause("fp16", "a half", where, causes);
  } else if (type->isImageType() || type->isSamplerT()) {
    AddCause("images", type->isImageType() ? "an image" : "a sampler", where, causes);
    if (type->isOCLImage3dWOType() || type->isOCLImage3dRWType()) {
      AddCause("cl_khr_3d_image_writes", "a written 3D image", where, causes);
    }
  } else if (const clang::RecordDecl* record = type->getAsRecordDecl()) {
    if (record->isInvalidDecl()) return;
    for (const clang::FieldDecl* field : record->fields()) {
      const clang::Type* base = field->getType()->getBaseElementTypeUnsafe();
      // A struct may point to itself.
      if (!base->getPointeeType().isNull()) continue;
      AddCausesOfType(field->getType(), false,
                      IsBuiltIn(*record) ? where : Location{where.context, field->getLocation()},
                      causes);
    }
  }
}

bool HoldsDoubles(const clang::Expr* value) {
  const clang::QualType type = value->getType();
  if (type.isNull()) return false;
  const auto* vector = type->getAs<clang::VectorType>();
  return (vector != nullptr ? vector->getElementType() : type)
      ->isSpecificBuiltinType(clang::BuiltinType::Double);
}

void AddCausesOfAtomic(const clang::FunctionDecl& function, const Location& where, Causes& causes) {
  const std::string name = function.getNameAsString();
  llvm::StringRef stem = name;
  if (!stem.starts_with("atom_") && !stem.starts_with("atomic_")) return;
  if (function.param_empty() || !function.getParamDecl(0)->getType()->isPointerType()) return;
  const clang::QualType target =
      function.getParamDecl(0)->getType()->getPointeeType().getAtomicUnqualifiedType();
  if (!target->isArithmeticType() || where.context.getTypeSize(target) != 64) return;
  stem.consume_back("_explicit");
  const bool extended = llvm::is_contained<llvm::StringRef>({"min", "max", "and", "or", "xor"},
                                                            stem.rsplit('_').second);
  AddCause(extended ? "cl_khr_int64_extended_atomics" : "int64_atomics", "a 64-bit " + name, where,
           causes);
}

void AddCausesOfValue(const clang::Expr& value, const Location& where, Causes& causes) {
  if (value.getType().isNull()) return;
  if (llvm::isa<clang::ExplicitCastExpr, clang::CompoundLiteralExpr, clang::AsTypeExpr>(value) ||
      (value.isPRValue() && value.getType()->isHalfType())) {
    AddCausesOfType(value.getType(), false, where, causes);
  }
  const auto* call = llvm::dyn_cast<clang::CallExpr>(&value);
  const clang::FunctionDecl* callee = call != nullptr ? call->getDirectCallee() : nullptr;
  if (callee == nullptr || !IsBuiltIn(*callee) || where.context.getLangOpts().CUDA) return;
  AddCausesOfAtomic(*callee, where, causes);
  // If an argument is a double, as in sqrt(0.5), the cause is that argument and not the call.
  if (callee->getNameAsString().starts_with("convert_") ||
      std::none_of(call->arg_begin(), call->arg_end(), HoldsDoubles)) {
    AddCausesOfType(call->getType(), false, where, causes);
  }
}

Causes CausesOfTypesAndCalls(const ReachableCode& reach) {
  Causes causes;
  for (const clang::VarDecl* variable : reach.variables) {
    AddCausesOfType(variable->getType(), false,
                    {variable->getASTContext(), variable->getLocation()}, causes);
  }
  for (const clang::FunctionDecl* function : reach.functions) {
    if (IsBuiltIn(*function)) continue;
    AddCausesOfType(function->getReturnType(), false,
                    {function->getASTContext(), function->getLocation()}, causes);
  }
  for (const Node& node : reach.nodes) {
    if (const auto* value = llvm::dyn_cast<clang::Expr>(node.statement)) {
      AddCausesOfValue(*value, {node.owner->getASTContext(), value->getBeginLoc()}, causes);
    }
  }
  return causes;
}

std::string CauseOfLiteral(const Location& where) {
  const clang::SourceManager& sources = where.context.getSourceManager();
  const clang::LangOptions& language = where.context.getLangOpts();
  clang::SourceLocation written = where.location;
  while (sources.isMacroArgExpansion(written)) written = sources.getImmediateSpellingLoc(written);
  const std::string macro =
      written.isMacroID() ? clang::Lexer::getImmediateMacroName(written, sources, language).str()
                          : "";
  const clang::SourceLocation spelled = sources.getSpellingLoc(written);
  llvm::SmallString<32> buffer;
  const std::string digits = clang::Lexer::getSpelling(spelled, buffer, sources, language).str();
  std::string what = absl::StrCat("the literal ", digits, macro.empty() ? "" : " in ", macro);
  std::string single = digits + "f";
  if (sources.isInSystemHeader(spelled) && (macro.starts_with("M_") || macro.starts_with("DBL_"))) {
    what = "the constant " + macro;
    single = macro.starts_with("M_") ? macro + "_F" : "FLT_" + macro.substr(4);
  }
  return Printable(absl::StrCat(what, " at ", FileAndLine(where.context, where.location),
                                " (write ", single,
                                ", or pass --build-option=-cl-single-precision-constant)"));
}

// A device without fp64 would treat 0.5 as a float, and could give a different result. Literals are
// checked last, since the advice about them helps only if nothing else needs doubles.
void AddCauseOfLiterals(const ReachableCode& reach, Causes& causes) {
  for (const Node& node : reach.nodes) {
    const auto* literal = llvm::dyn_cast<clang::FloatingLiteral>(node.statement);
    if (literal == nullptr || !HoldsDoubles(literal)) continue;
    const clang::ASTContext& context = node.owner->getASTContext();
    if (context.getLangOpts().OpenCL && !context.getLangOpts().SinglePrecisionConstants) {
      causes.emplace("fp64", CauseOfLiteral({context, literal->getLocation()}));
    }
    return;
  }
}

}  // namespace

// No CUDA runtime has this capability.
void RequirePort(const std::string& cause, v1::Signature& signature) {
  v1::Need& need = *signature.add_causes();
  need.set_capability("opencl");
  need.set_cause("only its port can run, since " + Printable(cause));
  signature.add_needs(need.capability());
}

Causes CausesOf(const ReachableCode& reach) {
  Causes causes = CausesOfTypesAndCalls(reach);
  AddCauseOfLiterals(reach, causes);
  return causes;
}

Causes CausesOf(const ReachableCode& reach, const ReachableCode& everything,
                const std::vector<const clang::Decl*>& declarations) {
  Causes causes = CausesOfTypesAndCalls(reach);
  Causes anywhere = CausesOfTypesAndCalls(everything);
  for (const clang::Decl* declaration : declarations) {
    const auto* named = llvm::dyn_cast<clang::TypeDecl>(declaration);
    if (named == nullptr) continue;
    // A compiler refuses the word double even in a type that nothing uses, but not the word half.
    Causes of_type;
    const clang::ASTContext& context = named->getASTContext();
    AddCausesOfType(context.getTypeDeclType(named), false, {context, named->getLocation()},
                    of_type);
    anywhere.insert(of_type.extract("fp64"));
  }
  for (const char* capability : {"fp64", "fp16"}) causes.insert(anywhere.extract(capability));
  AddCauseOfLiterals(reach, causes);
  return causes;
}

}  // namespace encke::kernels
