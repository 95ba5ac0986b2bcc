// Spells CUDA's types in OpenCL C, with the same bytes.
#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "clang/AST/Type.h"
#include "kernels/port/to_opencl/diagnostics.h"
#include "kernels/port/to_opencl/inference.h"
#include "kernels/port/to_opencl/names.h"

namespace clang {
class FieldDecl;
}

namespace encke::kernels::to_opencl {

// A base or a field of a class.
struct Part {
  // Null for a base.
  const clang::FieldDecl* field;
  clang::QualType type;
  // Empty for an empty base, which takes no room.
  std::string name;
  size_t first_slot;
  size_t slot_count;
};

bool IsDouble(clang::QualType type);
bool IsEmptyClass(clang::QualType type);

class Types {
 public:
  Types(Site& site, Inference& inference, Names& names)
      : site_(site), inference_(inference), names_(names) {}

  size_t SlotCount(clang::QualType type);
  // Bases first.
  const std::vector<Part>& PartsOf(const clang::CXXRecordDecl& record);

  // A reference becomes a pointer. With no `name`, this is the name of the type.
  std::string Declare(clang::QualType type, const std::string& name, std::span<const Slot> contents,
                      Slot home = kPrivate);
  // The same without the outermost const, for what is initialised by assignment.
  std::string DeclareMutable(clang::QualType type, const std::string& name,
                             std::span<const Slot> contents, Slot home = kPrivate);
  // Of a number or an enum. A bool is a uchar, since OpenCL leaves a bool's size open.
  std::string Scalar(clang::QualType type);
  // To follow the declarator of a variable. Empty if its type's alignment will do.
  std::string Alignment(const clang::VarDecl& variable) const;

  // Beside barriers, restrict would let a compiler keep stale copies of what other threads write.
  void DropRestrict() { restricts_ = false; }
  const std::string& definitions() const { return definitions_; }

 private:
  std::string Spell(clang::QualType type, std::string declarator, std::span<const Slot> contents,
                    Slot home, bool pointed_to);
  std::string Aliasing(const std::string& scalar);
  std::string Record(const clang::CXXRecordDecl& record, std::span<const Slot> contents);
  std::string Members(const clang::CXXRecordDecl& record, std::span<const Slot> contents,
                      std::vector<std::string>& attributes);
  void CheckClass(const clang::CXXRecordDecl& record);

  Site& site_;
  Inference& inference_;
  Names& names_;
  bool restricts_ = true;
  std::map<const clang::CXXRecordDecl*, std::vector<Part>> parts_;
  std::set<const clang::CXXRecordDecl*> entered_;
  std::map<std::pair<const clang::CXXRecordDecl*, Slots>, std::string> records_;
  std::map<std::string, std::string> aliasing_;
  std::string definitions_;
};

}  // namespace encke::kernels::to_opencl
