// Adds `step` to each value of `in`. It never ends if `step` is 0.
__kernel void next(int step, volatile __global const int* in, __global int* out) {
  const size_t i = get_global_id(0);
  while (step == 0 && i == 0 && in[0] >= 0) {
  }
  out[i] = in[i] + step;
}
