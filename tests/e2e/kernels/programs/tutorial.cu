// A first CUDA program: plain C on the host, with a macro that checks each call.
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include "cuda_runtime.h"
#include "device_launch_parameters.h"

#define CHECK(call)                                                        \
  do {                                                                     \
    cudaError_t status = (call);                                           \
    if (status != cudaSuccess) fail(status, __FILE__, __LINE__);           \
  } while (0)

const int threads = 256;
int n = 1 << 20;
struct timeval start, stop;

static inline void fail(cudaError_t status, const char* file, int line) {
  fprintf(stderr, "%s:%d: %s\n", file, line, cudaGetErrorString(status));
  exit(EXIT_FAILURE);
}

void wave(float* y, int n) {
  for (int i = 0; i < n; i++) y[i] = sin(2 * M_PI * i / n);
}

__global__ void wave(float* y, uint n, float limit) {
  size_t i = blockIdx.x * (size_t)threads + threadIdx.x;
  assert(n > 0 && n < INT_MAX);
  if (i == 0) printf("%u points\n", n);
  if (i < n) y[i] = fminf(sinf(2 * M_PI * i / n), limit < FLT_MAX ? limit : INFINITY);
}

int main(int argc, char** argv) {
  float *device, *host = (float*)malloc(n * sizeof(float));
  CHECK(cudaMalloc((void**)&device, n * sizeof(float)));
  gettimeofday(&start, NULL);
  wave<<<(n + threads - 1) / threads, threads>>>(device, n, 1.0f);
  CHECK(cudaMemcpy(host, device, n * sizeof(float), cudaMemcpyDeviceToHost));
  gettimeofday(&stop, NULL);
  wave(host, n);
  return cudaFree(device) != cudaSuccess;
}
