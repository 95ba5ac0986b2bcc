// Heat spreading along a rod: an ordinary CUDA program, which knows nothing of Encke.
//
//   encke cc -O2 heat.cu -o heat && ./heat
#include <cmath>
#include <cstdio>
#include <utility>
#include <vector>

constexpr int kPoints = 1 << 16;
constexpr int kSteps = 200;

__constant__ float rate;

__host__ __device__ float next(const float* u, int i, float by) {
  return i == 0 || i == kPoints - 1 ? u[i] : u[i] + by * (u[i - 1] - 2 * u[i] + u[i + 1]);
}

__global__ void diffuse(const float* u, float* v) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  v[i] = next(u, i, rate);
}

int main() {
  constexpr size_t kBytes = kPoints * sizeof(float);
  const float by = 0.25f;
  std::vector<float> expected(kPoints), spare(kPoints), found(kPoints);
  expected[kPoints / 2] = 1000;

  float *u = nullptr, *v = nullptr;
  cudaMalloc(&u, kBytes);
  cudaMalloc(&v, kBytes);
  cudaMemcpy(u, expected.data(), kBytes, cudaMemcpyHostToDevice);
  cudaMemcpyToSymbol(rate, &by, sizeof by);
  for (int step = 0; step < kSteps; ++step) {
    diffuse<<<kPoints / 256, 256>>>(u, v);
    std::swap(u, v);
    for (int i = 0; i < kPoints; ++i) spare[i] = next(expected.data(), i, by);
    expected.swap(spare);
  }
  const cudaError_t error = cudaMemcpy(found.data(), u, kBytes, cudaMemcpyDeviceToHost);
  if (error != cudaSuccess) return std::puts(cudaGetErrorString(error)), 1;

  for (int i = 0; i < kPoints; ++i) {
    if (std::fabs(found[i] - expected[i]) > 1e-3f) return std::printf("point %d differs\n", i), 1;
  }
  std::printf("The middle is at %.3f, as on the host.\n", found[kPoints / 2]);
}
