// A thread's place in a one-dimensional grid.
#pragma once

__device__ inline long long thread_index() {
  return static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x;
}

__device__ inline long long thread_count() {
  return static_cast<long long>(gridDim.x) * blockDim.x;
}
