// The table through which the loader makes every call.
#include "icd/api.h"

#include <string_view>
#include <tuple>

#include "icd/pool.h"

namespace encke::icd {
namespace {

template <typename Result, typename... Parameters>
Result CL_API_CALL Unsupported([[maybe_unused]] Parameters... arguments) {
  if constexpr (std::is_pointer_v<Result>) {
    const auto last = std::get<sizeof...(Parameters) - 1>(std::tuple(arguments...));
    if constexpr (std::is_same_v<decltype(last), cl_int* const>) {
      if (last != nullptr) *last = CL_INVALID_OPERATION;
    }
    return nullptr;
  } else if constexpr (!std::is_void_v<Result>) {
    return CL_INVALID_OPERATION;
  }
}

// A loader calls whatever is in the table, so what the device does not offer must fail cleanly.
template <typename... Functions>
void Refuse(Functions&... entries) {
  ((entries = &Unsupported), ...);
}

void RefuseTheRest(cl_icd_dispatch& table) {
  Refuse(table.clEnqueueNativeKernel, table.clCreateSubDevicesEXT, table.clRetainDeviceEXT,
         table.clReleaseDeviceEXT);
  Refuse(table.clCreateFromGLBuffer, table.clCreateFromGLTexture, table.clCreateFromGLTexture2D,
         table.clCreateFromGLTexture3D, table.clCreateFromGLRenderbuffer, table.clGetGLObjectInfo,
         table.clGetGLTextureInfo, table.clEnqueueAcquireGLObjects, table.clEnqueueReleaseGLObjects,
         table.clGetGLContextInfoKHR, table.clCreateEventFromGLsyncKHR,
         table.clCreateFromEGLImageKHR, table.clEnqueueAcquireEGLObjectsKHR,
         table.clEnqueueReleaseEGLObjectsKHR, table.clCreateEventFromEGLSyncKHR);
  Refuse(table.clCreatePipe, table.clGetPipeInfo, table.clSVMAlloc, table.clSVMFree,
         table.clEnqueueSVMFree, table.clEnqueueSVMMemcpy, table.clEnqueueSVMMemFill,
         table.clEnqueueSVMMap, table.clEnqueueSVMUnmap, table.clEnqueueSVMMigrateMem,
         table.clSetKernelArgSVMPointer, table.clSetKernelExecInfo, table.clGetKernelSubGroupInfo,
         table.clGetKernelSubGroupInfoKHR, table.clCreateProgramWithIL,
         table.clGetDeviceAndHostTimer, table.clGetHostTimer, table.clSetDefaultDeviceCommandQueue,
         table.clSetProgramReleaseCallback, table.clSetProgramSpecializationConstant);
}

void* CL_API_CALL FindExtensionFunction(const char* name) {
  const std::string_view wanted = name != nullptr ? name : "";
  const cl_icd_dispatch& table = DispatchTable();
  if (wanted == "clIcdGetPlatformIDsKHR") return reinterpret_cast<void*>(table.clGetPlatformIDs);
  if (wanted == "clGetPlatformInfo") return reinterpret_cast<void*>(table.clGetPlatformInfo);
  return nullptr;
}

void* CL_API_CALL FindForPlatform(cl_platform_id platform, const char* name) {
  return platform == ThePlatform() ? FindExtensionFunction(name) : nullptr;
}

cl_icd_dispatch MakeTable() {
  cl_icd_dispatch table{};
  for (const auto add : {AddDeviceCalls, AddContextCalls, AddQueueCalls, AddEventCalls,
                         AddMemoryCalls, AddImageCalls, AddSamplerCalls, AddTransferCalls,
                         AddMapCalls, AddProgramCalls, AddKernelCalls, AddLaunchCalls}) {
    add(table);
  }
  table.clGetExtensionFunctionAddress = FindExtensionFunction;
  table.clGetExtensionFunctionAddressForPlatform = FindForPlatform;
  RefuseTheRest(table);
  return table;
}

}  // namespace

const cl_icd_dispatch& DispatchTable() {
  static const cl_icd_dispatch table = MakeTable();
  return table;
}

}  // namespace encke::icd

// NOLINTNEXTLINE(readability-identifier-naming): entry.cc looks for this name.
void* clGetExtensionFunctionAddress(const char* func_name) {
  return encke::icd::FindExtensionFunction(func_name);
}
