// Convolves an image of n + 6 pixels square with 7 by 7 weights, to be tuned:
//
//   encke tune convolution.cl --tune GROUP_X=8,16,32,64 --tune GROUP_Y=1,4,8 \
//     --tune WIDTH=1,2,4 --tune HEIGHT=1,2,4 --tune STAGED=0,1 --global 1024/WIDTH,1024/HEIGHT \
//     --local GROUP_X,GROUP_Y --arg n=1024 --arg image=@image.npy --arg weights=@weights.npy \
//     --arg out=zeros:1024,1024
//
// Each work-item makes WIDTH by HEIGHT pixels. With STAGED, a group first copies the pixels that it
// needs to local memory.
#define SIDE 7
#define TILE_X (GROUP_X * WIDTH + SIDE - 1)
#define TILE_Y (GROUP_Y * HEIGHT + SIDE - 1)

kernel void convolve(int n, global const float* image, constant float* weights, global float* out) {
  const int pitch = n + SIDE - 1;
  const int x = get_local_id(0);
  const int y = get_local_id(1);
  const int left = get_group_id(0) * GROUP_X * WIDTH;
  const int top = get_group_id(1) * GROUP_Y * HEIGHT;
#if STAGED
  local float tile[TILE_Y][TILE_X];
  for (int row = y; row < TILE_Y; row += GROUP_Y) {
    for (int column = x; column < TILE_X; column += GROUP_X) {
      tile[row][column] = image[(top + row) * pitch + left + column];
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
#define PIXEL(row, column) tile[row][column]
#else
#define PIXEL(row, column) image[(top + (row)) * pitch + left + (column)]
#endif

  float sums[HEIGHT][WIDTH] = {{0}};
  for (int i = 0; i < SIDE; ++i) {
    for (int j = 0; j < SIDE; ++j) {
      for (int row = 0; row < HEIGHT; ++row) {
        for (int column = 0; column < WIDTH; ++column) {
          sums[row][column] +=
              weights[i * SIDE + j] * PIXEL(y * HEIGHT + row + i, x * WIDTH + column + j);
        }
      }
    }
  }
  for (int row = 0; row < HEIGHT; ++row) {
    for (int column = 0; column < WIDTH; ++column) {
      out[(top + y * HEIGHT + row) * n + left + x * WIDTH + column] = sums[row][column];
    }
  }
}
