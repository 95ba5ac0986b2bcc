// Checks arguments against what the runtime knows of a kernel's parameters. The broker cannot do
// so for a kernel that the reader could not parse, and a runtime takes any 8 bytes for a buffer.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "executor/backend.h"
#include "executor/opencl/devices.h"

namespace encke::opencl {

struct Parameter {
  // Unset, and the other fields empty, if the runtime kept no argument information.
  std::optional<cl_kernel_arg_address_qualifier> space;
  std::string name;
  std::string type_name;
  // For an image: CL_MEM_READ_ONLY or the like.
  std::optional<cl_mem_flags> access;
};

absl::StatusOr<std::vector<Parameter>> ReadParameters(cl_kernel kernel);

// `parameters` must not include the extras that the call does not bind.
absl::Status CheckArguments(const Device& device, std::span<const Parameter> parameters,
                            const executor::Schedule::Step& step,
                            std::span<const executor::KernelBuffer> buffers);

// Such as "argument 2 (float* x)".
std::string DescribeArgument(int position, const Parameter& parameter, const v1::Binding& binding);

}  // namespace encke::opencl
