// c = a b, for row-major a (m by k), b (k by n) and c (m by n), a tile at a time.
// The local size is TILE,TILE and the global size is n,m, each rounded up to a multiple of TILE.
//
//   encke run matmul.cl --global 512,512 --local 16,16 --arg m=500 --arg n=500 --arg k=300 \
//       --arg a=@a.npy --arg b=@b.npy --arg c=zeros:500,500 --out c=c.npy
#ifndef TILE
#define TILE 16
#endif

__kernel __attribute__((reqd_work_group_size(TILE, TILE, 1))) void matmul(
    int m, int n, int k, __global const float* a, __global const float* b, __global float* c) {
  __local float a_tile[TILE][TILE];
  __local float b_tile[TILE][TILE];
  const int x = get_local_id(0);
  const int y = get_local_id(1);
  const long column = get_global_id(0);
  const long row = get_global_id(1);

  float sum = 0.0f;
  for (long start = 0; start < k; start += TILE) {
    a_tile[y][x] = row < m && start + x < k ? a[row * k + start + x] : 0.0f;
    b_tile[y][x] = column < n && start + y < k ? b[(start + y) * n + column] : 0.0f;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = 0; i < TILE; ++i) sum += a_tile[y][i] * b_tile[i][x];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (row < m && column < n) c[row * n + column] = sum;
}
