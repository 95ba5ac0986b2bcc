// Barriers, which some threads leave before. Blocks have 16 threads.
#include <cooperative_groups.h>
namespace cg = cooperative_groups;

template <class T> struct Dynamic {
  __device__ operator T*() {
    extern __shared__ int memory[];
    return (T*)memory;
  }
};

// Over the first `count` threads.
__device__ int block_sum(cg::thread_block block, int value, int count) {
  __shared__ int terms[16];
  const int lane = block.thread_rank();
  block.sync();
  terms[lane] = value;
  for (int half = 8; half > 0; half >>= 1) {
    cg::sync(block);
    if (lane < half && lane + half < count) terms[lane] += terms[lane + half];
  }
  __syncthreads();
  return terms[0];
}

// A scan between two buffers, then conditions that every thread works out alike.
__global__ void together(const int* in, int* out) {
  int i;
  int* from = Dynamic<int>();
  int* to = from + blockDim.x;
  for (i = threadIdx.x; i < 16; i += blockDim.x) from[i] = in[blockIdx.x * 16 + i];
  for (i = 1; i < blockDim.x; i *= 2) {
    __syncthreads();
    to[threadIdx.x] = from[threadIdx.x] + (threadIdx.x >= i ? from[threadIdx.x - i] : 0);
    int* held = from;
    from = to;
    to = held;
  }
  int value = from[threadIdx.x];
  while (block_sum(cg::this_thread_block(), value, 16) > 100) value /= 2;
  const int odd = __syncthreads_count(value & 1);
  out[blockIdx.x * 16 + threadIdx.x] = value + 1000 * odd + 100000 * __syncthreads_and(odd > 8);
}

// Each round reverses what a block has, and adds the block's sum.
__global__ void early(int n, int rounds, int* x) {
  __shared__ int tile[16];
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const int count = min(16, n - (int)blockIdx.x * 16);
  int value = x[i];
  for (int round = 0;; ++round) {
    if (round == rounds) break;
    tile[threadIdx.x] = value;
    __syncthreads();
    value = tile[count - 1 - threadIdx.x];
    value += block_sum(cg::this_thread_block(), value, count);
  }
  x[i] = value;
}

// Reverses each 16 elements, through global memory.
__global__ void strided(int n, int* scratch, int* x) {
  if (threadIdx.x < 16) {
    for (int i = blockIdx.x * 16 + threadIdx.x; i < n; i += gridDim.x * 16) {
      const int start = i - threadIdx.x;
      scratch[i] = x[i];
      __syncthreads();
      x[i] = scratch[min(start + 16, n) - 1 - threadIdx.x];
    }
  }
}

__global__ void uneven(int* x) {
  __shared__ int left;
  int sum = 0;
  if (threadIdx.x == 0) left = 5;
  __syncthreads();
  while (left > 0) {
    __syncthreads();
    if (threadIdx.x == 0) --left;
    __syncthreads();
    if (threadIdx.x < 8) sum += gridDim.x;
  }
  x[blockIdx.x * 16 + threadIdx.x] = sum;
}
