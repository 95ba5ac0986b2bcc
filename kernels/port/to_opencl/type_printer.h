// Spells CUDA's types in OpenCL C, with the same layout in memory.
#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "clang/AST/DeclCXX.h"
#include "kernels/port/common/diagnostics.h"
#include "kernels/port/to_opencl/inference.h"
#include "kernels/port/to_opencl/names.h"

namespace encke::kernels::to_opencl {

// A base or a field of a class.
struct Subobject {
  // Null for a base.
  const clang::FieldDecl* field;
  clang::QualType type;
  // Empty for an empty base class, which the port leaves out.
  std::string name;
  size_t first_slot;
  size_t slot_count;
};

bool IsDouble(clang::QualType type);
bool IsEmptyClass(clang::QualType type);

class TypePrinter {
 public:
  TypePrinter(Diagnostics& diag, Inference& inference, Names& names)
      : diag_(diag), inference_(inference), names_(names) {}

  size_t SlotCount(clang::QualType type);
  // Returns the bases, and then the fields.
  const std::vector<Subobject>& SubobjectsOf(const clang::CXXRecordDecl& record);

  // Declares `name`, or spells the type if `name` is empty. A reference becomes a pointer.
  std::string Declare(clang::QualType type, const std::string& name, std::span<const Slot> contents,
                      Slot space = kPrivate);
  // Like Declare but without the outermost const, for a variable that is initialised by assignment.
  std::string DeclareMutable(clang::QualType type, const std::string& name,
                             std::span<const Slot> contents, Slot space = kPrivate);
  // Spells a number or an enum. A bool is a uchar, since OpenCL leaves a bool's size unspecified.
  std::string Scalar(clang::QualType type);
  // Names the type of an unsigned subscript. See schema::kNarrowIndexes.
  const char* Index();
  // Names a struct of bytes with the size and the alignment of a type that holds pointers.
  std::string Bytes(clang::QualType type);
  // Returns the attribute to put after a variable's declarator, if it needs extra alignment.
  std::string Alignment(const clang::VarDecl& variable) const;

  // With barriers, restrict would let a compiler keep stale copies of what other threads write.
  void DropRestrict() { restricts_ = false; }
  const std::string& definitions() const { return definitions_; }

 private:
  std::string Spell(clang::QualType type, std::string declarator, std::span<const Slot> contents,
                    Slot space, bool pointed_to);
  std::string Aliasing(const std::string& scalar);
  std::string Record(const clang::CXXRecordDecl& record, std::span<const Slot> contents);
  std::string Members(const clang::CXXRecordDecl& record, std::span<const Slot> contents,
                      std::vector<std::string>& attributes);
  void CheckClass(const clang::CXXRecordDecl& record);

  Diagnostics& diag_;
  Inference& inference_;
  Names& names_;
  bool restricts_ = true;
  bool defines_index_ = false;
  std::map<const clang::CXXRecordDecl*, std::vector<Subobject>> subobjects_;
  std::set<const clang::CXXRecordDecl*> entered_;
  std::map<std::pair<const clang::CXXRecordDecl*, Slots>, std::string> records_;
  std::map<std::string, std::string> aliasing_;
  std::string definitions_;
};

}  // namespace encke::kernels::to_opencl
