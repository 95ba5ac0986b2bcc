#include "executor/opencl/api.h"

#include "executor/failure.h"

namespace encke::opencl {
namespace {

bool DeviceIsGone(cl_int code) {
  return code == CL_DEVICE_NOT_FOUND || code == CL_DEVICE_NOT_AVAILABLE ||
         code == CL_INVALID_DEVICE;
}

absl::Status CallFailed(v1::Failure::Kind kind, cl_int code, absl::string_view doing) {
  return executor::Failed(kind, absl::StrCat(doing, " failed with ", ErrorName(code)));
}

}  // namespace

std::string ErrorName(cl_int code) {
#define ENCKE_NAME(error) \
  case error:             \
    return #error
  switch (code) {
    ENCKE_NAME(CL_DEVICE_NOT_FOUND);
    ENCKE_NAME(CL_DEVICE_NOT_AVAILABLE);
    ENCKE_NAME(CL_COMPILER_NOT_AVAILABLE);
    ENCKE_NAME(CL_MEM_OBJECT_ALLOCATION_FAILURE);
    ENCKE_NAME(CL_OUT_OF_RESOURCES);
    ENCKE_NAME(CL_OUT_OF_HOST_MEMORY);
    ENCKE_NAME(CL_PROFILING_INFO_NOT_AVAILABLE);
    ENCKE_NAME(CL_IMAGE_FORMAT_NOT_SUPPORTED);
    ENCKE_NAME(CL_BUILD_PROGRAM_FAILURE);
    ENCKE_NAME(CL_MISALIGNED_SUB_BUFFER_OFFSET);
    ENCKE_NAME(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    ENCKE_NAME(CL_COMPILE_PROGRAM_FAILURE);
    ENCKE_NAME(CL_LINKER_NOT_AVAILABLE);
    ENCKE_NAME(CL_LINK_PROGRAM_FAILURE);
    ENCKE_NAME(CL_KERNEL_ARG_INFO_NOT_AVAILABLE);
    ENCKE_NAME(CL_INVALID_VALUE);
    ENCKE_NAME(CL_INVALID_DEVICE_TYPE);
    ENCKE_NAME(CL_INVALID_PLATFORM);
    ENCKE_NAME(CL_INVALID_DEVICE);
    ENCKE_NAME(CL_INVALID_CONTEXT);
    ENCKE_NAME(CL_INVALID_QUEUE_PROPERTIES);
    ENCKE_NAME(CL_INVALID_COMMAND_QUEUE);
    ENCKE_NAME(CL_INVALID_HOST_PTR);
    ENCKE_NAME(CL_INVALID_MEM_OBJECT);
    ENCKE_NAME(CL_INVALID_IMAGE_FORMAT_DESCRIPTOR);
    ENCKE_NAME(CL_INVALID_IMAGE_SIZE);
    ENCKE_NAME(CL_INVALID_SAMPLER);
    ENCKE_NAME(CL_INVALID_BINARY);
    ENCKE_NAME(CL_INVALID_BUILD_OPTIONS);
    ENCKE_NAME(CL_INVALID_PROGRAM);
    ENCKE_NAME(CL_INVALID_PROGRAM_EXECUTABLE);
    ENCKE_NAME(CL_INVALID_KERNEL_NAME);
    ENCKE_NAME(CL_INVALID_KERNEL_DEFINITION);
    ENCKE_NAME(CL_INVALID_KERNEL);
    ENCKE_NAME(CL_INVALID_ARG_INDEX);
    ENCKE_NAME(CL_INVALID_ARG_VALUE);
    ENCKE_NAME(CL_INVALID_ARG_SIZE);
    ENCKE_NAME(CL_INVALID_KERNEL_ARGS);
    ENCKE_NAME(CL_INVALID_WORK_DIMENSION);
    ENCKE_NAME(CL_INVALID_WORK_GROUP_SIZE);
    ENCKE_NAME(CL_INVALID_WORK_ITEM_SIZE);
    ENCKE_NAME(CL_INVALID_GLOBAL_OFFSET);
    ENCKE_NAME(CL_INVALID_EVENT_WAIT_LIST);
    ENCKE_NAME(CL_INVALID_EVENT);
    ENCKE_NAME(CL_INVALID_OPERATION);
    ENCKE_NAME(CL_INVALID_BUFFER_SIZE);
    ENCKE_NAME(CL_INVALID_GLOBAL_WORK_SIZE);
    ENCKE_NAME(CL_INVALID_PROPERTY);
    ENCKE_NAME(CL_INVALID_COMPILER_OPTIONS);
    ENCKE_NAME(CL_INVALID_LINKER_OPTIONS);
    ENCKE_NAME(CL_PLATFORM_NOT_FOUND_KHR);
    default:
      return absl::StrCat("OpenCL error ", code);
  }
#undef ENCKE_NAME
}

absl::Status Check(cl_int code, absl::string_view doing) {
  if (code == CL_SUCCESS) return absl::OkStatus();
  const bool broken = DeviceIsGone(code) || code == CL_INVALID_CONTEXT ||
                      code == CL_INVALID_COMMAND_QUEUE || code == CL_COMPILER_NOT_AVAILABLE;
  return CallFailed(broken ? v1::Failure::DEVICE : v1::Failure::LAUNCH, code, doing);
}

absl::Status CheckRun(cl_int code, absl::string_view doing) {
  if (code == CL_SUCCESS || DeviceIsGone(code) || code == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
      code == CL_OUT_OF_HOST_MEMORY) {
    return Check(code, doing);
  }
  return executor::Failed(v1::Failure::CRASH, absl::StrCat(doing, " failed with ", ErrorName(code),
                                                           "; look for an index outside a buffer"));
}

}  // namespace encke::opencl
