// A kernel fails an assertion before it writes its result. The first argument picks the memory
// that it would write, and the second whether the program asks for the error.
#include <cassert>
#include <cstdio>
#include <string>

__global__ void insist(int* x) {
  assert(x == nullptr);
  *x = 1;
}

int main(int, char** words) {
  const std::string memory = words[1];
  int* x = nullptr;
  if (memory == "device") cudaMalloc(&x, sizeof *x);
  if (memory == "managed") cudaMallocManaged(&x, sizeof *x);
  if (memory == "pinned") cudaMallocHost(&x, sizeof *x);
  insist<<<1, 1>>>(x);
  cudaDeviceSynchronize();
  if (std::string(words[2]) == "asks") puts(cudaGetErrorName(cudaGetLastError()));
  memory == "pinned" ? cudaFreeHost(x) : cudaFree(x);
}
