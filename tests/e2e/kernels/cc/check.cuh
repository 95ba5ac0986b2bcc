// Each program here prints the name of every check that it passes, and stops at the first failure.
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

#define EXPECT(...) \
  if (!(__VA_ARGS__)) printf("line %d: %s\n", __LINE__, #__VA_ARGS__), exit(3)
#define OK(...) EXPECT((__VA_ARGS__) == cudaSuccess)
#define RUN(check) check(), puts(#check)

template <class T>
T* Upload(const std::vector<T>& values) {
  T* copy = nullptr;
  OK(cudaMalloc(&copy, values.size() * sizeof(T)));
  OK(cudaMemcpy(copy, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  return copy;
}

template <class T>
std::vector<T> Download(const T* values, size_t count) {
  std::vector<T> copy(count);
  OK(cudaMemcpy(copy.data(), values, count * sizeof(T), cudaMemcpyDeviceToHost));
  return copy;
}

using Ints = std::vector<int>;

inline Ints Counting(size_t count) {
  Ints values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}
