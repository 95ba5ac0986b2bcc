// y = a * x + y. Launch exactly one work-item for each element.
//
//   encke run saxpy.cl --global 1000000 \
//       --arg a=2.5 --arg x=@x.npy --arg y=@y.npy --out y=result.npy
__kernel void saxpy(float a, __global const float* x, __global float* y) {
  const size_t i = get_global_id(0);
  y[i] = a * x[i] + y[i];
}
