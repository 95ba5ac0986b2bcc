// The OpenCL 1.2 API with owned handles, typed queries and named errors.
#pragma once

#include <CL/cl.h>
#include <CL/cl_ext.h>

#include <memory>
#include <optional>
#include <string>
#include <type_traits>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "base/unique_handle.h"

namespace encke::opencl {

template <typename Handle, auto release>
using Owned = UniqueHandle<std::remove_pointer_t<Handle>, release>;

using ContextHandle = Owned<cl_context, clReleaseContext>;
using QueueHandle = Owned<cl_command_queue, clReleaseCommandQueue>;
// The kernels of one binary share it.
using ProgramHandle = std::shared_ptr<std::remove_pointer_t<cl_program>>;
using KernelHandle = Owned<cl_kernel, clReleaseKernel>;
using MemoryHandle = Owned<cl_mem, clReleaseMemObject>;
using SamplerHandle = Owned<cl_sampler, clReleaseSampler>;
using EventHandle = Owned<cl_event, clReleaseEvent>;

// Query<cl_uint>(clGetDeviceInfo, device, CL_DEVICE_MAX_COMPUTE_UNITS). Unset if the call fails.
template <typename T>
std::optional<T> Query(auto get, auto... subject) {
  T value{};
  if (get(subject..., sizeof value, &value, nullptr) != CL_SUCCESS) return std::nullopt;
  return value;
}

// Empty if the call fails.
std::string QueryText(auto get, auto... subject) {
  size_t size = 0;
  if (get(subject..., 0, nullptr, &size) != CL_SUCCESS) return "";
  std::string text(size, '\0');
  if (get(subject..., size, text.data(), nullptr) != CL_SUCCESS) return "";
  return text.substr(0, text.find('\0'));
}

// Such as "CL_OUT_OF_RESOURCES".
std::string ErrorName(cl_int code);

// For a call made before the kernel runs: LAUNCH, unless the code puts the device at fault.
absl::Status Check(cl_int code, absl::string_view doing);

// For a call made once the kernel may have run, which is where GPUs report its faults: CRASH,
// unless the code says that memory ran out or that the device has gone.
absl::Status CheckRun(cl_int code, absl::string_view doing);

}  // namespace encke::opencl
