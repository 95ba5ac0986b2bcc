// y = a * x + y. Launch exactly one thread for each element.
//
//   encke run saxpy.cu --grid 4000 --block 250 \
//       --arg a=2.5 --arg x=@x.npy --arg y=@y.npy --out y=result.npy
extern "C" __global__ void saxpy(float a, const float* x, float* y) {
  const size_t i = static_cast<size_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  y[i] = a * x[i] + y[i];
}
