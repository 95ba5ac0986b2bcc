// The steps of conjugate gradients, for a sparse matrix in compressed rows.

// y = A x.
__kernel void multiply(__global const int* starts, __global const int* columns,
                       __global const double* entries, __global const double* x,
                       __global double* y) {
  const int row = get_global_id(0);
  double sum = 0;
  for (int i = starts[row]; i < starts[row + 1]; ++i) sum += entries[i] * x[columns[i]];
  y[row] = sum;
}

// Each work-item sums its share of the n products, and the host adds up those sums.
__kernel void products(int n, __global const double* x, __global const double* y,
                       __global double* sums) {
  const int part = get_global_id(0), share = (n - 1) / get_global_size(0) + 1;
  double sum = 0;
  for (int i = part * share; i < min(n, (part + 1) * share); ++i) sum += x[i] * y[i];
  sums[part] = sum;
}

__kernel void axpby(double a, __global const double* x, double b, __global double* y) {
  const size_t i = get_global_id(0);
  y[i] = a * x[i] + b * y[i];
}
