// Counts each value among the n bytes of data, and adds the counts to the 256 bins.
// Any launch covers all of the data. A block counts in shared memory, where atomics are cheap.
//
//   encke run histogram.cu --grid 64 --block 256 --arg n=1000000 --arg data=@bytes.npy \
//       --arg bins=zeros:256 --out bins=bins.npy
#include "grid.cuh"

constexpr unsigned kBins = 256;

__global__ void histogram(int n, const unsigned char* data, unsigned* bins) {
  __shared__ unsigned counts[kBins];
  for (unsigned bin = threadIdx.x; bin < kBins; bin += blockDim.x) counts[bin] = 0;
  __syncthreads();
  for (long long i = thread_index(); i < n; i += thread_count()) atomicAdd(&counts[data[i]], 1u);
  __syncthreads();
  for (unsigned bin = threadIdx.x; bin < kBins; bin += blockDim.x) {
    atomicAdd(&bins[bin], counts[bin]);
  }
}
