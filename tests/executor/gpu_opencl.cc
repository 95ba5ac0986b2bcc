// An LD_PRELOAD shim that makes an OpenCL device look like the GPU of fake_cuda.cc, which then has
// both APIs. A launch crashes while the file FAKE_CUDA_FAULTS starts with clEnqueueNDRangeKernel.
#include <CL/cl.h>
#include <CL/cl_ext.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <string>

#include "opencl_shim.h"

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info param_name, size_t param_value_size,
                       void* param_value, size_t* param_value_size_ret) {
  const Answer answer{param_value_size, param_value, param_value_size_ret};
  if (param_name == CL_DEVICE_TYPE) return answer(cl_device_type{CL_DEVICE_TYPE_GPU});
  if (param_name == CL_DEVICE_EXTENSIONS) return answer("cl_khr_device_uuid");
  if (param_name == CL_DEVICE_UUID_KHR) {
    std::array<unsigned char, CL_UUID_SIZE_KHR> uuid{};
    for (size_t i = 0; i < uuid.size(); ++i) uuid[i] = static_cast<unsigned char>(0x11 * i);
    return answer(uuid);
  }
  return REAL(clGetDeviceInfo)(device, param_name, param_value_size, param_value,
                               param_value_size_ret);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue command_queue, cl_kernel kernel, cl_uint work_dim,
                              const size_t* global_work_offset, const size_t* global_work_size,
                              const size_t* local_work_size, cl_uint num_events_in_wait_list,
                              const cl_event* event_wait_list, cl_event* event) {
  std::string fault;
  if (const char* path = std::getenv("FAKE_CUDA_FAULTS")) std::ifstream(path) >> fault;
  if (fault == "clEnqueueNDRangeKernel") std::abort();
  return REAL(clEnqueueNDRangeKernel)(command_queue, kernel, work_dim, global_work_offset,
                                      global_work_size, local_work_size, num_events_in_wait_list,
                                      event_wait_list, event);
}
