// The part of the CUDA driver API and of NVRTC that Encke uses, so that it builds with no toolkit.
// Each list gives NVIDIA's name too, by which a test compares it with cuda.h and nvrtc.h.
#pragma once

#include <array>
#include <cstddef>

struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUmod_st;
struct CUstream_st;

// X(our name, NVIDIA's name, the symbol's version suffix, parameters). All return a result code.
// Enumerations are passed as int.
// clang-format off
#define ENCKE_DRIVER_FUNCTIONS(X)                                                                  \
  X(init, cuInit, , (unsigned))                                                                    \
  X(get_version, cuDriverGetVersion, , (int*))                                                     \
  X(get_error_name, cuGetErrorName, , (int, const char**))                                         \
  X(get_error_string, cuGetErrorString, , (int, const char**))                                     \
  X(device_get_count, cuDeviceGetCount, , (int*))                                                  \
  X(device_get, cuDeviceGet, , (int*, int))                                                        \
  X(device_get_name, cuDeviceGetName, , (char*, int, int))                                         \
  X(device_get_uuid, cuDeviceGetUuid, _v2, (Uuid*, int))                                           \
  X(device_total_memory, cuDeviceTotalMem, _v2, (size_t*, int))                                    \
  X(device_get_attribute, cuDeviceGetAttribute, , (int*, int, int))                                \
  X(context_retain, cuDevicePrimaryCtxRetain, , (CUctx_st**, int))                                 \
  X(context_release, cuDevicePrimaryCtxRelease, _v2, (int))                                        \
  X(context_set_current, cuCtxSetCurrent, , (CUctx_st*))                                           \
  X(context_synchronize, cuCtxSynchronize, , ())                                                   \
  X(context_set_limit, cuCtxSetLimit, , (int, size_t))                                             \
  X(module_load, cuModuleLoadData, , (CUmod_st**, const void*))                                    \
  X(module_unload, cuModuleUnload, , (CUmod_st*))                                                  \
  X(module_get_function, cuModuleGetFunction, , (CUfunc_st**, CUmod_st*, const char*))             \
  X(module_get_global, cuModuleGetGlobal, _v2, (Address*, size_t*, CUmod_st*, const char*))        \
  X(function_get_attribute, cuFuncGetAttribute, , (int*, int, CUfunc_st*))                         \
  X(function_set_attribute, cuFuncSetAttribute, , (CUfunc_st*, int, int))                          \
  X(function_get_parameter, cuFuncGetParamInfo, , (CUfunc_st*, size_t, size_t*, size_t*))          \
  X(memory_allocate, cuMemAlloc, _v2, (Address*, size_t))                                          \
  X(memory_free, cuMemFree, _v2, (Address))                                                        \
  X(memory_export, cuMemGetHandleForAddressRange, , (void*, Address, size_t, int,                  \
                                                     unsigned long long))                          \
  X(pinned_allocate, cuMemHostAlloc, , (void**, size_t, unsigned))                                 \
  X(pinned_free, cuMemFreeHost, , (void*))                                                         \
  X(copy_to_device, cuMemcpyHtoD, _v2, (Address, const void*, size_t))                             \
  X(stream_create, cuStreamCreate, , (CUstream_st**, unsigned))                                    \
  X(stream_destroy, cuStreamDestroy, _v2, (CUstream_st*))                                          \
  X(stream_wait, cuStreamWaitEvent, , (CUstream_st*, CUevent_st*, unsigned))                       \
  X(queue_copy, cuMemcpyDtoDAsync, _v2, (Address, Address, size_t, CUstream_st*))                  \
  X(queue_set, cuMemsetD8Async, , (Address, unsigned char, size_t, CUstream_st*))                  \
  X(queue_to_device, cuMemcpyHtoDAsync, _v2, (Address, const void*, size_t, CUstream_st*))         \
  X(queue_to_host, cuMemcpyDtoHAsync, _v2, (void*, Address, size_t, CUstream_st*))                 \
  X(event_create, cuEventCreate, , (CUevent_st**, unsigned))                                       \
  X(event_destroy, cuEventDestroy, _v2, (CUevent_st*))                                             \
  X(event_record, cuEventRecord, , (CUevent_st*, CUstream_st*))                                    \
  X(event_synchronize, cuEventSynchronize, , (CUevent_st*))                                        \
  /* Drivers before CUDA 12.8 lack the _v2 of this one. */                                         \
  X(event_elapsed_ms, cuEventElapsedTime, , (float*, CUevent_st*, CUevent_st*))                    \
  X(launch, cuLaunchKernel, , (CUfunc_st*, unsigned, unsigned, unsigned, unsigned, unsigned,       \
                               unsigned, unsigned, CUstream_st*, void**, void**))

#define ENCKE_NVRTC_FUNCTIONS(X)                                                                   \
  X(get_version, nvrtcVersion, , (int*, int*))                                                     \
  X(count_architectures, nvrtcGetNumSupportedArchs, , (int*))                                      \
  X(get_architectures, nvrtcGetSupportedArchs, , (int*))                                           \
  X(create, nvrtcCreateProgram, , (NvrtcProgram**, const char*, const char*, int,                  \
                                   const char* const*, const char* const*))                        \
  X(destroy, nvrtcDestroyProgram, , (NvrtcProgram**))                                              \
  X(add_name_expression, nvrtcAddNameExpression, , (NvrtcProgram*, const char*))                   \
  X(compile, nvrtcCompileProgram, , (NvrtcProgram*, int, const char* const*))                      \
  X(get_log_size, nvrtcGetProgramLogSize, , (NvrtcProgram*, size_t*))                              \
  X(get_log, nvrtcGetProgramLog, , (NvrtcProgram*, char*))                                         \
  X(get_cubin_size, nvrtcGetCUBINSize, , (NvrtcProgram*, size_t*))                                 \
  X(get_cubin, nvrtcGetCUBIN, , (NvrtcProgram*, char*))                                            \
  X(get_lowered_name, nvrtcGetLoweredName, , (NvrtcProgram*, const char*, const char**))

// X(our name, NVIDIA's name, value).
#define ENCKE_CUDA_CONSTANTS(X)                                                                    \
  X(kSuccess, CUDA_SUCCESS, 0)                                                                     \
  X(kInvalidValue, CUDA_ERROR_INVALID_VALUE, 1)                                                    \
  X(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY, 2)                                                     \
  X(kNoDevice, CUDA_ERROR_NO_DEVICE, 100)                                                          \
  X(kInvalidImage, CUDA_ERROR_INVALID_IMAGE, 200)                                                  \
  X(kNoBinaryForGpu, CUDA_ERROR_NO_BINARY_FOR_GPU, 209)                                            \
  X(kInvalidPtx, CUDA_ERROR_INVALID_PTX, 218)                                                      \
  X(kUnsupportedPtxVersion, CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222)                               \
  X(kInvalidSource, CUDA_ERROR_INVALID_SOURCE, 300)                                                \
  X(kNotFound, CUDA_ERROR_NOT_FOUND, 500)                                                          \
  X(kIllegalAddress, CUDA_ERROR_ILLEGAL_ADDRESS, 700)                                              \
  X(kLaunchOutOfResources, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, 701)                                \
  X(kLaunchTimeout, CUDA_ERROR_LAUNCH_TIMEOUT, 702)                                                \
  X(kAssert, CUDA_ERROR_ASSERT, 710)                                                               \
  X(kHardwareStackError, CUDA_ERROR_HARDWARE_STACK_ERROR, 714)                                     \
  X(kIllegalInstruction, CUDA_ERROR_ILLEGAL_INSTRUCTION, 715)                                      \
  X(kMisalignedAddress, CUDA_ERROR_MISALIGNED_ADDRESS, 716)                                        \
  X(kInvalidAddressSpace, CUDA_ERROR_INVALID_ADDRESS_SPACE, 717)                                   \
  X(kInvalidPc, CUDA_ERROR_INVALID_PC, 718)                                                        \
  X(kLaunchFailed, CUDA_ERROR_LAUNCH_FAILED, 719)                                                  \
  X(kInvalidClusterSize, CUDA_ERROR_INVALID_CLUSTER_SIZE, 912)                                     \
  X(kDeviceMaxBlockThreads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1)                          \
  X(kDeviceMaxBlockX, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, 2)                                      \
  X(kDeviceMaxBlockY, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, 3)                                      \
  X(kDeviceMaxBlockZ, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, 4)                                      \
  X(kDeviceMaxGridX, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, 5)                                        \
  X(kDeviceMaxGridY, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, 6)                                        \
  X(kDeviceMaxGridZ, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, 7)                                        \
  X(kDeviceSharedBytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 8)                        \
  X(kDeviceClockKhz, CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 13)                                           \
  X(kDeviceComputeMode, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, 20)                                      \
  X(kDeviceMultiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                          \
  X(kDevicePciBus, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, 33)                                             \
  X(kDevicePciSlot, CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, 34)                                         \
  X(kDevicePciDomain, CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, 50)                                       \
  X(kDeviceMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                \
  X(kDeviceMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                \
  X(kDeviceOptInSharedBytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)            \
  X(kFunctionMaxBlockThreads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0)                          \
  X(kFunctionStaticSharedBytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1)                            \
  X(kFunctionMaxDynamicSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)            \
  X(kExclusiveProcess, CU_COMPUTEMODE_EXCLUSIVE_PROCESS, 3)                                        \
  X(kPrintfFifoBytes, CU_LIMIT_PRINTF_FIFO_SIZE, 1)                                                \
  X(kDmaBufHandle, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 1)                                         \
  X(kEventDefault, CU_EVENT_DEFAULT, 0)                                                            \
  X(kEventUntimed, CU_EVENT_DISABLE_TIMING, 2)                                                     \
  X(kStreamNonBlocking, CU_STREAM_NON_BLOCKING, 1)                                                 \
  X(kNvrtcSuccess, NVRTC_SUCCESS, 0)                                                               \
  X(kNvrtcInvalidOption, NVRTC_ERROR_INVALID_OPTION, 5)                                            \
  X(kNvrtcBuiltinsFailed, NVRTC_ERROR_BUILTIN_OPERATION_FAILURE, 7)
// clang-format on

namespace encke::cuda {

// An address in the device's memory.
using Address = unsigned long long;
using Uuid = std::array<char, 16>;
struct NvrtcProgram;

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of declarations.
#define ENCKE_CONSTANT(name, theirs, value) inline constexpr int name = value;
ENCKE_CUDA_CONSTANTS(ENCKE_CONSTANT)
#undef ENCKE_CONSTANT

#define ENCKE_POINTER(name, theirs, suffix, parameters) int(*name) parameters = nullptr;
struct DriverApi {
  ENCKE_DRIVER_FUNCTIONS(ENCKE_POINTER)
};

struct NvrtcApi {
  ENCKE_NVRTC_FUNCTIONS(ENCKE_POINTER)
};
#undef ENCKE_POINTER
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace encke::cuda
