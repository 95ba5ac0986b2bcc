// C = A B for square matrices whose side is a multiple of TILE and of DEPTH, to be tuned:
//
//   encke tune matmul.cl --tune TILE=8,16,32,64 --tune DEPTH=4,8,16,32 \
//     --tune WIDTH=1,2,4,8 --tune HEIGHT=1,2,4,8 --global 512/WIDTH,512/HEIGHT \
//     --local TILE/WIDTH,TILE/HEIGHT --arg n=512 --arg a=@a.npy --arg b=@b.npy --arg c=like:a
//
// A group makes one tile of C, in steps of DEPTH. Each work-item makes WIDTH by HEIGHT elements.
#define COLUMNS (TILE / WIDTH)
#define ROWS (TILE / HEIGHT)

kernel void matmul(int n, global const float* a, global const float* b, global float* c) {
  local float left[TILE][DEPTH];
  local float right[DEPTH][TILE];
  const int x = get_local_id(0);
  const int y = get_local_id(1);
  const int first_column = get_group_id(0) * TILE;
  const int first_row = get_group_id(1) * TILE;
  float sums[HEIGHT][WIDTH] = {{0}};

  for (int start = 0; start < n; start += DEPTH) {
    for (int i = y * COLUMNS + x; i < TILE * DEPTH; i += ROWS * COLUMNS) {
      left[i / DEPTH][i % DEPTH] = a[(first_row + i / DEPTH) * n + start + i % DEPTH];
      right[i / TILE][i % TILE] = b[(start + i / TILE) * n + first_column + i % TILE];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < DEPTH; ++k) {
      for (int row = 0; row < HEIGHT; ++row) {
        for (int column = 0; column < WIDTH; ++column) {
          sums[row][column] += left[y * HEIGHT + row][k] * right[k][x * WIDTH + column];
        }
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  for (int row = 0; row < HEIGHT; ++row) {
    for (int column = 0; column < WIDTH; ++column) {
      c[(first_row + y * HEIGHT + row) * n + first_column + x * WIDTH + column] = sums[row][column];
    }
  }
}
