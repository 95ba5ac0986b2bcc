// The runtime API's types. Device code may use them too.
#pragma once

#ifndef __CUDACC_RTC__
#include <stddef.h>
#endif

#include "vectors.cuh"

#define __ENCKE_ENUMERATOR(name, value, more) name = value,
#define __ENCKE_ENUM(name, ...) typedef enum name { __VA_ARGS__ } name;

// Programs print and compare the texts, so they are CUDA's.
#define __ENCKE_ERRORS(F) \
  F(cudaSuccess, 0, "no error") \
  F(cudaErrorInvalidValue, 1, "invalid argument") \
  F(cudaErrorMemoryAllocation, 2, "out of memory") \
  F(cudaErrorInitializationError, 3, "initialization error") \
  F(cudaErrorCudartUnloading, 4, "driver shutting down") \
  F(cudaErrorInvalidConfiguration, 9, "invalid configuration argument") \
  F(cudaErrorInvalidPitchValue, 12, "invalid pitch argument") \
  F(cudaErrorInvalidSymbol, 13, "invalid device symbol") \
  F(cudaErrorInvalidHostPointer, 16, "invalid host pointer") \
  F(cudaErrorInvalidDevicePointer, 17, "invalid device pointer") \
  F(cudaErrorInvalidTexture, 18, "invalid texture reference") \
  F(cudaErrorInvalidChannelDescriptor, 20, "invalid channel descriptor") \
  F(cudaErrorInvalidMemcpyDirection, 21, "invalid copy direction for memcpy") \
  F(cudaErrorInvalidFilterSetting, 26, "linear filtering not supported for non-float type") \
  F(cudaErrorInvalidNormSetting, 27, "read as normalized float not supported for data type") \
  F(cudaErrorInsufficientDriver, 35, "CUDA driver version is insufficient for CUDA runtime version") \
  F(cudaErrorDevicesUnavailable, 46, "CUDA-capable device(s) is/are busy or unavailable") \
  F(cudaErrorMissingConfiguration, 52, "__global__ function call is not configured") \
  F(cudaErrorInvalidDeviceFunction, 98, "invalid device function") \
  F(cudaErrorNoDevice, 100, "no CUDA-capable device is detected") \
  F(cudaErrorInvalidDevice, 101, "invalid device ordinal") \
  F(cudaErrorNoKernelImageForDevice, 209, "no kernel image is available for execution on the device") \
  F(cudaErrorUnsupportedLimit, 215, "limit is not supported on this architecture") \
  F(cudaErrorInvalidResourceHandle, 400, "invalid resource handle") \
  F(cudaErrorNotReady, 600, "device not ready") \
  F(cudaErrorIllegalAddress, 700, "an illegal memory access was encountered") \
  F(cudaErrorLaunchOutOfResources, 701, "too many resources requested for launch") \
  F(cudaErrorLaunchTimeout, 702, "the launch timed out and was terminated") \
  F(cudaErrorPeerAccessAlreadyEnabled, 704, "peer access is already enabled") \
  F(cudaErrorPeerAccessNotEnabled, 705, "peer access has not been enabled") \
  F(cudaErrorSetOnActiveProcess, 708, "cannot set while device is active in this process") \
  F(cudaErrorAssert, 710, "device-side assert triggered") \
  F(cudaErrorHostMemoryAlreadyRegistered, 712, "part or all of the requested memory range is already mapped") \
  F(cudaErrorHostMemoryNotRegistered, 713, "pointer does not correspond to a registered memory region") \
  F(cudaErrorMisalignedAddress, 716, "misaligned address") \
  F(cudaErrorLaunchFailure, 719, "unspecified launch failure") \
  F(cudaErrorNotPermitted, 800, "operation not permitted") \
  F(cudaErrorNotSupported, 801, "operation not supported") \
  F(cudaErrorUnknown, 999, "unknown error")
typedef enum cudaError { __ENCKE_ERRORS(__ENCKE_ENUMERATOR) } cudaError_t;

// Each attribute, with its field of cudaDeviceProp.
#define __ENCKE_ATTRIBUTES(F) \
  F(cudaDevAttrMaxThreadsPerBlock, 1, maxThreadsPerBlock) \
  F(cudaDevAttrMaxBlockDimX, 2, maxThreadsDim[0]) \
  F(cudaDevAttrMaxBlockDimY, 3, maxThreadsDim[1]) \
  F(cudaDevAttrMaxBlockDimZ, 4, maxThreadsDim[2]) \
  F(cudaDevAttrMaxGridDimX, 5, maxGridSize[0]) \
  F(cudaDevAttrMaxGridDimY, 6, maxGridSize[1]) \
  F(cudaDevAttrMaxGridDimZ, 7, maxGridSize[2]) \
  F(cudaDevAttrMaxSharedMemoryPerBlock, 8, sharedMemPerBlock) \
  F(cudaDevAttrTotalConstantMemory, 9, totalConstMem) \
  F(cudaDevAttrWarpSize, 10, warpSize) \
  F(cudaDevAttrMaxPitch, 11, memPitch) \
  F(cudaDevAttrMaxRegistersPerBlock, 12, regsPerBlock) \
  F(cudaDevAttrClockRate, 13, clockRate) \
  F(cudaDevAttrTextureAlignment, 14, textureAlignment) \
  F(cudaDevAttrGpuOverlap, 15, deviceOverlap) \
  F(cudaDevAttrMultiProcessorCount, 16, multiProcessorCount) \
  F(cudaDevAttrKernelExecTimeout, 17, kernelExecTimeoutEnabled) \
  F(cudaDevAttrIntegrated, 18, integrated) \
  F(cudaDevAttrCanMapHostMemory, 19, canMapHostMemory) \
  F(cudaDevAttrComputeMode, 20, computeMode) \
  F(cudaDevAttrConcurrentKernels, 31, concurrentKernels) \
  F(cudaDevAttrEccEnabled, 32, ECCEnabled) \
  F(cudaDevAttrPciBusId, 33, pciBusID) \
  F(cudaDevAttrPciDeviceId, 34, pciDeviceID) \
  F(cudaDevAttrTccDriver, 35, tccDriver) \
  F(cudaDevAttrMemoryClockRate, 36, memoryClockRate) \
  F(cudaDevAttrGlobalMemoryBusWidth, 37, memoryBusWidth) \
  F(cudaDevAttrL2CacheSize, 38, l2CacheSize) \
  F(cudaDevAttrMaxThreadsPerMultiProcessor, 39, maxThreadsPerMultiProcessor) \
  F(cudaDevAttrAsyncEngineCount, 40, asyncEngineCount) \
  F(cudaDevAttrUnifiedAddressing, 41, unifiedAddressing) \
  F(cudaDevAttrPciDomainId, 50, pciDomainID) \
  F(cudaDevAttrTexturePitchAlignment, 51, texturePitchAlignment) \
  F(cudaDevAttrComputeCapabilityMajor, 75, major) \
  F(cudaDevAttrComputeCapabilityMinor, 76, minor) \
  F(cudaDevAttrStreamPrioritiesSupported, 78, streamPrioritiesSupported) \
  F(cudaDevAttrMaxSharedMemoryPerMultiprocessor, 81, sharedMemPerMultiprocessor) \
  F(cudaDevAttrMaxRegistersPerMultiprocessor, 82, regsPerMultiprocessor) \
  F(cudaDevAttrManagedMemory, 83, managedMemory) \
  F(cudaDevAttrIsMultiGpuBoard, 84, isMultiGpuBoard) \
  F(cudaDevAttrHostNativeAtomicSupported, 86, hostNativeAtomicSupported) \
  F(cudaDevAttrSingleToDoublePrecisionPerfRatio, 87, singleToDoublePrecisionPerfRatio) \
  F(cudaDevAttrPageableMemoryAccess, 88, pageableMemoryAccess) \
  F(cudaDevAttrConcurrentManagedAccess, 89, concurrentManagedAccess) \
  F(cudaDevAttrComputePreemptionSupported, 90, computePreemptionSupported) \
  F(cudaDevAttrCooperativeLaunch, 95, cooperativeLaunch) \
  F(cudaDevAttrMaxSharedMemoryPerBlockOptin, 97, sharedMemPerBlockOptin) \
  F(cudaDevAttrHostRegisterSupported, 99, hostRegisterSupported) \
  F(cudaDevAttrMaxBlocksPerMultiprocessor, 106, maxBlocksPerMultiProcessor) \
  F(cudaDevAttrMaxPersistingL2CacheSize, 108, persistingL2CacheMaxSize) \
  F(cudaDevAttrMaxAccessPolicyWindowSize, 109, accessPolicyMaxWindowSize) \
  F(cudaDevAttrMemoryPoolsSupported, 115, memoryPoolsSupported)
__ENCKE_ENUM(cudaDeviceAttr, __ENCKE_ATTRIBUTES(__ENCKE_ENUMERATOR))

typedef struct CUuuid_st { char bytes[16]; } cudaUUID_t;

// It also has the fields that CUDA 13 dropped.
typedef struct cudaDeviceProp {
  char name[256];
  cudaUUID_t uuid;
  size_t totalGlobalMem, sharedMemPerBlock, totalConstMem, memPitch, textureAlignment,
      texturePitchAlignment, surfaceAlignment, sharedMemPerMultiprocessor, sharedMemPerBlockOptin,
      reservedSharedMemPerBlock;
  int maxThreadsDim[3], maxGridSize[3], maxTexture1D, maxTexture2D[2], maxTexture3D[3],
      maxTexture1DLayered[2], maxTexture2DLayered[3], maxThreadsPerBlock, warpSize, regsPerBlock,
      clockRate, deviceOverlap, multiProcessorCount, kernelExecTimeoutEnabled, integrated,
      canMapHostMemory, computeMode, concurrentKernels, ECCEnabled, pciBusID, pciDeviceID,
      tccDriver, memoryClockRate, memoryBusWidth, l2CacheSize, maxThreadsPerMultiProcessor,
      asyncEngineCount, unifiedAddressing, pciDomainID, major, minor, streamPrioritiesSupported,
      regsPerMultiprocessor, managedMemory, isMultiGpuBoard, hostNativeAtomicSupported,
      singleToDoublePrecisionPerfRatio, pageableMemoryAccess, concurrentManagedAccess,
      computePreemptionSupported, cooperativeLaunch, hostRegisterSupported,
      maxBlocksPerMultiProcessor, persistingL2CacheMaxSize, accessPolicyMaxWindowSize,
      memoryPoolsSupported;
} cudaDeviceProp;

typedef struct cudaFuncAttributes {
  size_t sharedSizeBytes, constSizeBytes, localSizeBytes;
  int maxThreadsPerBlock, numRegs, ptxVersion, binaryVersion, maxDynamicSharedSizeBytes;
} cudaFuncAttributes;

typedef struct CUstream_st* cudaStream_t;
typedef struct CUevent_st* cudaEvent_t;
typedef struct CUmemPoolHandle_st* cudaMemPool_t;
typedef struct cudaArray cudaArray;
typedef cudaArray* cudaArray_t;
typedef const cudaArray* cudaArray_const_t;
typedef unsigned long long cudaTextureObject_t;
typedef unsigned long long cudaSurfaceObject_t;
typedef unsigned long long CUtexObject;
typedef unsigned long long CUsurfObject;
typedef void (*cudaHostFn_t)(void* data);
typedef void (*cudaStreamCallback_t)(cudaStream_t stream, cudaError_t status, void* data);

#define cudaStreamLegacy ((cudaStream_t)1)
#define cudaStreamPerThread ((cudaStream_t)2)
#define cudaCpuDeviceId (-1)
#define cudaInvalidDeviceId (-2)
enum {
  cudaStreamDefault = 0, cudaStreamNonBlocking = 1,
  cudaEventDefault = 0, cudaEventBlockingSync = 1, cudaEventDisableTiming = 2, cudaEventWaitDefault = 0,
  cudaHostAllocDefault = 0, cudaHostAllocPortable = 1, cudaHostAllocMapped = 2, cudaHostAllocWriteCombined = 4,
  cudaHostRegisterDefault = 0, cudaHostRegisterPortable = 1, cudaHostRegisterMapped = 2, cudaHostRegisterReadOnly = 8,
  cudaMemAttachGlobal = 1, cudaMemAttachHost = 2, cudaMemAttachSingle = 4,
  cudaDeviceScheduleAuto = 0, cudaDeviceScheduleSpin = 1, cudaDeviceScheduleYield = 2,
  cudaDeviceScheduleBlockingSync = 4, cudaDeviceBlockingSync = 4, cudaDeviceMapHost = 8, cudaDeviceLmemResizeToMax = 16,
  cudaArrayDefault = 0, cudaArrayLayered = 1, cudaArraySurfaceLoadStore = 2, cudaArrayCubemap = 4, cudaArrayTextureGather = 8,
  cudaSharedmemCarveoutDefault = -1, cudaSharedmemCarveoutMaxL1 = 0, cudaSharedmemCarveoutMaxShared = 100
};

__ENCKE_ENUM(cudaMemcpyKind, cudaMemcpyHostToHost, cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost,
             cudaMemcpyDeviceToDevice, cudaMemcpyDefault)
__ENCKE_ENUM(cudaComputeMode, cudaComputeModeDefault, cudaComputeModeExclusive, cudaComputeModeProhibited,
             cudaComputeModeExclusiveProcess)
__ENCKE_ENUM(cudaLimit, cudaLimitStackSize, cudaLimitPrintfFifoSize, cudaLimitMallocHeapSize,
             cudaLimitDevRuntimeSyncDepth, cudaLimitDevRuntimePendingLaunchCount,
             cudaLimitMaxL2FetchGranularity, cudaLimitPersistingL2CacheSize)
__ENCKE_ENUM(cudaFuncCache, cudaFuncCachePreferNone, cudaFuncCachePreferShared, cudaFuncCachePreferL1,
             cudaFuncCachePreferEqual)
__ENCKE_ENUM(cudaSharedMemConfig, cudaSharedMemBankSizeDefault, cudaSharedMemBankSizeFourByte,
             cudaSharedMemBankSizeEightByte)
__ENCKE_ENUM(cudaFuncAttribute, cudaFuncAttributeMaxDynamicSharedMemorySize = 8,
             cudaFuncAttributePreferredSharedMemoryCarveout)
__ENCKE_ENUM(cudaMemoryType, cudaMemoryTypeUnregistered, cudaMemoryTypeHost, cudaMemoryTypeDevice,
             cudaMemoryTypeManaged)
__ENCKE_ENUM(cudaMemoryAdvise, cudaMemAdviseSetReadMostly = 1, cudaMemAdviseUnsetReadMostly,
             cudaMemAdviseSetPreferredLocation, cudaMemAdviseUnsetPreferredLocation,
             cudaMemAdviseSetAccessedBy, cudaMemAdviseUnsetAccessedBy)
__ENCKE_ENUM(cudaMemLocationType, cudaMemLocationTypeInvalid, cudaMemLocationTypeDevice, cudaMemLocationTypeHost)
__ENCKE_ENUM(cudaMemPoolAttr, cudaMemPoolAttrReleaseThreshold = 4)
__ENCKE_ENUM(cudaAccessProperty, cudaAccessPropertyNormal, cudaAccessPropertyStreaming, cudaAccessPropertyPersisting)
__ENCKE_ENUM(cudaStreamAttrID, cudaStreamAttributeAccessPolicyWindow = 1)
__ENCKE_ENUM(cudaRoundMode, cudaRoundNearest, cudaRoundZero, cudaRoundPosInf, cudaRoundMinInf)
__ENCKE_ENUM(cudaChannelFormatKind, cudaChannelFormatKindSigned, cudaChannelFormatKindUnsigned,
             cudaChannelFormatKindFloat, cudaChannelFormatKindNone)
__ENCKE_ENUM(cudaResourceType, cudaResourceTypeArray, cudaResourceTypeLinear = 2, cudaResourceTypePitch2D)
__ENCKE_ENUM(cudaTextureAddressMode, cudaAddressModeWrap, cudaAddressModeClamp, cudaAddressModeMirror,
             cudaAddressModeBorder)
__ENCKE_ENUM(cudaTextureFilterMode, cudaFilterModePoint, cudaFilterModeLinear)
__ENCKE_ENUM(cudaTextureReadMode, cudaReadModeElementType, cudaReadModeNormalizedFloat)
__ENCKE_ENUM(cudaSurfaceBoundaryMode, cudaBoundaryModeZero, cudaBoundaryModeClamp, cudaBoundaryModeTrap)

typedef struct cudaExtent { size_t width, height, depth; } cudaExtent;
typedef struct cudaPos { size_t x, y, z; } cudaPos;
typedef struct cudaPitchedPtr { void* ptr; size_t pitch, xsize, ysize; } cudaPitchedPtr;
typedef struct cudaChannelFormatDesc { int x, y, z, w; cudaChannelFormatKind f; } cudaChannelFormatDesc;
__ENCKE_MAKER(cudaExtent, (size_t width, size_t height, size_t depth), width, height, depth)
__ENCKE_MAKER(cudaPos, (size_t x, size_t y, size_t z), x, y, z)
__ENCKE_MAKER(cudaPitchedPtr, (void* data, size_t pitch, size_t width, size_t height), data, pitch, width, height)

typedef struct cudaMemLocation { cudaMemLocationType type; int id; } cudaMemLocation;
typedef struct cudaPointerAttributes {
  cudaMemoryType type;
  int device;
  void* devicePointer;
  void* hostPointer;
} cudaPointerAttributes;
typedef struct cudaAccessPolicyWindow {
  void* base_ptr;
  size_t num_bytes;
  float hitRatio;
  cudaAccessProperty hitProp, missProp;
} cudaAccessPolicyWindow;
typedef union cudaStreamAttrValue { cudaAccessPolicyWindow accessPolicyWindow; } cudaStreamAttrValue;

typedef struct cudaMemcpy3DParms {
  cudaArray_t srcArray;
  cudaPos srcPos;
  cudaPitchedPtr srcPtr;
  cudaArray_t dstArray;
  cudaPos dstPos;
  cudaPitchedPtr dstPtr;
  cudaExtent extent;
  cudaMemcpyKind kind;
} cudaMemcpy3DParms;

typedef struct cudaResourceDesc {
  cudaResourceType resType;
  union {
    struct { cudaArray_t array; } array;
    struct { void* devPtr; cudaChannelFormatDesc desc; size_t sizeInBytes; } linear;
    struct { void* devPtr; cudaChannelFormatDesc desc; size_t width, height, pitchInBytes; } pitch2D;
  } res;
} cudaResourceDesc;
// There are no views, so only a null pointer can be given.
typedef struct cudaResourceViewDesc cudaResourceViewDesc;

typedef struct cudaTextureDesc {
  cudaTextureAddressMode addressMode[3];
  cudaTextureFilterMode filterMode;
  cudaTextureReadMode readMode;
  float borderColor[4];
  int normalizedCoords;
} cudaTextureDesc;
