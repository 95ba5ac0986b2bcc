// Counts each value among the n bytes of data, and adds the counts to the 256 bins.
// Any launch covers all of the data. A group counts in local memory, where atomics are cheap.
//
//   encke run histogram.cl --global 16384 --local 256 --arg n=1000000 --arg data=@bytes.npy \
//       --arg bins=zeros:256 --out bins=bins.npy
#define BINS 256

__kernel void histogram(int n, __global const uchar* data, __global uint* bins) {
  __local uint counts[BINS];
  for (uint bin = get_local_id(0); bin < BINS; bin += get_local_size(0)) counts[bin] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (long i = get_global_id(0); i < n; i += get_global_size(0)) atomic_inc(&counts[data[i]]);
  barrier(CLK_LOCAL_MEM_FENCE);
  for (uint bin = get_local_id(0); bin < BINS; bin += get_local_size(0)) {
    atomic_add(&bins[bin], counts[bin]);
  }
}
