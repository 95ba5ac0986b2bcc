#include "executor/opencl/parameters.h"

#include <array>

#include "base/status.h"
#include "base/units.h"
#include "executor/failure.h"

namespace encke::opencl {
namespace {

std::optional<cl_kernel_arg_address_qualifier> AddressSpaceOf(cl_kernel kernel, cl_uint position) {
  const auto space = Query<cl_kernel_arg_address_qualifier>(clGetKernelArgInfo, kernel, position,
                                                            CL_KERNEL_ARG_ADDRESS_QUALIFIER);
  if (!space || *space >= CL_KERNEL_ARG_ADDRESS_GLOBAL) return space;
  // XRT answers with numbers of its own. The next one is a stream, which OpenCL has no word for.
  constexpr std::array kOfXrt = {CL_KERNEL_ARG_ADDRESS_PRIVATE, CL_KERNEL_ARG_ADDRESS_GLOBAL,
                                 CL_KERNEL_ARG_ADDRESS_CONSTANT, CL_KERNEL_ARG_ADDRESS_LOCAL};
  if (*space >= kOfXrt.size()) return std::nullopt;
  return kOfXrt[*space];
}

absl::string_view KindTaken(const Parameter& parameter) {
  if (parameter.type_name == "sampler_t") return "a sampler";
  if (parameter.access) return "an image or a pipe";
  if (parameter.space == CL_KERNEL_ARG_ADDRESS_PRIVATE) return "a value";
  return parameter.space == CL_KERNEL_ARG_ADDRESS_LOCAL ? "local memory" : "a buffer";
}

absl::string_view KindGiven(const v1::Binding& binding) {
  if (binding.has_sampler()) return "a sampler";
  if (binding.has_image()) return "an image or a pipe";
  if (binding.has_bytes()) return "a value";
  return binding.has_local_bytes() ? "local memory" : "a buffer";
}

// What is wrong with the argument, as the rest of a sentence about it.
std::optional<std::string> ArgumentProblem(const Device& device, const Parameter& parameter,
                                           const v1::Binding& binding, uint64_t buffer_bytes) {
  if (parameter.space && KindTaken(parameter) != KindGiven(binding)) {
    return absl::StrCat("takes ", KindTaken(parameter), ", but was given ", KindGiven(binding));
  }
  if (binding.has_local_bytes() && binding.local_bytes() == 0) {
    return "needs at least one byte of local memory";
  }
  if (buffer_bytes > device.runtime().max_buffer_bytes()) {
    return absl::StrCat("has ", buffer_bytes, " bytes; this device's largest buffer is ",
                        device.runtime().max_buffer_bytes(), " (",
                        FormatBytes(device.runtime().max_buffer_bytes()), ")");
  }
  if (parameter.space == CL_KERNEL_ARG_ADDRESS_CONSTANT &&
      buffer_bytes > device.max_constant_bytes) {
    return absl::StrCat("has ", buffer_bytes, " bytes; this device's largest constant buffer is ",
                        device.max_constant_bytes, ", so declare it global");
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<std::vector<Parameter>> ReadParameters(cl_kernel kernel) {
  cl_uint count = 0;
  ENCKE_TRY(Check(clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, nullptr),
                  "counting the kernel's parameters"));
  std::vector<Parameter> parameters(count);
  for (cl_uint position = 0; position < count; ++position) {
    Parameter& parameter = parameters[position];
    parameter.space = AddressSpaceOf(kernel, position);
    parameter.name = QueryText(clGetKernelArgInfo, kernel, position, CL_KERNEL_ARG_NAME);
    parameter.type_name = QueryText(clGetKernelArgInfo, kernel, position, CL_KERNEL_ARG_TYPE_NAME);
    const auto access = Query<cl_kernel_arg_access_qualifier>(clGetKernelArgInfo, kernel, position,
                                                              CL_KERNEL_ARG_ACCESS_QUALIFIER);
    if (parameter.type_name.ends_with('*')) continue;
    if (access == CL_KERNEL_ARG_ACCESS_READ_ONLY) parameter.access = CL_MEM_READ_ONLY;
    if (access == CL_KERNEL_ARG_ACCESS_WRITE_ONLY) parameter.access = CL_MEM_WRITE_ONLY;
    if (access == CL_KERNEL_ARG_ACCESS_READ_WRITE) parameter.access = CL_MEM_READ_WRITE;
  }
  return parameters;
}

absl::Status CheckArguments(const Device& device, std::span<const Parameter> parameters,
                            const executor::Schedule::Step& step,
                            std::span<const executor::KernelBuffer> buffers) {
  const v1::Call& call = *step.call;
  if (parameters.size() != step.slots.size()) {
    return executor::WrongArgumentCount(parameters.size(), step.slots.size());
  }
  for (int position = 0; position < call.bindings_size(); ++position) {
    const v1::Binding& binding = call.bindings(position);
    const Parameter& parameter = parameters[position];
    const std::optional<uint32_t> slot = step.slots[position];
    const size_t size = slot ? buffers[*slot].view.size_bytes : 0;
    if (const auto problem = ArgumentProblem(device, parameter, binding, size)) {
      return executor::LaunchRefused(DescribeArgument(position, parameter, binding), " ", *problem);
    }
  }
  return absl::OkStatus();
}

std::string DescribeArgument(int position, const Parameter& parameter, const v1::Binding& binding) {
  return executor::ArgumentLabel(
      position, parameter.name.empty() ? binding.name()
                                       : absl::StrCat(parameter.type_name, " ", parameter.name));
}

}  // namespace encke::opencl
