// For each line of its input, adds to a variable and through a pointer in a struct, and prints both.
#include <cstdio>

struct Sums {
  int* last;
};
__constant__ int step = 1;
__device__ int rounds = 10;

__global__ void add(const int* first, Sums sums) { *sums.last += *first + step, ++rounds; }

int main() {
  int *x = nullptr, values[4] = {7, 2, 0, 0}, counted = 0;
  cudaMalloc(&x, sizeof values);
  cudaMemcpy(x, values, sizeof values, cudaMemcpyHostToDevice);
  cudaMemcpyToSymbol(step, &values[0], sizeof(int));
  while (getchar() == '\n') {
    add<<<1, 1>>>(x + 1, {x + 3});
    cudaMemcpy(&values[3], x + 3, sizeof(int), cudaMemcpyDeviceToHost);
    cudaMemcpyFromSymbol(&counted, rounds, sizeof counted);
    printf("%d %d\n", values[3], counted);
    fflush(stdout);
  }
}
