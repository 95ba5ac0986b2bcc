// C++ on both sides: classes that are partly the host's, Thrust, and the standard library.
#include <thrust/device_vector.h>
#include <thrust/transform.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <iostream>
#include <limits>
#include <opencv2/core.hpp>
#include <random>
#include <string>
#include <type_traits>
#include <vector>

using namespace std;
using namespace std::chrono;
using namespace cv;
using std::vector;
using Clock = std::chrono::steady_clock;

namespace sim {

constexpr int kUnroll = 2;
constexpr float square(float v) { return v * v; }
inline float soften(float v) { return v + 1e-6f; }

class Vec {
 public:
  Vec() = default;
  __host__ __device__ Vec(float x, float y) : x{x}, y(y) {}
  explicit Vec(const std::string& text) : x{std::stof(text)}, y{} {}
  __host__ __device__ float length() const;
  __host__ static Vec random() { return {1.0f * rand(), 0}; }
  void print() const { cout << x << ' ' << y << endl; }
  std::string name() const;
  friend ostream& operator<<(ostream& out, const Vec& v) { return out << v.x; }

  float x, y;
};

__host__ __device__ float Vec::length() const { return std::sqrt(soften(square(x) + square(y))); }
std::string Vec::name() const { return std::to_string(x); }
__host__ __device__ inline Vec operator-(Vec a, Vec b) { return {a.x - b.x, a.y - b.y}; }
istream& operator>>(istream& in, Vec& v) { return in >> v.x >> v.y; }

template <class T> struct Far { static constexpr T value = std::numeric_limits<T>::max(); };
template <> struct Far<float> { static constexpr float value = numeric_limits<float>::infinity(); };
template <> struct Far<std::string> { static constexpr const char* value = "far"; };

template <class T, typename = std::enable_if_t<std::is_floating_point<T>::value>>
__device__ T nearer(T a, T b) {
  return std::min(a, b);
}

__global__ void nearest(const Vec* points, std::uint32_t count, float* distance) {
  const std::size_t name = blockIdx.x * blockDim.x + threadIdx.x;
  float vector = Far<float>::value;
#pragma unroll kUnroll
  for (std::uint32_t i = 0; i < count; ++i) {
    if (i != name) vector = nearer(vector, (points[i] - points[name]).length());
  }
  distance[name] = vector;
}

}  // namespace sim

namespace {

const std::vector<int> points = {1, 2, 3};
std::mt19937 engine{std::random_device{}()};
auto now = [] { return Clock::now(); };

struct Scale : thrust::unary_function<float, float> {
  __host__ __device__ float operator()(thrust::tuple<float> t) const { return thrust::get<0>(t); }
};

template <class T>
class Buffer {
 public:
  explicit Buffer(size_t count) { cudaMalloc(&data_, count * sizeof(T)); }
  ~Buffer() { cudaFree(data_); }
  T* get() { return data_; }

 private:
  T* data_ = nullptr;
};

}  // namespace

int main() {
  Buffer<sim::Vec> points(64);
  thrust::device_vector<float> distance(64);
  const auto began = now();
  sim::nearest<<<1, 64>>>(points.get(), 64, thrust::raw_pointer_cast(distance.data()));
  thrust::transform(distance.begin(), distance.end(), distance.begin(),
                    [] __device__(float v) { return v * 2; });
  cout << R"(took { )" << duration_cast<microseconds>(now() - began).count() << '}' << endl;
}
