// Making vectors, and taking them apart.

//: as
template <class To, class From>
__device__ inline To as(From from) {
  static_assert(sizeof(To) == sizeof(From), "only the type may change");
  To to;
  ::memcpy(&to, &from, sizeof to);
  return to;
}

//: splat
template <int N, class T>
__device__ inline cl_vector<T, N> splat(T x) {
  cl_vector<T, N> r{};
  for (int i = 0; i < N; ++i) r.s[i] = x;
  return r;
}

//: join
template <class T>
__device__ inline void append(T*& next, T x) {
  *next++ = x;
}
template <class T, int N>
__device__ inline void append(T*& next, cl_vector<T, N> v) {
  for (int i = 0; i < N; ++i) *next++ = v.s[i];
}
template <class Vector, class... Parts>
__device__ inline Vector join(Parts... parts) {
  Vector r{};
  auto* next = r.s;
  (cl::append(next, parts), ...);
  return r;
}

//: lanes
template <int... I, class T, int N>
__device__ inline cl_vector<T, sizeof...(I)> lanes(const cl_vector<T, N>& v) {
  return {{v.s[I]...}};
}

//: volatile_lanes
template <int... I, class T, int N>
__device__ inline cl_vector<T, sizeof...(I)> volatile_lanes(const volatile cl_vector<T, N>& v) {
  return {{v.s[I]...}};
}

//: set_lanes
template <int... I, class Vector, class Part>
__device__ inline Part set_lanes(Vector& v, Part part) {
  int next = 0;
  ((v.s[I] = part.s[next++]), ...);
  return part;
}

//: shuffle
template <class T, int M, class U, int N>
__device__ inline cl_vector<T, N> shuffle(cl_vector<T, M> v, cl_vector<U, N> mask) {
  cl_vector<T, N> r;
  for (int i = 0; i < N; ++i) r.s[i] = v.s[mask.s[i] % M];
  return r;
}

//: shuffle2
template <class T, int M, class U, int N>
__device__ inline cl_vector<T, N> shuffle2(cl_vector<T, M> a, cl_vector<T, M> b,
                                           cl_vector<U, N> mask) {
  cl_vector<T, N> r;
  for (int i = 0; i < N; ++i) r.s[i] = mask.s[i] & M ? b.s[mask.s[i] % M] : a.s[mask.s[i] % M];
  return r;
}

//: any
template <class T>
__device__ inline int any(T x) {
  return x < 0;
}
template <class T, int N>
__device__ inline int any(cl_vector<T, N> v) {
  T bits = 0;
  for (int i = 0; i < N; ++i) bits |= v.s[i];
  return bits < 0;
}

//: all
template <class T>
__device__ inline int all(T x) {
  return x < 0;
}
template <class T, int N>
__device__ inline int all(cl_vector<T, N> v) {
  T bits = -1;
  for (int i = 0; i < N; ++i) bits &= v.s[i];
  return bits < 0;
}
