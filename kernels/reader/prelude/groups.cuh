// A stub for cooperative_groups.h, by the rules in cuda.cuh.
#ifndef __ENCKE_GROUPS
#define __ENCKE_GROUPS

namespace cooperative_groups {

#define __ENCKE_TELLS(T, name) __ENCKE_FN T name() const;
#define __ENCKE_SHUFFLE(name) template <class T> __ENCKE_FN T name(T, int) const;

struct thread_group {
  __ENCKE_TELLS(void, sync) __ENCKE_TELLS(unsigned, size) __ENCKE_TELLS(unsigned, num_threads)
  __ENCKE_TELLS(unsigned, thread_rank)
};

struct thread_block : thread_group {
  __ENCKE_TELLS(dim3, group_index) __ENCKE_TELLS(dim3, thread_index)
  __ENCKE_TELLS(dim3, group_dim) __ENCKE_TELLS(dim3, dim_threads)
};

struct grid_group : thread_group {
  __ENCKE_TELLS(unsigned, block_rank) __ENCKE_TELLS(unsigned, num_blocks)
  __ENCKE_TELLS(dim3, block_index) __ENCKE_TELLS(dim3, dim_blocks)
};

struct coalesced_group : thread_group {
  __ENCKE_TELLS(unsigned, meta_group_rank) __ENCKE_TELLS(unsigned, meta_group_size)
  __ENCKE_SHUFFLE(shfl) __ENCKE_SHUFFLE(shfl_up) __ENCKE_SHUFFLE(shfl_down)
  __ENCKE_SHUFFLE(shfl_xor)
  __ENCKE_FN int any(int) const;
  __ENCKE_FN int all(int) const;
  __ENCKE_FN unsigned ballot(int) const;
};

template <unsigned Size, class Parent = void>
struct thread_block_tile : coalesced_group {};

__ENCKE_FN thread_block this_thread_block();
__ENCKE_FN grid_group this_grid();
__ENCKE_FN coalesced_group coalesced_threads();
__ENCKE_FN thread_group tiled_partition(thread_group, unsigned);
template <unsigned Size> __ENCKE_FN thread_block_tile<Size> tiled_partition(thread_group);
__ENCKE_FN void sync(thread_group);

template <class T> struct plus {};
template <class T> struct less {};
template <class T> struct greater {};
template <class T> struct bit_and {};
template <class T> struct bit_or {};
template <class T> struct bit_xor {};
template <class T, class Operation> __ENCKE_FN T reduce(thread_group, T, Operation);

}  // namespace cooperative_groups

#endif
