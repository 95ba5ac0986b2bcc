// cuda_runtime.h: the runtime API with its overloads for C++, and what device code has.
#pragma once

#define __CUDA_RUNTIME_H__

#if defined(__CUDACC__) && !defined(__CUDACC_RTC__)
#include <stddef.h>

#include "qualifiers.cuh"

// The device's overloads come first, so that namespace std gets them too.
extern "C" {
__device__ int printf(const char*, ...);
__device__ void* malloc(size_t) noexcept;
__device__ void free(void*) noexcept;
__device__ void* memcpy(void*, const void*, size_t) noexcept;
__device__ void* memset(void*, int, size_t) noexcept;
__device__ long clock() noexcept;
__device__ int abs(int) noexcept;
__device__ long labs(long) noexcept;
__device__ long long llabs(long long) noexcept;
__device__ void __assert_fail(const char*, const char*, unsigned, const char*) noexcept;
}
namespace std {
__device__ long abs(long);
__device__ long long abs(long long);
}  // namespace std

#include <assert.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <limits>
#include <new>
#ifdef __GLIBCXX__
#include <bits/stl_algobase.h>
#endif
// All of this is for the device too. What it includes, and is not mathematics, is above.
#pragma clang force_cuda_host_device begin
#include <math.h>
#pragma clang force_cuda_host_device end

#include "device.cuh"

#ifndef __CUDA_ARCH__
extern "C" const char encke_cc_objects_need_the_runtime_of_encke;
__attribute__((used)) static const char* const __encke_runtime = &encke_cc_objects_need_the_runtime_of_encke;
#endif
#endif

#include "runtime_api.cuh"

#ifdef __cplusplus
extern "C++" {

template <class T> cudaError_t cudaMalloc(T** pointer, size_t bytes) { return cudaMalloc((void**)pointer, bytes); }
template <class T> cudaError_t cudaMallocAsync(T** pointer, size_t bytes, cudaStream_t stream) {
  return cudaMallocAsync((void**)pointer, bytes, stream);
}
template <class T> cudaError_t cudaMallocPitch(T** pointer, size_t* pitch, size_t width, size_t height) {
  return cudaMallocPitch((void**)pointer, pitch, width, height);
}
template <class T> cudaError_t cudaMallocManaged(T** pointer, size_t bytes, unsigned flags = cudaMemAttachGlobal) {
  return cudaMallocManaged((void**)pointer, bytes, flags);
}
template <class T> cudaError_t cudaHostAlloc(T** pointer, size_t bytes, unsigned flags) {
  return cudaHostAlloc((void**)pointer, bytes, flags);
}
template <class T> cudaError_t cudaMallocHost(T** pointer, size_t bytes, unsigned flags = 0) {
  return cudaHostAlloc((void**)pointer, bytes, flags);
}
template <class T> cudaError_t cudaHostGetDevicePointer(T** on_device, void* pointer, unsigned flags) {
  return cudaHostGetDevicePointer((void**)on_device, pointer, flags);
}
inline cudaError_t cudaEventCreate(cudaEvent_t* event, unsigned flags) { return cudaEventCreateWithFlags(event, flags); }

// A variable is given by its name. The same functions in C take its address.
#define __ENCKE_SYMBOL (const void*)__builtin_addressof(symbol)
template <class T> cudaError_t cudaGetSymbolAddress(void** pointer, const T& symbol) {
  return cudaGetSymbolAddress(pointer, __ENCKE_SYMBOL);
}
template <class T> cudaError_t cudaGetSymbolSize(size_t* bytes, const T& symbol) {
  return cudaGetSymbolSize(bytes, __ENCKE_SYMBOL);
}
template <class T>
cudaError_t cudaMemcpyToSymbol(const T& symbol, const void* from, size_t bytes, size_t offset = 0,
                               cudaMemcpyKind kind = cudaMemcpyHostToDevice) {
  return cudaMemcpyToSymbol(__ENCKE_SYMBOL, from, bytes, offset, kind);
}
template <class T>
cudaError_t cudaMemcpyToSymbolAsync(const T& symbol, const void* from, size_t bytes, size_t offset = 0,
                                    cudaMemcpyKind kind = cudaMemcpyHostToDevice, cudaStream_t stream = 0) {
  return cudaMemcpyToSymbolAsync(__ENCKE_SYMBOL, from, bytes, offset, kind, stream);
}
template <class T>
cudaError_t cudaMemcpyFromSymbol(void* to, const T& symbol, size_t bytes, size_t offset = 0,
                                 cudaMemcpyKind kind = cudaMemcpyDeviceToHost) {
  return cudaMemcpyFromSymbol(to, __ENCKE_SYMBOL, bytes, offset, kind);
}
template <class T>
cudaError_t cudaMemcpyFromSymbolAsync(void* to, const T& symbol, size_t bytes, size_t offset = 0,
                                      cudaMemcpyKind kind = cudaMemcpyDeviceToHost, cudaStream_t stream = 0) {
  return cudaMemcpyFromSymbolAsync(to, __ENCKE_SYMBOL, bytes, offset, kind, stream);
}

template <class F>
cudaError_t cudaLaunchKernel(F* kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes = 0,
                             cudaStream_t stream = 0) {
  return cudaLaunchKernel((const void*)kernel, grid, block, arguments, shared_bytes, stream);
}
template <class F> cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, F* kernel) {
  return cudaFuncGetAttributes(attributes, (const void*)kernel);
}
template <class F> cudaError_t cudaFuncSetAttribute(F* kernel, cudaFuncAttribute attribute, int value) {
  return cudaFuncSetAttribute((const void*)kernel, attribute, value);
}
template <class F> cudaError_t cudaFuncSetCacheConfig(F* kernel, cudaFuncCache preference) {
  return cudaFuncSetCacheConfig((const void*)kernel, preference);
}
template <class F> cudaError_t cudaFuncSetSharedMemConfig(F* kernel, cudaSharedMemConfig banks) {
  return cudaFuncSetSharedMemConfig((const void*)kernel, banks);
}
template <class F>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, F* kernel, int block_threads, size_t shared_bytes) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, (const void*)kernel, block_threads, shared_bytes);
}
// Every GPU runs blocks of 256 threads, and the program may yet move to any.
template <class F>
cudaError_t cudaOccupancyMaxPotentialBlockSize(int* blocks, int* block_threads, F* kernel, size_t shared_bytes = 0,
                                               int most_threads = 0) {
  *block_threads = most_threads > 0 && most_threads < 256 ? most_threads : 256;
  int processors = 0;
  cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0);
  const cudaError_t error = cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, *block_threads, shared_bytes);
  *blocks *= processors;
  return error;
}

// The forms from before CUDA 13.
inline cudaError_t cudaMemPrefetchAsync(const void* pointer, size_t bytes, int, cudaStream_t stream = 0) {
  return cudaMemPrefetchAsync(pointer, bytes, cudaMemLocation(), 0, stream);
}
inline cudaError_t cudaMemAdvise(const void* pointer, size_t bytes, cudaMemoryAdvise advice, int) {
  return cudaMemAdvise(pointer, bytes, advice, cudaMemLocation());
}

template <class T> cudaChannelFormatDesc cudaCreateChannelDesc() {
  typedef typename __encke_channel<T>::type Channel;
  const int bits = 8 * sizeof(Channel), channels = sizeof(T) / sizeof(Channel);
  const cudaChannelFormatKind kind = Channel(0.5) != 0   ? cudaChannelFormatKindFloat
                                     : Channel(-1) < 0 ? cudaChannelFormatKindSigned
                                                       : cudaChannelFormatKindUnsigned;
  return cudaCreateChannelDesc(bits, bits * (channels > 1), bits * (channels > 2), bits * (channels > 3), kind);
}
inline cudaChannelFormatDesc cudaCreateChannelDescHalf() { return cudaCreateChannelDesc(16, 0, 0, 0, cudaChannelFormatKindFloat); }
inline cudaChannelFormatDesc cudaCreateChannelDescHalf2() { return cudaCreateChannelDesc(16, 16, 0, 0, cudaChannelFormatKindFloat); }
inline cudaChannelFormatDesc cudaCreateChannelDescHalf4() { return cudaCreateChannelDesc(16, 16, 16, 16, cudaChannelFormatKindFloat); }

}
#endif
