// An LD_PRELOAD shim that makes an OpenCL runtime allocate lazily, as NVIDIA's and AMD's do:
// creating a buffer always succeeds, and a launch fails while the buffers exceed LAZY_OPENCL_BYTES.
#include <CL/cl.h>

#include <cstdlib>
#include <map>
#include <string>

#include "opencl_shim.h"

namespace {

std::map<cl_mem, size_t> granted;

}  // namespace

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* host_ptr,
                      cl_int* errcode_ret) {
  cl_mem made = REAL(clCreateBuffer)(context, flags, size, host_ptr, errcode_ret);
  granted[made] = size;
  return made;
}

cl_int clReleaseMemObject(cl_mem memobj) {
  granted.erase(memobj);
  return REAL(clReleaseMemObject)(memobj);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue command_queue, cl_kernel kernel, cl_uint work_dim,
                              const size_t* global_work_offset, const size_t* global_work_size,
                              const size_t* local_work_size, cl_uint num_events_in_wait_list,
                              const cl_event* event_wait_list, cl_event* event) {
  size_t total = 0;
  for (const auto& [memory, size] : granted) total += size;
  if (total > std::stoull(std::getenv("LAZY_OPENCL_BYTES"))) {
    return CL_MEM_OBJECT_ALLOCATION_FAILURE;
  }
  return REAL(clEnqueueNDRangeKernel)(command_queue, kernel, work_dim, global_work_offset,
                                      global_work_size, local_work_size, num_events_in_wait_list,
                                      event_wait_list, event);
}
