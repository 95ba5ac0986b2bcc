// cooperative_groups.h, with its reductions and scans.
#pragma once

namespace cooperative_groups {

// A block, or some lanes of a warp.
class thread_group {
 public:
  __device__ explicit thread_group(unsigned tile_size) : tile_size_(tile_size) {}

  __device__ unsigned num_threads() const {
    return tile_size_ != 0 ? tile_size_ : blockDim.x * blockDim.y * blockDim.z;
  }
  __device__ unsigned size() const { return num_threads(); }
  __device__ unsigned thread_rank() const { return __encke_thread_rank() & (tile_size_ - 1); }
  // In a port this is a barrier for the whole block, and so it serves either kind of group.
  __device__ void sync() const { __syncwarp(~0u >> (-tile_size_ & 31) << (__encke_lane() & -tile_size_)); }

 private:
  // 0 for the block.
  unsigned tile_size_;
};

struct thread_block : thread_group {
  __device__ thread_block() : thread_group(0) {}
  static __device__ void sync() { __syncthreads(); }
  static __device__ unsigned thread_rank() { return __encke_thread_rank(); }
  static __device__ unsigned num_threads() { return blockDim.x * blockDim.y * blockDim.z; }
  static __device__ unsigned size() { return num_threads(); }
  static __device__ dim3 group_index() { return dim3(blockIdx.x, blockIdx.y, blockIdx.z); }
  static __device__ dim3 thread_index() { return dim3(threadIdx.x, threadIdx.y, threadIdx.z); }
  static __device__ dim3 group_dim() { return blockDim; }
  static __device__ dim3 dim_threads() { return blockDim; }
};

// A port has neither.
template <int = 0> __device__ void __encke_grid_sync();
template <int = 0> __device__ void __encke_tile_of_several_warps();

struct grid_group {
  typedef unsigned long long Count;
  static __device__ void sync() { __encke_grid_sync(); }
  static __device__ Count num_blocks() { return (Count)gridDim.x * gridDim.y * gridDim.z; }
  static __device__ Count num_threads() { return num_blocks() * thread_block::size(); }
  static __device__ Count size() { return num_threads(); }
  static __device__ Count block_rank() { return ((Count)blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }
  static __device__ Count thread_rank() { return block_rank() * thread_block::size() + __encke_thread_rank(); }
  static __device__ dim3 block_index() { return thread_block::group_index(); }
  static __device__ dim3 dim_blocks() { return gridDim; }
  static __device__ dim3 group_dim() { return gridDim; }
};

template <unsigned Size, class Parent = void> class thread_block_tile : public thread_group {
 public:
  __device__ explicit thread_block_tile(unsigned parent_size) : thread_group(Size), parent_size_(parent_size) {
    if constexpr (Size > 32) __encke_tile_of_several_warps();
  }
  template <class Other>
  __device__ thread_block_tile(const thread_block_tile<Size, Other>& other) : thread_block_tile(other.parent_size_) {}

  static __device__ constexpr unsigned num_threads() { return Size; }
  static __device__ constexpr unsigned size() { return Size; }
  static __device__ unsigned thread_rank() { return __encke_thread_rank() % Size; }
  __device__ unsigned meta_group_size() const { return (parent_size_ + Size - 1) / Size; }
  __device__ unsigned meta_group_rank() const { return __encke_thread_rank() % parent_size_ / Size; }
  static __device__ void sync() { __syncwarp(mask()); }

  template <class T> static __device__ T shfl(T value, int rank) { return __shfl_sync(mask(), value, rank, Size); }
  template <class T> static __device__ T shfl_up(T value, unsigned delta) { return __shfl_up_sync(mask(), value, delta, Size); }
  template <class T> static __device__ T shfl_down(T value, unsigned delta) { return __shfl_down_sync(mask(), value, delta, Size); }
  template <class T> static __device__ T shfl_xor(T value, unsigned bits) { return __shfl_xor_sync(mask(), value, bits, Size); }
  static __device__ int any(int condition) { return __any_sync(mask(), condition); }
  static __device__ int all(int condition) { return __all_sync(mask(), condition); }
  static __device__ unsigned ballot(int condition) { return __ballot_sync(mask(), condition) >> (first_lane() & 31); }
  template <class T> static __device__ unsigned match_any(T value) { return __match_any_sync(mask(), value) >> (first_lane() & 31); }
  template <class T> static __device__ unsigned match_all(T value, int& same) { return __match_all_sync(mask(), value, &same) >> (first_lane() & 31); }

 private:
  template <unsigned, class> friend class thread_block_tile;
  static __device__ unsigned first_lane() { return __encke_lane() & -Size; }
  static __device__ unsigned mask() { return ~0u >> (-Size & 31) << (first_lane() & 31); }

  unsigned parent_size_;
};

// The lanes that came here together.
struct coalesced_group {
  unsigned __mask;

  __device__ unsigned num_threads() const { return __popc(__mask); }
  __device__ unsigned size() const { return num_threads(); }
  __device__ unsigned thread_rank() const { return __popc(__mask & ((1u << __encke_lane()) - 1)); }
  __device__ void sync() const { __syncwarp(__mask); }
  template <class T> __device__ T shfl(T value, unsigned rank) const {
    return __encke_from_lane(__mask, value, rank < size() ? __fns(__mask, 0, rank + 1) : __encke_lane());
  }
  template <class T> __device__ T shfl_up(T value, unsigned delta) const { return shfl(value, thread_rank() - delta); }
  template <class T> __device__ T shfl_down(T value, unsigned delta) const { return shfl(value, thread_rank() + delta); }
  __device__ int any(int condition) const { return __any_sync(__mask, condition); }
  __device__ int all(int condition) const { return __all_sync(__mask, condition); }
  __device__ unsigned ballot(int condition) const {
    const unsigned lanes = __ballot_sync(__mask, condition);
    unsigned ranks = 0;
    for (unsigned rank = 0; rank < size(); ++rank) ranks |= (lanes >> __fns(__mask, 0, rank + 1) & 1) << rank;
    return ranks;
  }
};

template <unsigned = 1024> struct block_tile_memory { char __unused; };

template <int = 0> __device__ thread_block this_thread_block() { return {}; }
template <unsigned N> __device__ thread_block this_thread_block(block_tile_memory<N>&) { return {}; }
template <int = 0> __device__ grid_group this_grid() { return {}; }
template <int = 0> __device__ coalesced_group coalesced_threads() { return {__activemask()}; }
template <int = 0> __device__ thread_block_tile<1> this_thread() { return thread_block_tile<1>(1); }
template <int = 0> __device__ thread_group tiled_partition(const thread_group&, unsigned size) {
  return thread_group(size);
}
template <unsigned Size, class Parent, __ENCKE_IF(__is_base_of(thread_group, Parent), int) = 0>
__device__ thread_block_tile<Size, Parent> tiled_partition(const Parent& parent) {
  return thread_block_tile<Size, Parent>(parent.size());
}
template <class Group> __device__ void sync(const Group& group) { group.sync(); }
template <class Group> __device__ auto thread_rank(const Group& group) -> decltype(group.thread_rank()) { return group.thread_rank(); }
template <class Group> __device__ auto group_size(const Group& group) -> decltype(group.size()) { return group.size(); }

#define __ENCKE_FUNCTOR(name, result) \
  template <class T> struct name { __device__ T operator()(T a, T b) const { return result; } };
__ENCKE_FUNCTOR(plus, a + b) __ENCKE_FUNCTOR(less, b < a ? b : a) __ENCKE_FUNCTOR(greater, a < b ? b : a)
__ENCKE_FUNCTOR(bit_and, a & b) __ENCKE_FUNCTOR(bit_or, a | b) __ENCKE_FUNCTOR(bit_xor, a ^ b)

// The order of the operands is the toolkit's, so that sums of floats round alike.
template <unsigned Size, class Parent, class T, class Operation>
__device__ auto reduce(const thread_block_tile<Size, Parent>& tile, T value, Operation operation)
    -> decltype(operation(value, value)) {
  auto result = value;
  for (int bit = Size / 2; bit > 0; bit /= 2) result = operation(result, tile.shfl_xor(result, bit));
  return result;
}
template <class T, class Operation>
__device__ auto reduce(const coalesced_group& group, T value, Operation operation)
    -> decltype(operation(value, value)) {
  return __encke_fold(group.__mask, value, operation);
}
template <class Group, class T, class Operation = plus<T>>
__device__ T inclusive_scan(const Group& group, T value, Operation operation = {}) {
  for (unsigned delta = 1; delta < 32; delta *= 2) {
    const T earlier = group.shfl_up(value, delta);
    if (delta <= group.thread_rank()) value = operation(value, earlier);
  }
  return value;
}
template <class Group, class T, class Operation = plus<T>>
__device__ T exclusive_scan(const Group& group, T value, Operation operation = {}) {
  const T earlier = group.shfl_up(inclusive_scan(group, value, operation), 1);
  return group.thread_rank() == 0 ? T() : T(earlier);
}

}  // namespace cooperative_groups
