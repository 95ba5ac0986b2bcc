#include "executor/opencl/whole_program.h"

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "executor/geometry.h"

namespace encke::opencl {
namespace {

v1::KernelInterface::Argument QueryArgument(cl_kernel kernel, cl_uint position) {
  const auto text = [&](cl_kernel_arg_info name) {
    return ValidUtf8(QueryText(clGetKernelArgInfo, kernel, position, name));
  };
  v1::KernelInterface::Argument argument;
  const auto space =
      Query<cl_uint>(clGetKernelArgInfo, kernel, position, CL_KERNEL_ARG_ADDRESS_QUALIFIER);
  if (space < CL_KERNEL_ARG_ADDRESS_GLOBAL || space > CL_KERNEL_ARG_ADDRESS_PRIVATE)
    return argument;
  argument.set_address_qualifier(space.value_or(0));
  argument.set_name(text(CL_KERNEL_ARG_NAME));
  argument.set_type_name(text(CL_KERNEL_ARG_TYPE_NAME));
  argument.set_access_qualifier(
      Query<cl_uint>(clGetKernelArgInfo, kernel, position, CL_KERNEL_ARG_ACCESS_QUALIFIER)
          .value_or(CL_KERNEL_ARG_ACCESS_NONE));
  argument.set_type_qualifier(
      Query<cl_ulong>(clGetKernelArgInfo, kernel, position, CL_KERNEL_ARG_TYPE_QUALIFIER)
          .value_or(0));
  return argument;
}

void QueryKernel(const Device& device, cl_kernel kernel, v1::KernelInterface& described) {
  const cl_uint count = Query<cl_uint>(clGetKernelInfo, kernel, CL_KERNEL_NUM_ARGS).value_or(0);
  for (cl_uint position = 0; position < count; ++position) {
    *described.add_arguments() = QueryArgument(kernel, position);
  }
  described.set_attributes(ValidUtf8(QueryText(clGetKernelInfo, kernel, CL_KERNEL_ATTRIBUTES)));
  const auto required = Query<executor::Sizes>(clGetKernelWorkGroupInfo, kernel, device.id,
                                               CL_KERNEL_COMPILE_WORK_GROUP_SIZE);
  if (required && *required != executor::Sizes{}) {
    described.mutable_required_local()->Assign(required->begin(), required->end());
  }
  described.set_static_local_bytes(
      Query<cl_ulong>(clGetKernelWorkGroupInfo, kernel, device.id, CL_KERNEL_LOCAL_MEM_SIZE)
          .value_or(0));
}

}  // namespace

std::map<std::string, std::string> KernelNamesOf(cl_program built) {
  const std::string listed = QueryText(clGetProgramInfo, built, CL_PROGRAM_KERNEL_NAMES);
  std::map<std::string, std::string> names;
  for (const absl::string_view name : absl::StrSplit(listed, ';', absl::SkipEmpty())) {
    // PoCL renames each built-in function with a macro, and so a kernel that has such a name too.
    names.emplace(absl::StripPrefix(name, "_cl_"), name);
  }
  return names;
}

executor::KernelOrError WholeProgram::Create(const Device& device, v1::Target target,
                                             cl_program built, const std::string& log) {
  auto program = std::make_unique<WholeProgram>();
  program->description_.set_log(ValidUtf8(log));
  if (target == v1::COMPILED_OBJECT) return program;
  for (const auto& [written, known] : KernelNamesOf(built)) {
    cl_int code = CL_SUCCESS;
    const KernelHandle kernel(clCreateKernel(built, known.c_str(), &code));
    ENCKE_TRY(Check(code, "creating a kernel"));
    v1::KernelInterface& described = *program->description_.add_kernels();
    described.set_name(ValidUtf8(written));
    QueryKernel(device, kernel.get(), described);
  }
  return program;
}

}  // namespace encke::opencl
