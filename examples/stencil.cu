// One five-point smoothing step on a row-major grid: each inner cell of `out` is the mean of that
// cell of `in` and its four neighbours, and the border is copied.
// The launch has at least width,height threads.
//
//   encke run stencil.cu --grid 40,30 --block 16,16 --arg width=640 --arg height=480 \
//       --arg in=@grid.npy --arg out=like:in --out out=smooth.npy
__global__ void stencil(int width, int height, const float* in, float* out) {
  const long long x = blockIdx.x * blockDim.x + threadIdx.x;
  const long long y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  const long long i = y * width + x;
  const bool border = x == 0 || y == 0 || x == width - 1 || y == height - 1;
  out[i] = border ? in[i] : 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - width] + in[i + width]);
}
