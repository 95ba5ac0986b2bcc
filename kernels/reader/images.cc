#include "kernels/reader/images.h"

#include <algorithm>
#include <set>

#include "clang/AST/Expr.h"
#include "llvm/ADT/SetVector.h"

namespace encke::kernels {
namespace {

struct ImageShape {
  clang::BuiltinType::Kind read_only;
  clang::BuiltinType::Kind write_only;
  clang::BuiltinType::Kind read_write;
  uint32_t dimensions;
  bool layered;
};

using Builtin = clang::BuiltinType;
constexpr ImageShape kImageShapes[] = {
    {Builtin::OCLImage1dRO, Builtin::OCLImage1dWO, Builtin::OCLImage1dRW, 1, false},
    {Builtin::OCLImage2dRO, Builtin::OCLImage2dWO, Builtin::OCLImage2dRW, 2, false},
    {Builtin::OCLImage3dRO, Builtin::OCLImage3dWO, Builtin::OCLImage3dRW, 3, false},
    {Builtin::OCLImage1dArrayRO, Builtin::OCLImage1dArrayWO, Builtin::OCLImage1dArrayRW, 1, true},
    {Builtin::OCLImage2dArrayRO, Builtin::OCLImage2dArrayWO, Builtin::OCLImage2dArrayRW, 2, true}};

// Null for a function that accesses no pixel, such as get_image_width.
const char* PixelTypeOf(llvm::StringRef function) {
  if (!function.consume_front("read_image") && !function.consume_front("write_image")) {
    return nullptr;
  }
  if (function == "i") return "int32";
  return function == "ui" ? "uint32" : "float32";
}

}  // namespace

bool DescribeImage(const clang::ParmVarDecl& declared, v1::Parameter& parameter) {
  const auto* type = declared.getType()->getAs<clang::BuiltinType>();
  if (type == nullptr) return false;
  for (const ImageShape& shape : kImageShapes) {
    const bool written = type->getKind() == shape.write_only || type->getKind() == shape.read_write;
    if (!written && type->getKind() != shape.read_only) continue;
    parameter.set_kind(v1::Parameter::IMAGE);
    parameter.set_dimensions(shape.dimensions);
    parameter.set_layered(shape.layered);
    parameter.set_written(written);
    return true;
  }
  return false;
}

// OpenCL C has no image variables, so an image only ever passes from parameter to parameter.
std::string PixelScalar(const clang::ParmVarDecl& image, const ReachableCode& reach) {
  llvm::SetVector<const clang::Decl*> aliases;
  aliases.insert(&image);
  std::set<std::string> scalars;
  for (size_t next = 0; next != aliases.size(); ++next) {
    for (const Node& node : reach.nodes) {
      const auto* call = llvm::dyn_cast<clang::CallExpr>(node.statement);
      for (unsigned i = 0; call != nullptr && i < call->getNumArgs(); ++i) {
        const auto* use = llvm::dyn_cast<clang::DeclRefExpr>(call->getArg(i)->IgnoreParenCasts());
        if (use == nullptr || use->getDecl() != aliases[next]) continue;
        const clang::FunctionDecl* callee = call->getDirectCallee();
        const clang::FunctionDecl* helper = callee != nullptr ? callee->getDefinition() : nullptr;
        if (helper != nullptr && i < helper->getNumParams()) {
          aliases.insert(helper->getParamDecl(i));
        } else if (callee == nullptr || !IsBuiltIn(*callee)) {
          return "";
        } else if (const char* scalar = PixelTypeOf(callee->getNameAsString())) {
          scalars.insert(scalar);
        }
      }
    }
  }
  return scalars.size() == 1 ? *scalars.begin() : "";
}

bool MayAccessPixels(const NameSet& words, const ReachableCode& everything) {
  const auto is_named_image = [&](const clang::VarDecl* variable) {
    return variable->getType()->isImageType() && words.contains(variable->getNameAsString());
  };
  return std::ranges::any_of(everything.variables, is_named_image) ||
         std::ranges::any_of(words,
                             [](const std::string& word) { return PixelTypeOf(word) != nullptr; });
}

}  // namespace encke::kernels
