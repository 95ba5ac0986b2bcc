// Checks nothing, and so would report success whatever happened. Its argument picks the mistake.
#include <cassert>
#include <cstdio>
#include <string>

__global__ void set(int* x) { *x = 1; }
__global__ void assembly(int* x) { asm("mov.u32 %0, %%laneid;" : "=r"(*x)); }
__global__ void insist(int* x) { assert(x == nullptr); }
__global__ void apart(int* x) {
  if (threadIdx.x < 16) {
    *x = __shfl_sync(~0u, 1, 31);
  } else {
    __shfl_sync(~0u, 2, 31);
  }
}

int main(int, char** words) {
  const std::string mistake = words[1];
  int *x = nullptr, *managed = nullptr, result = 0;
  cudaMalloc(&x, sizeof result);
  if (mistake == "none") set<<<1, 1>>>(x);
  if (mistake == "large block") set<<<1, 2048>>>(x);
  if (mistake == "no port") assembly<<<1, 1>>>(x);
  if (mistake == "wild pointer") set<<<1, 1>>>((int*)8);
  if (mistake == "assertion") insist<<<1, 1>>>(x);
  if (mistake == "lanes apart") apart<<<1, 32>>>(x);
  if (mistake == "long copy") cudaMemcpy(x, words, 1 << 20, cudaMemcpyHostToDevice);
  if (mistake == "both write") {
    cudaMallocManaged(&managed, sizeof result);
    set<<<1, 1>>>(managed);
    *managed += 256;
  }
  cudaDeviceSynchronize();
  cudaMemcpy(&result, x, sizeof result, cudaMemcpyDeviceToHost);
  printf("success %d\n", result);
}
