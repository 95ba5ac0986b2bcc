// Pointers, copies, variables, streams and errors.
#include <algorithm>
#include <cstring>
#include <limits>
#include <thread>

#include "check.cuh"

__global__ void add(int* to, const int* from, int step) { to[threadIdx.x] += from[step * (int)threadIdx.x]; }

void offsets_and_aliases() {
  int* x = Upload(Counting(8));
  add<<<1, 3>>>(x + 1, x + 7, -1);
  EXPECT(Download(x, 8) == Ints{0, 8, 8, 8, 4, 5, 6, 7});
  add<<<1, 1>>>(x, x + 4, 0);
  add<<<1, 1>>>(x, x, 0);
  EXPECT(Download(x, 2) == Ints{8, 8});
  OK(cudaFree(x));
}

struct Span {
  char tag;
  int* first;
  int* last;
};
struct Pair : Span {
  const int* addends[2];
  int* unused;
};
__global__ void sum_spans(Pair pair, int* before_start) {
  for (int* at = pair.first; at != pair.last; ++at) *at = *pair.addends[0] + *pair.addends[1] + pair.tag;
  if (pair.unused == nullptr) before_start[1] = -1;
}

void pointers_in_structs() {
  int *x = Upload(Counting(4)), *y = Upload(Ints{100, 200});
  sum_spans<<<1, 1>>>({{5, x + 2, x + 4}, {y + 1, x + 1}, nullptr}, y - 1);
  EXPECT(Download(x, 4) == Ints{0, 1, 206, 206} && Download(y, 1) == Ints{-1});
}

template <class F>
__global__ void each(F f) { f(threadIdx.x); }
namespace {
template <class T, int Factor>
static __global__ void scale(T* x) {
  x[threadIdx.x] = std::min<T>(x[threadIdx.x] * Factor, std::numeric_limits<char>::max()) + std::sqrt(4.f);
}
}  // namespace
#define LAUNCH(kernel, ...) kernel<<<1, 4>>>(__VA_ARGS__)

void templates_lambdas_and_macros() {
  int* x = Upload(Counting(4));
  const Ints unrelated(std::count_if(x, x, [](int) { return true; }) + 10);
  const int size = unrelated.size();
  LAUNCH(each, [=] __device__(int i) { x[i] += size; });
  LAUNCH(each, [=] __device__(int i) { x[i] *= i; });
  scale<int, 5> << <1, 4 >> >(x);
  const int* from = x + 1;
  int step = 0;
  void* arguments[] = {&x, &from, &step};
  OK(cudaLaunchKernel(add, 1, 1, arguments));
  EXPECT(Download(x, 4) == Ints{59, 57, 122, 129});
}

__device__ int counter = 40;
__constant__ float weights[3] = {1, 2};
__managed__ int shared_with_host = 3;
__global__ void weigh(int* alias) {
  static __device__ int calls = 100;
  counter += weights[0] + weights[1] + weights[2];
  *alias += 1000;
  shared_with_host *= ++calls;
}

void variables() {
  int* alias = nullptr;
  OK(cudaGetSymbolAddress((void**)&alias, counter));
  weigh<<<1, 1>>>(alias);
  const float third = 7;
  OK(cudaMemcpyToSymbol(weights, &third, sizeof third, 2 * sizeof third));
  weigh<<<1, 1>>>(alias);
  int found = 0;
  OK(cudaMemcpyFromSymbol(&found, counter, sizeof found));
  EXPECT(found == 2053 && shared_with_host == 3 * 101 * 102);
  EXPECT(cudaMemcpyToSymbol(weights, &third, 4, 12) == cudaErrorInvalidValue);
  EXPECT(cudaMemcpyToSymbol(found, &third, 4) == cudaErrorInvalidSymbol);
}

void pitched_copies_and_sets() {
  cudaPitchedPtr box;
  OK(cudaMalloc3D(&box, make_cudaExtent(3 * sizeof(int), 2, 2)));
  OK(cudaMemset3D(box, 0xff, make_cudaExtent(3 * sizeof(int), 2, 2)));
  Ints host = Counting(12);
  cudaMemcpy3DParms copy = {};
  copy.srcPtr = make_cudaPitchedPtr(host.data(), 3 * sizeof(int), 3, 2);
  copy.dstPtr = box;
  copy.dstPos = make_cudaPos(sizeof(int), 1, 0);
  copy.extent = make_cudaExtent(2 * sizeof(int), 1, 2);
  copy.kind = cudaMemcpyHostToDevice;
  OK(cudaMemcpy3D(&copy));
  OK(cudaMemset2D(box.ptr, box.pitch, 0, sizeof(int), 3));
  Ints wide(16, 9);
  OK(cudaMemcpy2D(wide.data(), 16, box.ptr, box.pitch, 12, 4, cudaMemcpyDeviceToHost));
  EXPECT(wide == Ints{0, -1, -1, 9, 0, 0, 1, 9, 0, -1, -1, 9, -1, 6, 7, 9});
  int* x = Upload(Counting(6));
  OK(cudaMemcpy(x + 1, x, 3 * sizeof(int), cudaMemcpyDefault));
  OK(cudaMemset((char*)x + 21, 1, 1));
  EXPECT(Download(x, 6) == Ints{0, 0, 1, 2, 4, 261});
}

void managed_and_mapped_memory() {
  int *managed = nullptr, *pinned = nullptr;
  OK(cudaMallocManaged(&managed, 100000 * sizeof(int)));
  OK(cudaMallocHost(&pinned, 2 * sizeof(int)));
  managed[0] = 1;
  pinned[0] = 20;
  add<<<1, 1>>>(managed, pinned, 0);
  // The host changes other words while a kernel's are pending.
  managed[1] = managed[99999] = 300;
  add<<<1, 1>>>(managed, managed + 99999, 0);
  managed[2] = 4;
  add<<<1, 1>>>(pinned + 1, managed, 0);
  OK(cudaDeviceSynchronize());
  EXPECT(Ints(managed, managed + 3) == Ints{321, 300, 4} && pinned[1] == 321);
  Ints own = {5, 6};
  OK(cudaHostRegister(own.data(), 8, 0));
  add<<<1, 1>>>(own.data(), own.data() + 1, 0);
  OK(cudaHostUnregister(own.data()));
  EXPECT(own[0] == 11);
  OK(cudaFree(managed));
  OK(cudaFreeHost(pinned));
}

void streams_and_events() {
  cudaStream_t stream;
  cudaEvent_t start, end;
  OK(cudaStreamCreate(&stream));
  OK(cudaEventCreate(&start));
  OK(cudaEventCreate(&end));
  int *x = Upload(Ints{3, 0}), *pinned = nullptr;
  OK(cudaMallocHost(&pinned, sizeof(int)));
  OK(cudaEventRecord(start, stream));
  add<<<1, 1, 0, stream>>>(x, x, 0);
  // Each step uses what the one before it has yet to write.
  OK(cudaMemcpyAsync(pinned, x, 4, cudaMemcpyDeviceToHost, stream));
  OK(cudaLaunchHostFunc(stream, [](void* value) { *(int*)value += 1; }, pinned));
  OK(cudaMemcpyAsync(x, pinned, 4, cudaMemcpyHostToDevice, stream));
  add<<<1, 1, 0, stream>>>(x, x, 0);
  OK(cudaMemcpyAsync(pinned, x, 4, cudaMemcpyDeviceToHost, stream));
  OK(cudaMemcpyAsync(x + 1, pinned, 4, cudaMemcpyHostToDevice, stream));
  OK(cudaEventRecord(end, stream));
  while (cudaEventQuery(end) == cudaErrorNotReady) continue;
  float milliseconds = 0;
  OK(cudaEventElapsedTime(&milliseconds, start, end));
  EXPECT(milliseconds > 0 && *pinned == 14 && Download(x, 2) == Ints{14, 14});
  OK(cudaStreamDestroy(stream));
  EXPECT(cudaStreamSynchronize(stream) == cudaErrorInvalidResourceHandle);
}

void threads() {
  std::vector<std::thread> all;
  for (int n = 1; n <= 4; ++n) {
    all.emplace_back([n] {
      int* x = Upload(Ints{0, n});
      for (int i = 0; i < 50; ++i) add<<<1, 1>>>(x, x + 1, 0);
      EXPECT(Download(x, 1) == Ints{50 * n});
    });
  }
  for (std::thread& thread : all) thread.join();
}

__global__ void insist(int value) { assert(value == 1); }

void errors() {
  cudaGetLastError();
  int *x = Upload(Counting(2)), on_host[4];
  add<<<1, 2048>>>(x, x, 0);
  EXPECT(cudaPeekAtLastError() == cudaErrorInvalidConfiguration);
  EXPECT(!strcmp(cudaGetErrorString(cudaGetLastError()), "invalid configuration argument"));
  OK(cudaGetLastError());
  EXPECT(cudaMemcpy(on_host, x, 12, cudaMemcpyDeviceToHost) == cudaErrorInvalidValue);
  EXPECT(cudaMemcpy(on_host, on_host + 2, 4, cudaMemcpyHostToDevice) == cudaErrorInvalidValue);
  EXPECT(cudaFree(x + 1) == cudaErrorInvalidValue && cudaSetDevice(1) == cudaErrorInvalidDevice);
  void* huge = nullptr;
  EXPECT(cudaMalloc(&huge, size_t{1} << 60) == cudaErrorMemoryAllocation);
  insist<<<1, 1>>>(2);
  EXPECT(cudaDeviceSynchronize() == cudaErrorAssert && cudaMalloc(&huge, 1) == cudaErrorAssert);
  OK(cudaDeviceReset());
  insist<<<1, 1>>>(1);
  OK(cudaMemcpyFromSymbol(on_host, counter, 4));
  EXPECT(on_host[0] == 40);
}

int main() {
  RUN(offsets_and_aliases);
  RUN(pointers_in_structs);
  RUN(templates_lambdas_and_macros);
  RUN(variables);
  RUN(pitched_copies_and_sets);
  RUN(managed_and_mapped_memory);
  RUN(streams_and_events);
  RUN(threads);
  RUN(errors);
}
