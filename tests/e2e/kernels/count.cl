// Adds `step` to each value. It never ends if `step` is 0 or, where STALL is defined, above 1.
__kernel void count(int step, volatile __global int* values) {
  const size_t i = get_global_id(0);
#ifdef STALL
  if (step > 1) step = 0;
#endif
  while (step == 0 && i == 0 && values[0] == 0) {
  }
  values[i] += step;
}
