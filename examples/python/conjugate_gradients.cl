// The steps of conjugate gradients, for a Poisson equation on a square grid whose edges are zero.

// y = A x, where A is the five-point Laplacian plus a small shift.
__kernel void apply(__global const float* x, __global float* y) {
  const int column = get_global_id(0), row = get_global_id(1), n = get_global_size(0);
  const int i = row * n + column;
  y[i] = 4.001f * x[i] - (column > 0 ? x[i - 1] : 0) - (column < n - 1 ? x[i + 1] : 0) -
         (row > 0 ? x[i - n] : 0) - (row < n - 1 ? x[i + n] : 0);
}

// Each work-item sums the products of one row, whose length is a multiple of 8.
__kernel void row_products(__global const float* x, __global const float* y, __global float* sums) {
  const int row = get_global_id(0), eighths = get_global_size(0) / 8;
  float8 sum = 0;
  for (int i = row * eighths; i < (row + 1) * eighths; ++i) sum += vload8(i, x) * vload8(i, y);
  sums[row] = dot(sum.lo + sum.hi, (float4)1);
}

__kernel void axpby(float a, __global const float* x, float b, __global float* y) {
  const size_t i = get_global_id(0);
  y[i] = a * x[i] + b * y[i];
}
