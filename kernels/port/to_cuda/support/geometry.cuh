// OpenCL's geometric functions, of scalars and of vectors.

//: dot
template <class T>
__device__ inline T dot(T a, T b) {
  return a * b;
}
template <class T, int N>
__device__ inline T dot(cl_vector<T, N> a, cl_vector<T, N> b) {
  T sum = a.s[0] * b.s[0];
  for (int i = 1; i < N; ++i) sum += a.s[i] * b.s[i];
  return sum;
}

//: cross
template <class T, int N>
__device__ inline cl_vector<T, N> cross(cl_vector<T, N> a, cl_vector<T, N> b) {
  return {{a.s[1] * b.s[2] - a.s[2] * b.s[1], a.s[2] * b.s[0] - a.s[0] * b.s[2],
           a.s[0] * b.s[1] - a.s[1] * b.s[0], 0}};
}

//: scaled
template <class T, int N>
__device__ inline cl_vector<T, N> scaled(cl_vector<T, N> v, T factor) {
  for (int i = 0; i < N; ++i) v.s[i] *= factor;
  return v;
}

//: difference
template <class T>
__device__ inline T difference(T a, T b) {
  return a - b;
}
template <class T, int N>
__device__ inline cl_vector<T, N> difference(cl_vector<T, N> a, cl_vector<T, N> b) {
  for (int i = 0; i < N; ++i) a.s[i] -= b.s[i];
  return a;
}

//: safe_scale
// A power of two that keeps the squares of a vector's lanes from overflow and underflow.
__device__ inline float safe_scale(float square) {
  return square < 0x1p-100f ? 0x1p100f : square > 0x1p126f ? 0x1p-66f : 1;
}
__device__ inline double safe_scale(double square) {
  return square < 0x1p-900 ? 0x1p600 : square > 0x1p1022 ? 0x1p-514 : 1;
}

//: length
template <class T>
__device__ inline T length(T x) {
  return ::fabs(x);
}
template <class T, int N>
__device__ inline T length(cl_vector<T, N> v) {
  const T square = cl::dot(v, v), scale = cl::safe_scale(square);
  if (scale == 1) return ::sqrt(square);
  v = cl::scaled(v, scale);
  return ::sqrt(cl::dot(v, v)) / scale;
}

//: distance
template <class T>
__device__ inline auto distance(T a, T b) {
  return cl::length(cl::difference(a, b));
}

//: normalize
template <class T>
__device__ inline T normalize(T x) {
  return x > 0 ? 1 : x < 0 ? -1 : x;
}
template <class T, int N>
__device__ inline cl_vector<T, N> normalize(cl_vector<T, N> v) {
  const T square = cl::dot(v, v), scale = cl::safe_scale(square);
  if (scale == 1) return cl::scaled(v, ::rsqrt(square));
  v = cl::scaled(v, scale);
  if (cl::dot(v, v) == 0) return v;
  if (1 / cl::dot(v, v) == 0) {
    // Only the infinite lanes count.
    for (int i = 0; i < N; ++i) v.s[i] = ::copysign((T)(1 / v.s[i] == 0), v.s[i]);
  }
  return cl::scaled(v, ::rsqrt(cl::dot(v, v)));
}

//: fast_length
template <class T>
__device__ inline float fast_length(T v) {
  return ::sqrtf(cl::dot(v, v));
}

//: fast_distance
template <class T>
__device__ inline float fast_distance(T a, T b) {
  return cl::fast_length(cl::difference(a, b));
}

//: fast_normalize
template <class T>
__device__ inline T fast_normalize(T v) {
  return cl::normalize(v);
}
