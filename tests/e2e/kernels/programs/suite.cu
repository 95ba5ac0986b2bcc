/* In the manner of a benchmark suite: globals with the names of the kernel's parameters, a shared
   header, OpenMP for the reference, and cuBLAS for comparison. */
#include <cublas_v2.h>
#include <cuda.h>
#include <omp.h>
#include <stdio.h>

#include "common/bench.h"

#ifdef WG_SIZE
#define BLOCK WG_SIZE
#else
#define BLOCK 16
#endif

int rows, cols;
cell **grid, *next;
FILE* out = stdout;
const char* usage = "usage: suite ROWS COLS";
static cublasHandle_t handle;
dim3 block(BLOCK, BLOCK);
void (*report)(const char*) = NULL;

__constant__ DATA_TYPE loss[2] = {0.5f, 0.25f};

void init(int argc, char* argv[]);

void tile(int row) {
  fprintf(out, "row %d\n", row);
  if (row > 0) tile(row - 1);
}

void reference(cell* next) {
#pragma omp parallel for schedule(static)
  for (int i = 0; i < rows * cols; i++) next[i].heat = blend(next[i].heat, omp_get_wtime());
#define AT(row, col) ((row) * cols + (col))
}

__global__ void relax(int rows, int cols, const cell* grid, cell* next) {
  __shared__ DATA_TYPE tile[BLOCK][BLOCK];
  const int row = blockIdx.y * BLOCK + threadIdx.y, col = blockIdx.x * BLOCK + threadIdx.x;
  DATA_TYPE init = row < rows && col < cols ? grid[AT(row, col)].heat : 0;
  tile[threadIdx.y][threadIdx.x] = init;
  __syncthreads();
  if (row >= rows || col >= cols || grid[AT(row, col)].kind == WALL) return;
  next[AT(row, col)].heat = blend(init, tile[threadIdx.y][threadIdx.x ^ 1]) * loss[0];
}

void init(int argc, char* argv[]) {
  if (argc != 3) {
    puts(usage);
    exit(1);
  }
  rows = atoi(argv[1]), cols = atoi(argv[2]);
  cublasCreate(&handle);
  tile(rows);
}

int main(int argc, char* argv[]) {
  init(argc, argv);
  cudaMallocManaged(&next, rows * cols * sizeof(cell));
  relax<<<dim3(cols / BLOCK, rows / BLOCK), block>>>(rows, cols, *grid, next);
#ifdef VERIFY
  reference(next);
#endif
}
