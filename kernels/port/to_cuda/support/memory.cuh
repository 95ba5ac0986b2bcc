// Loads, stores and copies.

//: vload
template <int N, class T>
__device__ inline cl_vector<T, N> vload(size_t offset, const T* p) {
  cl_vector<T, N> r{};
  for (int i = 0; i < N; ++i) r.s[i] = p[offset * N + i];
  return r;
}

//: vstore
template <int N, class T>
__device__ inline void vstore(cl_vector<T, N> v, size_t offset, T* p) {
  for (int i = 0; i < N; ++i) p[offset * N + i] = v.s[i];
}

//: vload_half
__device__ inline float vload_half(size_t offset, const half* p) {
  const uint bits = p[offset].bits, size = bits & 0x7fff;
  const uint wide = size >= 0x7c00  ? size << 13 | 0x7f800000
                    : size >= 0x400 ? (size << 13) + 0x38000000
                                    : cl::as<uint>(size * 0x1p-24f);
  return cl::as<float>(wide | (bits & 0x8000) << 16);
}

//: vload_halves
template <int N, int Stride>
__device__ inline cl_vector<float, N> vload_halves(size_t offset, const half* p) {
  cl_vector<float, N> r{};
  for (int i = 0; i < N; ++i) r.s[i] = cl::vload_half(offset * Stride + i, p);
  return r;
}

//: half_bits
// `Mode` is the last letter of rte, rtz, rtp or rtn.
template <char Mode, int Digits, int Bias>
__device__ inline ushort half_bits(bool negative, ulong size) {
  const uint sign = negative ? 0x8000 : 0;
  const int stored = size >> Digits, exponent = stored - Bias + 15;
  const ulong fraction = size & ((1UL << Digits) - 1);
  if (stored == 2 * Bias + 1) return sign | (fraction != 0 ? 0x7e00 : 0x7c00);
  const bool outward = Mode == (negative ? 'n' : 'p');
  if (exponent > 30) return sign | (Mode == 'e' || outward ? 0x7c00 : 0x7bff);
  const ulong digits = stored == 0 ? fraction : fraction | 1UL << Digits;
  const int shift = Digits - 10 + (exponent > 0 ? 0 : exponent < -12 ? 13 : 1 - exponent);
  const ulong kept = digits >> shift, rest = digits - (kept << shift), tie = 1UL << (shift - 1);
  const bool up = Mode == 'e' ? rest + (kept & 1) > tie : outward && rest != 0;
  return sign | ((exponent > 0 ? (exponent - 1) << 10 : 0) + kept + up);
}

//: vstore_half
template <char Mode>
__device__ inline void vstore_half(float x, size_t offset, half* p) {
  const uint bits = cl::as<uint>(x);
  p[offset].bits = cl::half_bits<Mode, 23, 127>(bits >> 31, bits << 1 >> 1);
}
template <char Mode>
__device__ inline void vstore_half(double x, size_t offset, half* p) {
  const ulong bits = cl::as<ulong>(x);
  p[offset].bits = cl::half_bits<Mode, 52, 1023>(bits >> 63, bits << 1 >> 1);
}

//: vstore_halves
template <char Mode, int Stride, class T, int N>
__device__ inline void vstore_halves(cl_vector<T, N> v, size_t offset, half* p) {
  for (int i = 0; i < N; ++i) cl::vstore_half<Mode>(v.s[i], offset * Stride + i, p);
}

//: group_copy
// Each thread copies its share at once, so waiting for the event is a barrier.
template <class T>
__device__ inline void group_copy(T* to, size_t to_step, const T* from, size_t from_step, size_t n) {
  const uint threads = blockDim.x * blockDim.y * blockDim.z;
  for (size_t i = cl::get_local_linear_id(); i < n; i += threads) {
    to[i * to_step] = from[i * from_step];
  }
}

//: async_work_group_copy
template <class T>
__device__ inline int async_work_group_copy(T* to, const T* from, size_t n, int event) {
  cl::group_copy(to, 1, from, 1, n);
  return event;
}

//: async_work_group_strided_copy
template <bool ToLocal, class T>
__device__ inline int async_work_group_strided_copy(T* to, const T* from, size_t n, size_t stride,
                                                    int event) {
  cl::group_copy(to, ToLocal ? 1 : stride, from, ToLocal ? stride : 1, n);
  return event;
}

//: wait_group_events
__device__ inline void wait_group_events(int, const int*) { __syncthreads(); }

//: prefetch
__device__ inline void prefetch(const void*, size_t) {}
