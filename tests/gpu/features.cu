// What the GPU tests need beside the examples.
extern "C" __global__ void speak(int word) { printf("word %d\n", word); }

extern "C" __global__ void crash(int* out) { out[(1LL << 44) + threadIdx.x] = 1; }

extern "C" __global__ void spin(volatile int* flag) {
  while (*flag == 0) {
  }
}

extern "C" __global__ void add_one(unsigned* x) {
  x[static_cast<size_t>(blockIdx.x) * blockDim.x + threadIdx.x] += 1;
}

namespace tables {
__constant__ int weights[4];

__global__ void weigh(int* out) { out[threadIdx.x] = weights[threadIdx.x]; }
}  // namespace tables

// Reverses n words through dynamic shared memory.
__global__ void reverse(int n, int* x) {
  extern __shared__ int words[];
  for (int i = threadIdx.x; i < n; i += blockDim.x) words[i] = x[i];
  __syncthreads();
  for (int i = threadIdx.x; i < n; i += blockDim.x) x[i] = words[n - 1 - i];
}
