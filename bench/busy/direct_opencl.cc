#include <CL/cl.h>

#include <array>
#include <memory>

#include "base/clock.h"
#include "base/status.h"
#include "bench/busy/direct.h"

namespace encke::bench {
namespace {

absl::Status CheckCl(cl_int code) {
  if (code == CL_SUCCESS) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("a direct OpenCL call failed with ", code));
}

absl::StatusOr<cl_device_id> FindClDevice(const std::string& wanted) {
  constexpr cl_uint kMost = 16;
  std::array<cl_platform_id, kMost> platforms{};
  ENCKE_TRY(CheckCl(clGetPlatformIDs(kMost, platforms.data(), nullptr)));
  for (cl_platform_id platform : platforms) {
    if (platform == nullptr) break;
    std::array<cl_device_id, kMost> devices{};
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, kMost, devices.data(), nullptr);
    for (cl_device_id device : devices) {
      if (device == nullptr) break;
      std::array<char, 256> name{};
      clGetDeviceInfo(device, CL_DEVICE_NAME, name.size() - 1, name.data(), nullptr);
      if (absl::string_view(name.data()).find(wanted) != std::string::npos) return device;
    }
  }
  return absl::NotFoundError("this process finds no OpenCL device named " + wanted);
}

}  // namespace

absl::StatusOr<DirectLauncher> DirectOpenCl(const std::string& device_name, const char* source) {
  ENCKE_ASSIGN(cl_device_id device, FindClDevice(device_name));
  cl_int code = CL_SUCCESS;
  const std::shared_ptr<_cl_context> context(
      clCreateContext(nullptr, 1, &device, nullptr, nullptr, &code), clReleaseContext);
  ENCKE_TRY(CheckCl(code));
  const std::shared_ptr<_cl_command_queue> queue(
      clCreateCommandQueue(context.get(), device, 0, &code), clReleaseCommandQueue);
  const std::shared_ptr<_cl_program> program(
      clCreateProgramWithSource(context.get(), 1, &source, nullptr, &code), clReleaseProgram);
  ENCKE_TRY(CheckCl(clBuildProgram(program.get(), 1, &device, "", nullptr, nullptr)));
  const std::shared_ptr<_cl_kernel> kernel(clCreateKernel(program.get(), "churn", &code),
                                           clReleaseKernel);
  std::array<std::shared_ptr<_cl_mem>, 2> buffers;
  for (auto& buffer : buffers) {
    buffer = {clCreateBuffer(context.get(), 0, kChurnElements * sizeof(uint32_t), nullptr, &code),
              clReleaseMemObject};
    ENCKE_TRY(CheckCl(code));
  }
  return [queue, kernel, buffers](int32_t rounds, int launches) -> absl::StatusOr<double> {
    ENCKE_TRY(CheckCl(clSetKernelArg(kernel.get(), 2, sizeof rounds, &rounds)));
    const absl::Time start = Now();
    for (int launch = 0; launch < launches; ++launch) {
      for (const int position : {0, 1}) {
        cl_mem buffer = buffers[(launch + position) % 2].get();
        ENCKE_TRY(CheckCl(clSetKernelArg(kernel.get(), position, sizeof(cl_mem), &buffer)));
      }
      ENCKE_TRY(
          CheckCl(clEnqueueNDRangeKernel(queue.get(), kernel.get(), 1, nullptr, &kChurnElements,
                                         &kChurnGroup, 0, nullptr, nullptr)));
    }
    ENCKE_TRY(CheckCl(clFinish(queue.get())));
    return SecondsSince(start);
  };
}

}  // namespace encke::bench
