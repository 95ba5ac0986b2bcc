// Adds up the n elements of x, leaving one partial sum for each work-group in sums.
// Any launch covers all of x. `scratch` holds a float for each work-item of a group.
//
//   encke run reduce.cl --global 16384 --local 256 --arg n=1000000 --arg x=@x.npy \
//       --arg sums=zeros:64 --arg scratch=local:1024 --out sums=sums.npy
__kernel void reduce(int n, __global const float* x, __global float* sums, __local float* scratch) {
  const uint lane = get_local_id(0);
  float sum = 0.0f;
  for (long i = get_global_id(0); i < n; i += get_global_size(0)) sum += x[i];
  scratch[lane] = sum;

  // Folds the upper half onto the lower. Rounding up allows a group of any size.
  for (uint live = get_local_size(0); live > 1; live = (live + 1) / 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint partner = lane + (live + 1) / 2;
    if (partner < live) scratch[lane] += scratch[partner];
  }
  if (lane == 0) sums[get_group_id(0)] = scratch[0];
}
