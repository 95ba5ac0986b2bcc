// An LD_PRELOAD shim that makes PoCL's devices behave as those of the runtime that VENDOR_OPENCL
// names, where that differs from the standard.
//
//   xilinx  XRT: xocl/api/clGetDeviceInfo.cpp and clGetKernelArgInfo.cpp, and xocl/core/kernel.cpp.
//           While the file VENDOR_OPENCL_UNPLUGGED has text, the first board is not listed.
//   intel   Intel's FPGA runtime: acl_device.cpp and acl_hal_mmd.cpp. Line N of the file boards.fcd
//           in ACL_BOARD_VENDOR_PATH names a file, whose lock stands for having board N open.
//   amd     ROCm's runtime: amdocl/cl_device.cpp.
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "opencl_shim.h"

namespace {

constexpr cl_device_info kXilinxPciAddress = 0x1120;
constexpr size_t kAmdUsualGroup = 256;
constexpr size_t kAmdLargestGroup = 1024;

std::vector<cl_device_id> all_devices;
std::set<cl_device_id> opened;
// Whether each buffer that has been used is in the bank that its kernel reaches.
std::map<cl_mem, bool> in_right_bank;

std::string Setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool Is(const char* vendor) { return Setting("VENDOR_OPENCL") == vendor; }

std::string LineOf(const std::string& path, size_t number) {
  std::ifstream file(path);
  std::string line;
  for (size_t at = 0; at <= number; ++at) {
    if (!std::getline(file, line)) return "";
  }
  return line;
}

size_t NumberOf(cl_device_id device) {
  return std::ranges::find(all_devices, device) - all_devices.begin();
}

std::string IntelLibrary(size_t board) {
  return LineOf(Setting("ACL_BOARD_VENDOR_PATH") + "/boards.fcd", board);
}

bool OpenIntelBoard(cl_device_id device, bool keep) {
  if (opened.contains(device)) return true;
  const int file = open(IntelLibrary(NumberOf(device)).c_str(), O_RDONLY | O_CLOEXEC);
  const bool locked = flock(file, LOCK_EX | LOCK_NB) == 0;
  if (!locked || !keep) close(file);
  return locked;
}

size_t RequiredGroup(cl_kernel kernel) {
  std::array<size_t, 3> sizes{};
  REAL(clGetKernelWorkGroupInfo)
  (kernel, *opened.begin(), CL_KERNEL_COMPILE_WORK_GROUP_SIZE, sizeof sizes, sizes.data(), nullptr);
  return sizes[0] * sizes[1] * sizes[2];
}

}  // namespace

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info param_name,
                         size_t param_value_size, void* param_value, size_t* param_value_size_ret) {
  const Answer answer{param_value_size, param_value, param_value_size_ret};
  if (param_name == CL_PLATFORM_NAME && Is("xilinx")) return answer("Xilinx");
  if (param_name == CL_PLATFORM_NAME && Is("intel")) return answer("Intel(R) FPGA SDK for OpenCL");
  return REAL(clGetPlatformInfo)(platform, param_name, param_value_size, param_value,
                                 param_value_size_ret);
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type device_type, cl_uint num_entries,
                      cl_device_id* devices, cl_uint* num_devices) {
  cl_uint count = 0;
  all_devices.resize(8);
  REAL(clGetDeviceIDs)(platform, device_type, all_devices.size(), all_devices.data(), &count);
  all_devices.resize(count);
  if (Is("intel") && IntelLibrary(0).empty()) return CL_DEVICE_NOT_FOUND;
  const cl_uint first = LineOf(Setting("VENDOR_OPENCL_UNPLUGGED"), 0).empty() ? 0 : 1;
  if (num_devices != nullptr) *num_devices = count - first;
  std::copy_n(all_devices.begin() + first, std::min(num_entries, count - first), devices);
  return CL_SUCCESS;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info param_name, size_t param_value_size,
                       void* param_value, size_t* param_value_size_ret) {
  const Answer answer{param_value_size, param_value, param_value_size_ret};
  if (Is("amd")) {
    if (param_name == CL_DEVICE_EXTENSIONS) return answer("cl_amd_device_attribute_query");
    if (param_name == CL_DEVICE_MAX_WORK_GROUP_SIZE) return answer(kAmdUsualGroup);
    if (param_name == CL_DEVICE_MAX_WORK_GROUP_SIZE_AMD) return answer(kAmdLargestGroup);
  } else {
    if (param_name == CL_DEVICE_TYPE) return answer(cl_device_type{CL_DEVICE_TYPE_ACCELERATOR});
    if (param_name == CL_DEVICE_EXTENSIONS) return answer("");
    if (param_name == CL_DEVICE_COMPILER_AVAILABLE) return answer(cl_bool{CL_FALSE});
  }
  if (Is("xilinx")) {
    if (param_name == CL_DEVICE_AVAILABLE) return answer(cl_bool{opened.contains(device)});
    if (param_name == kXilinxPciAddress) {
      return NumberOf(device) == 0 ? answer("0000:3b:00.1") : answer("0000:d8:00.1");
    }
  }
  if (Is("intel") && param_name == CL_DEVICE_AVAILABLE) {
    return answer(cl_bool{OpenIntelBoard(device, /*keep=*/false)});
  }
  if (Is("intel") && param_name == CL_DEVICE_NAME && !OpenIntelBoard(device, /*keep=*/false)) {
    return CL_DEVICE_NOT_AVAILABLE;
  }
  return REAL(clGetDeviceInfo)(device, param_name, param_value_size, param_value,
                               param_value_size_ret);
}

cl_context clCreateContext(const cl_context_properties* properties, cl_uint num_devices,
                           const cl_device_id* devices,
                           void(CL_CALLBACK* pfn_notify)(const char*, const void*, size_t, void*),
                           void* user_data, cl_int* errcode_ret) {
  if (Is("intel") && !OpenIntelBoard(devices[0], /*keep=*/true)) {
    *errcode_ret = CL_DEVICE_NOT_AVAILABLE;
    return nullptr;
  }
  opened.insert(devices[0]);
  // A job's printed text shows which board it ran on.
  if (Is("xilinx")) std::printf("board %zu\n", NumberOf(devices[0]));
  return REAL(clCreateContext)(properties, num_devices, devices, pfn_notify, user_data,
                               errcode_ret);
}

cl_int clGetKernelArgInfo(cl_kernel kernel, cl_uint arg_indx, cl_kernel_arg_info param_name,
                          size_t param_value_size, void* param_value,
                          size_t* param_value_size_ret) {
  const cl_int code = REAL(clGetKernelArgInfo)(kernel, arg_indx, param_name, param_value_size,
                                               param_value, param_value_size_ret);
  if (!Is("xilinx") || param_name != CL_KERNEL_ARG_ADDRESS_QUALIFIER) return code;
  // The tests' kernels take a value and then a buffer.
  return Answer{param_value_size, param_value, param_value_size_ret}(arg_indx);
}

cl_int clEnqueueWriteBuffer(cl_command_queue command_queue, cl_mem buffer, cl_bool blocking_write,
                            size_t offset, size_t size, const void* ptr,
                            cl_uint num_events_in_wait_list, const cl_event* event_wait_list,
                            cl_event* event) {
  in_right_bank.try_emplace(buffer, false);
  return REAL(clEnqueueWriteBuffer)(command_queue, buffer, blocking_write, offset, size, ptr,
                                    num_events_in_wait_list, event_wait_list, event);
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint arg_index, size_t arg_size, const void* arg_value) {
  if (Is("xilinx") && arg_size == sizeof(cl_mem) && arg_value != nullptr &&
      !in_right_bank.try_emplace(*static_cast<const cl_mem*>(arg_value), true).first->second) {
    return CL_MEM_OBJECT_ALLOCATION_FAILURE;
  }
  return REAL(clSetKernelArg)(kernel, arg_index, arg_size, arg_value);
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                cl_kernel_work_group_info param_name, size_t param_value_size,
                                void* param_value, size_t* param_value_size_ret) {
  if (Is("amd") && param_name == CL_KERNEL_WORK_GROUP_SIZE) {
    return Answer{param_value_size, param_value,
                  param_value_size_ret}(std::max(RequiredGroup(kernel), kAmdUsualGroup));
  }
  return REAL(clGetKernelWorkGroupInfo)(kernel, device, param_name, param_value_size, param_value,
                                        param_value_size_ret);
}
