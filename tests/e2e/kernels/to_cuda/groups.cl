// Work-item functions, local memory and atomics.
kernel void places(global uint* out) {
  const size_t x = get_global_id(0) - get_global_offset(0);
  const size_t y = get_global_id(1) - get_global_offset(1);
  global uint* row = out + 13 * (y * get_global_size(0) + x);
  *row++ += get_work_dim();
  for (uint d = 0; d < 3; ++d) {
    *row++ = get_global_id(d);
    *row++ = get_global_size(d);
    *row++ = get_global_offset(d);
  }
}

kernel void staged(global const int* in, local char* odd, local int4* copy, global int* out,
                   global int* totals) {
  // Past the 48 KiB that CUDA lets a kernel declare.
  local int large[13000];
  local int sum;
  const size_t lane = get_local_id(0), lanes = get_local_size(0);
  event_t copied = async_work_group_copy((local int*)copy, in + get_group_id(0) * lanes, lanes, 0);
  wait_group_events(1, &copied);
  if (lane == 0) sum = get_num_groups(0);
  odd[lane] = lane;
  large[12999 - lane] = 3 * lane;
  barrier(CLK_LOCAL_MEM_FENCE);
  const int value = ((local int*)copy)[lanes - 1 - lane];
  atomic_add(&sum, value);
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  out[get_global_id(0)] = sum + copy[1].z + odd[lane ^ 1] + large[12999 - (lane ^ 2)];
  atomic_sub(totals, value);
  atomic_inc(totals + 1);
  atomic_dec(totals + 2);
  atomic_min(totals + 3, value);
  atomic_max((global uint*)totals + 4, value);
  atomic_xor(totals + 5, value);
  atomic_or(totals + 6, value & 0x55);
  atomic_cmpxchg(totals + 7, 0, 9);
  atomic_xchg((global float*)totals + 8, 1.5f);
}
