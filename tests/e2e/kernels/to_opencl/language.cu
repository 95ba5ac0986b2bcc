// C++ that OpenCL C lacks. Each thread fills one row of `out` from its element of `in`.
namespace shapes {
enum Kind { kCircle, kSquare = 4 };
enum class Size : unsigned char { kSmall = 1, kLarge = 200 };
constexpr int kSides = 4;
__device__ const short kPrimes[] = {2, 3, 5, 7, 11, 13, 17, 19};
__device__ int scale(int a, int by = 3) { return a * by; }
__device__ int scale(float a) { return -1; }
}  // namespace shapes

constexpr int factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }

template <class T> __device__ const T& larger(const T& a, const T& b) { return a < b ? b : a; }
template <class T> __device__ void exchange(T& a, T& b) { T held = a; a = b; b = held; }
template <int N> __device__ int power(int a) {
  if constexpr (N == 0) return 1;
  else return a * power<N - 1>(a);
}
template <class... T> __device__ int total(T... terms) { return (terms + ...); }
template <class F> __device__ int twice(F f, int a) { return f(f(a)); }

struct Empty { __device__ int one() const { return 1; } };
struct Counter : Empty {
  int count = 10;
  __device__ Counter& add(int a) { count += a; return *this; }
  __device__ int next() { return count++; }
};
struct Stepper : Counter {
  int step;
  static constexpr int kOffset = 7;
  __device__ explicit Stepper(int by) : step(by) { add(by); }
  __device__ Stepper() : Stepper(kOffset) {}
  __device__ operator int() const { return count * step; }
};
template <class T> struct View {
  T* data;
  int stride;
  __device__ T& operator[](int i) const { return data[i * stride]; }
};
struct Pair { int first, second = first + 1; };
union Bytes { unsigned word; unsigned char byte[4]; };

__device__ int3 operator+(const int3& a, const int3& b) {
  return make_int3(a.x + b.x, a.y + b.y, a.z + b.z);
}
__device__ void operator*=(int3& a, int b) { a.x *= b, a.y *= b, a.z *= b; }
__device__ int dot(int3 a, int3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
__device__ int digits(int a, int b, int c) { return 100 * a + 10 * b + c; }
__device__ int sum(const int* from, int n) { return n > 1 ? from[0] + from[1] : *from; }

__global__ void language(int width, const int* __restrict__ in, int* out) {
  using namespace shapes;
  const auto i = blockIdx.x * blockDim.x + threadIdx.x;
  const int v = in[i];
  int* row = out + i * width;
  auto put = [&row](int value) { *row++ = value; };

  put(scale(v) + scale(v, kSides) + scale(1.0f) + factorial(5));
  put(kPrimes[v & 7] + (kCircle - kSquare < 0) + static_cast<int>(Size::kLarge));
  put(larger(larger(in[i], 0), 1) + larger(v, kSides) + long{v} * (1 << 30) / (1 << 30));
  put(power<3>(v) + total(v, 1, 'a', true));
  put(twice([=](auto a) { return a * v + 1; }, 2));

  Stepper steppers[2], own(v);
  put(own.add(1).add(own.one()).count + steppers[1] + Stepper(2));
  Counter counter;
  put(digits(counter.next() - 10, counter.next() - 10, counter.next() - 10));
  int cells[6] = {v, 1}, at = 2;
  cells[at++] = at;
  cells[at++] += 5;
  int sum_of_cells = 0;
  for (int& cell : cells) sum_of_cells += ++cell;
  put(sum_of_cells);
  put(View<int>{cells, 2}[1] + View<const int>{in, 1}[i] + sum(cells, 2) + sum(in + i, 1));
  int *front = cells, *back = cells + 3;
  exchange(front, back);
  exchange(*front, *back);
  put(*front * 10 + (front - back));

  int3 a = {v, 2, 3};
  a = a + make_int3(1, 1, 1) + a;
  a *= 2;
  put(dot(a, {1, 10, 100}));
  const auto [low, high] = Pair{v};
  Bytes bytes{0x04030201u};
  bytes.byte[1] = v;
  put(low * high + (bytes.word >> 8));
  bool flag = v & 256;
  flag |= v & 2;
  (flag ? cells[0] : cells[1]) = -5;
  put(flag + cells[0] + sizeof(float3) + sizeof(bool));

  int local = 1, global = 2, kernel = 3, half = 4, constant = v, uint2 = 6, M_PI_F = 7;
  {
    int min = local + global, local = min * kernel;
    put(local + half + constant + uint2 + M_PI_F + ::min(v, 0));
  }
  int tally = 0;
#pragma unroll 2
  for (int j = 0, k = 9; j < k; ++j, --k) {
    switch (j) {
      case 0: continue;
      case kSquare: tally += 100;
      case 1: { tally += k; break; }
      default: if (int odd = v & 1) tally += odd; else goto done;
    }
  }
done:
  put(tally);
  const dim3 block = blockDim;
  put(block.x * gridDim.x + (threadIdx.x - 1 > 1000) + "port"[v & 3]);
}
