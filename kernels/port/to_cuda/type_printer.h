// Spells OpenCL's types in CUDA C++, and defines the structs among them with the same layout.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "clang/AST/ASTContext.h"
#include "kernels/port/common/diagnostics.h"
#include "kernels/port/to_cuda/names.h"
#include "kernels/port/to_cuda/numeric_type.h"

namespace encke::kernels::to_cuda {

class TypePrinter {
 public:
  TypePrinter(Diagnostics& diag, Names& names) : diag_(diag), names_(names) {}

  // Address spaces are left out, since CUDA's pointers reach all memory.
  std::string Declare(clang::QualType type, const std::string& declarator);
  std::string DeclareAligned(const clang::VarDecl& variable, clang::QualType type,
                             const std::string& name);
  // Returns the type's name, without its top-level qualifiers.
  std::string Spell(clang::QualType type) { return Declare(type.getUnqualifiedType(), ""); }
  clang::QualType WithoutConst(clang::QualType type) const;
  // These take a number, a vector, or a pointer to either. Numeric refuses any other type.
  std::optional<NumericType> FindNumeric(clang::QualType type) const;
  NumericType Numeric(clang::QualType type);

  // Returns the definitions of the structs and unions that have been spelled. Call this last.
  std::string Records();
  bool uses_int128() const { return uses_int128_; }

 private:
  std::string BaseType(clang::QualType type);
  void DefineRecord(const clang::RecordDecl& record, std::string& out);

  Diagnostics& diag_;
  Names& names_;
  clang::ASTContext& context_ = diag_.context();
  std::vector<const clang::RecordDecl*> records_;
  std::set<const clang::RecordDecl*> defined_records_;
  bool uses_int128_ = false;
};

}  // namespace encke::kernels::to_cuda
