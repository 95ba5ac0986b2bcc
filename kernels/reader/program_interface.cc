#include "kernels/reader/program_interface.h"

#include <CL/cl.h>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "clang/AST/Attr.h"
#include "kernels/reader/element_type.h"
#include "kernels/reader/entry.h"
#include "kernels/reader/reach.h"

namespace encke::kernels {
namespace {

std::string OpenClSpelling(const clang::ASTContext& context, clang::QualType type) {
  const std::string whole = type.getUnqualifiedType().getAsString(context.getPrintingPolicy());
  absl::string_view name = whole;
  for (const char* prefix : {"__read_only ", "__write_only ", "__read_write ", "signed "}) {
    absl::ConsumePrefix(&name, prefix);
  }
  const bool is_unsigned = absl::ConsumePrefix(&name, "unsigned ");
  return ValidUtf8(absl::StrCat(is_unsigned ? "u" : "", name));
}

uint32_t AddressQualifierOf(clang::QualType pointee) {
  const clang::LangAS space = pointee.getAddressSpace();
  if (space == clang::LangAS::opencl_local) return CL_KERNEL_ARG_ADDRESS_LOCAL;
  return space == clang::LangAS::opencl_constant ? CL_KERNEL_ARG_ADDRESS_CONSTANT
                                                 : CL_KERNEL_ARG_ADDRESS_GLOBAL;
}

uint32_t AccessQualifierOf(const clang::ASTContext& context, clang::QualType image) {
  const std::string name = image.getCanonicalType().getAsString(context.getPrintingPolicy());
  if (name.find("__write_only") != std::string::npos) return CL_KERNEL_ARG_ACCESS_WRITE_ONLY;
  return name.find("__read_write") != std::string::npos ? CL_KERNEL_ARG_ACCESS_READ_WRITE
                                                        : CL_KERNEL_ARG_ACCESS_READ_ONLY;
}

v1::KernelInterface::Argument InterfaceOfArgument(const clang::ParmVarDecl& declared) {
  const clang::ASTContext& context = declared.getASTContext();
  const clang::QualType type = declared.getType();
  v1::KernelInterface::Argument argument;
  argument.set_name(ValidUtf8(declared.getNameAsString()));
  argument.set_access_qualifier(CL_KERNEL_ARG_ACCESS_NONE);
  if (type->isPointerType()) {
    const clang::QualType pointee = type->getPointeeType();
    argument.set_type_name(OpenClSpelling(context, pointee) + "*");
    argument.set_address_qualifier(AddressQualifierOf(pointee));
    const bool is_const = pointee.isConstQualified() ||
                          argument.address_qualifier() == CL_KERNEL_ARG_ADDRESS_CONSTANT;
    argument.set_type_qualifier((is_const ? CL_KERNEL_ARG_TYPE_CONST : 0) |
                                (type.isRestrictQualified() ? CL_KERNEL_ARG_TYPE_RESTRICT : 0) |
                                (pointee.isVolatileQualified() ? CL_KERNEL_ARG_TYPE_VOLATILE : 0));
    return argument;
  }
  // The driver tells images and samplers apart by their names, which a typedef would hide.
  const bool is_object = type->isImageType() || type->isSamplerT();
  argument.set_type_name(OpenClSpelling(context, is_object ? type.getCanonicalType() : type));
  argument.set_address_qualifier(type->isImageType() ? CL_KERNEL_ARG_ADDRESS_GLOBAL
                                                     : CL_KERNEL_ARG_ADDRESS_PRIVATE);
  if (type->isImageType()) argument.set_access_qualifier(AccessQualifierOf(context, type));
  if (!is_object) argument.set_value_bytes(SizeOf(context, type));
  return argument;
}

v1::KernelInterface InterfaceOfKernel(const clang::FunctionDecl& kernel,
                                      const ReachableCode& reach) {
  const clang::ASTContext& context = kernel.getASTContext();
  v1::KernelInterface described;
  described.set_name(ValidUtf8(kernel.getNameAsString()));
  for (const clang::ParmVarDecl* declared : kernel.parameters()) {
    *described.add_arguments() = InterfaceOfArgument(*declared);
  }
  std::vector<std::string> attributes;
  const auto add_sizes = [&](const char* name, const auto& sizes) {
    attributes.push_back(
        absl::StrCat(name, "(", sizes.getXDim(), ",", sizes.getYDim(), ",", sizes.getZDim(), ")"));
  };
  if (const auto* required = kernel.getAttr<clang::ReqdWorkGroupSizeAttr>()) {
    add_sizes("reqd_work_group_size", *required);
    for (const unsigned size : {required->getXDim(), required->getYDim(), required->getZDim()}) {
      described.add_required_local(size);
    }
  }
  if (const auto* hint = kernel.getAttr<clang::WorkGroupSizeHintAttr>()) {
    add_sizes("work_group_size_hint", *hint);
  }
  if (const auto* hint = kernel.getAttr<clang::VecTypeHintAttr>()) {
    attributes.push_back("vec_type_hint(" + OpenClSpelling(context, hint->getTypeHint()) + ")");
  }
  described.set_attributes(absl::StrJoin(attributes, " "));
  for (const clang::VarDecl* variable : reach.variables) {
    if (variable->getType().getAddressSpace() != clang::LangAS::opencl_local) continue;
    described.set_static_local_bytes(described.static_local_bytes() +
                                     SizeOf(context, variable->getType()));
  }
  return described;
}

bool IsUndefined(const clang::VarDecl* variable) {
  return variable->hasDefinition() == clang::VarDecl::DeclarationOnly;
}

}  // namespace

std::optional<v1::ProgramInterface> InterfaceOf(clang::ASTContext& context, v1::Target target) {
  v1::ProgramInterface program;
  for (const clang::Decl* declaration : UserDeclarations(context)) {
    const clang::FunctionDecl* kernel = declaration->getAsFunction();
    if (kernel == nullptr || !kernel->hasAttr<clang::OpenCLKernelAttr>() ||
        !kernel->doesThisDeclarationHaveABody()) {
      continue;
    }
    const ReachableCode reach = FindReachableCode({kernel});
    if (target != v1::COMPILED_OBJECT &&
        (reach.open_ended || llvm::any_of(reach.variables, IsUndefined))) {
      return std::nullopt;
    }
    *program.add_kernels() = InterfaceOfKernel(*kernel, reach);
  }
  return program;
}

}  // namespace encke::kernels
