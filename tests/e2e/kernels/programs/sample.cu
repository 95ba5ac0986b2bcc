// In the manner of a vendor's sample: a template kernel, cooperative groups, halves, and helper
// headers that are not at hand.
#include <cooperative_groups.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <helper_cuda.h>
#include <helper_functions.h>
#include <math_constants.h>

#if CUDART_VERSION < 9000
#error this needs a later toolkit
#endif

namespace cg = cooperative_groups;

template <class T>
struct Scratch {
  __device__ inline operator T*() {
    extern __shared__ int memory[];
    return (T*)memory;
  }
};

extern "C" bool isPowerOfTwo(unsigned x);

template <class T, unsigned Size>
__global__ void __launch_bounds__(Size) largest(const half* in, T* out, unsigned n) {
  cg::thread_block block = cg::this_thread_block();
  T* best = Scratch<T>();
  const unsigned i = blockIdx.x * Size + threadIdx.x;
  best[threadIdx.x] = i < n ? __half2float(in[i]) : -CUDART_INF_F;
  for (unsigned step = Size / 2; step > 0; step >>= 1) {
    cg::sync(block);
    if (threadIdx.x < step) best[threadIdx.x] = max(best[threadIdx.x], best[threadIdx.x + step]);
  }
  if (threadIdx.x == 0) out[blockIdx.x] = best[0];
}

template <class T>
void largest(int blocks, const half* in, T* out, unsigned n) {
  StopWatchInterface* timer = nullptr;
  sdkCreateTimer(&timer);
  largest<T, 128><<<blocks, 128, 128 * sizeof(T)>>>(in, out, n);
  getLastCudaError("the launch failed");
}

template void largest<int>(int, const half*, int*, unsigned);

__host__ int main(int argc, char** argv) try {
  findCudaDevice(argc, (const char**)argv);
  largest<float, 64><<<1, 64, 256>>>(nullptr, nullptr, 0);
} catch (const std::exception& error) {
  return EXIT_FAILURE;
} catch (...) {
  throw;
}
