// ExpressionPrinter: the kernel's own parameters, whose pointers arrive as buffers and offsets.
#include "absl/strings/substitute.h"
#include "kernels/port/to_opencl/expression_printer.h"

namespace encke::kernels::to_opencl {

// An address means nothing on another device, so none may be kept in a buffer.
void ExpressionPrinter::CheckPointsToData(QualType pointer, const clang::ParmVarDecl& parameter) {
  if (types_.SlotCount(pointer) == 1) return;
  Refuse(absl::StrCat("a pointer in device memory, reached through the parameter ",
                      parameter.getName().str(), ","));
}

std::string ExpressionPrinter::KernelParameter(const clang::ParmVarDecl& parameter,
                                               const Code& lvalue) {
  const QualType type = parameter.getType();
  const Slots slots = Loaded(lvalue).slots;
  const auto point = [&](const Code& pointer, QualType held, const std::string& buffer,
                         size_t offset) {
    CheckPointsToData(held, parameter);
    unit_.AddToPrologue(absl::Substitute("$0 = ($1)((__global uchar*)$2 + $3);", pointer.text,
                                         types_.DeclareMutable(held, "", Slots{kGlobal}), buffer,
                                         unit_.BoundName(offset)));
  };
  const std::vector<BoundExtra>& bound = unit_.analysis().bound;
  const auto is_own = [&](size_t index, v1::Extra::Kind kind) {
    return bound[index].extra.kind() == kind &&
           bound[index].extra.parameter() == parameter.getFunctionScopeIndex();
  };
  if (slots.empty()) return types_.Declare(type, lvalue.text, slots);
  if (type->isReferenceType()) Refuse("a kernel's parameter that is a reference");
  if (type->isPointerType()) {
    for (size_t i = 0; i < bound.size(); ++i) {
      if (is_own(i, v1::Extra::OFFSET)) point(lvalue, type, lvalue.text, i);
    }
    CheckPointsToData(type, parameter);
    return types_.DeclareMutable(type, lvalue.text, slots);
  }

  // OpenCL allows no pointer in a struct parameter, so the struct comes as plain bytes.
  const std::string bytes = types_.Bytes(type);
  const std::string given = scopes_.Hoisted(lvalue.text + "_bytes");
  unit_.AddToPrologue(absl::Substitute("$0 = ((union { $1 bytes; $2; }){$3}).value;",
                                       types_.DeclareMutable(type, lvalue.text, slots), bytes,
                                       types_.DeclareMutable(type, "value", slots), given));
  for (size_t i = 0; i < bound.size(); ++i) {
    if (!is_own(i, v1::Extra::POINTER)) continue;
    Code part = lvalue;
    QualType held = type;
    for (const BoundExtra::Step& step : bound[i].path) {
      if (const auto* index = std::get_if<uint64_t>(&step)) {
        part.text = absl::StrCat(part.text, "[", *index, "]");
        held = context_.getAsArrayType(held)->getElementType();
        continue;
      }
      const auto& parts = types_.SubobjectsOf(*held->getAsCXXRecordDecl());
      const Subobject& next = *std::ranges::find_if(parts, [&](const Subobject& one) {
        return step == (one.field != nullptr ? BoundExtra::Step(one.field) : one.type);
      });
      part = Access(part, next);
      held = next.type;
    }
    point(part, held, unit_.BoundName(i), i + 1);
  }
  return absl::StrCat(bytes, " ", given);
}

}  // namespace encke::kernels::to_opencl
