// c = a b, for row-major a (m by k), b (k by n) and c (m by n), a tile at a time.
// The block is TILE,TILE and the grid is n,m, each divided by TILE and rounded up.
//
//   encke run matmul.cu --grid 32,32 --block 16,16 --arg m=500 --arg n=500 --arg k=300 \
//       --arg a=@a.npy --arg b=@b.npy --arg c=zeros:500,500 --out c=c.npy
#ifndef TILE
#define TILE 16
#endif

__global__ void matmul(int m, int n, int k, const float* a, const float* b, float* c) {
  __shared__ float a_tile[TILE][TILE];
  __shared__ float b_tile[TILE][TILE];
  const int x = threadIdx.x;
  const int y = threadIdx.y;
  const long long column = blockIdx.x * TILE + x;
  const long long row = blockIdx.y * TILE + y;

  float sum = 0.0f;
  for (long long start = 0; start < k; start += TILE) {
    a_tile[y][x] = row < m && start + x < k ? a[row * k + start + x] : 0.0f;
    b_tile[y][x] = column < n && start + y < k ? b[(start + y) * n + column] : 0.0f;
    __syncthreads();
    for (int i = 0; i < TILE; ++i) sum += a_tile[y][i] * b_tile[i][x];
    __syncthreads();
  }
  if (row < m && column < n) c[row * n + column] = sum;
}
