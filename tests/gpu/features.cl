// What the GPU tests need beside the examples.
__kernel void speak(int word) { printf("word %d\n", word); }

__kernel void crash(__global int* out) { out[(1L << 44) + get_global_id(0)] = 1; }

__kernel void spin(volatile __global int* flag) {
  while (*flag == 0) {
  }
}

__kernel void add_one(__global uint* x) { x[get_global_id(0)] += 1; }
