// Adds up the n elements of x, leaving one partial sum for each block in sums.
// Any launch covers all of x. Shared memory holds a T for each thread of a block.
//
//   encke run reduce.cu --kernel 'reduce<float>' --grid 64 --block 256 --shared 1024 \
//       --arg n=1000000 --arg x=@x.npy --arg sums=zeros:64 --out sums=sums.npy
#include "grid.cuh"

template <typename T>
__global__ void reduce(int n, const T* x, T* sums) {
  // Declared as bytes, since all instances of a template share the one dynamic array.
  extern __shared__ __align__(16) unsigned char memory[];
  T* scratch = reinterpret_cast<T*>(memory);
  const unsigned lane = threadIdx.x;
  T sum = 0;
  for (long long i = thread_index(); i < n; i += thread_count()) sum += x[i];
  scratch[lane] = sum;

  // Folds the upper half onto the lower. Rounding up allows a block of any size.
  for (unsigned live = blockDim.x; live > 1; live = (live + 1) / 2) {
    __syncthreads();
    const unsigned partner = lane + (live + 1) / 2;
    if (partner < live) scratch[lane] += scratch[partner];
  }
  if (lane == 0) sums[blockIdx.x] = scratch[0];
}
