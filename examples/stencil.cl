// One five-point smoothing step on a row-major grid: each inner cell of `out` is the mean of that
// cell of `in` and its four neighbours, and the border is copied.
// The global size is at least width,height.
//
//   encke run stencil.cl --global 640,480 --arg width=640 --arg height=480 \
//       --arg in=@grid.npy --arg out=like:in --out out=smooth.npy
__kernel void stencil(int width, int height, __global const float* in, __global float* out) {
  const long x = get_global_id(0);
  const long y = get_global_id(1);
  if (x >= width || y >= height) return;
  const long i = y * width + x;
  const bool border = x == 0 || y == 0 || x == width - 1 || y == height - 1;
  out[i] = border ? in[i] : 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - width] + in[i + width]);
}
