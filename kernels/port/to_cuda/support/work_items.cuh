// OpenCL's work-item functions. Where encke_launch is all zeros, the grid alone tells the sizes.

//: along
template <class Triple>
__device__ inline size_t along(Triple v, uint d, size_t beyond) {
  return d == 0 ? v.x : d == 1 ? v.y : d == 2 ? v.z : beyond;
}

//: grid_index
__device__ inline size_t grid_index(uint d) {
  return cl::along(blockIdx, d, 0) * cl::along(blockDim, d, 1) + cl::along(threadIdx, d, 0);
}

//: past_global_size
__device__ inline bool past_global_size() {
  const auto past = [](uint d) { return cl::grid_index(d) >= encke_launch[3 + d]; };
  return encke_launch[6] != 0 && (past(0) || past(1) || past(2));
}

//: get_global_id
__device__ inline size_t get_global_id(uint d) {
  return d < 3 ? encke_launch[d] + cl::grid_index(d) : 0;
}

//: get_global_offset
__device__ inline size_t get_global_offset(uint d) { return d < 3 ? encke_launch[d] : 0; }

//: get_global_size
__device__ inline size_t get_global_size(uint d) {
  if (d < 3 && encke_launch[6] != 0) return encke_launch[3 + d];
  return cl::along(gridDim, d, 1) * cl::along(blockDim, d, 1);
}

//: get_work_dim
__device__ inline uint get_work_dim() {
  if (encke_launch[6] != 0) return encke_launch[6];
  return cl::get_global_size(2) > 1 ? 3 : cl::get_global_size(1) > 1 ? 2 : 1;
}

//: get_local_id
__device__ inline size_t get_local_id(uint d) { return cl::along(threadIdx, d, 0); }

//: get_local_size
__device__ inline size_t get_local_size(uint d) { return cl::along(blockDim, d, 1); }

//: get_enqueued_local_size
__device__ inline size_t get_enqueued_local_size(uint d) { return cl::along(blockDim, d, 1); }

//: get_group_id
__device__ inline size_t get_group_id(uint d) { return cl::along(blockIdx, d, 0); }

//: get_num_groups
__device__ inline size_t get_num_groups(uint d) { return cl::along(gridDim, d, 1); }

//: get_local_linear_id
__device__ inline size_t get_local_linear_id() {
  return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

//: get_global_linear_id
__device__ inline size_t get_global_linear_id() {
  const size_t row = cl::grid_index(2) * cl::get_global_size(1) + cl::grid_index(1);
  return row * cl::get_global_size(0) + cl::grid_index(0);
}
