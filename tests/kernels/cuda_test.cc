// What the reader finds in CUDA.
#include "tests/kernels/sources.h"

namespace encke::kernels {
namespace {

constexpr char kNamedKernels[] = R"(
    namespace ns {
    template <typename T, int N> __global__ void scale(T* x, T by) { x[N] *= by; }
    __global__ void inner(short a) {}
    }
    template <typename T> __global__ void made(T a) {}
    template __global__ void made<double>(double);
    __global__ void twice(int);
    __global__ void twice(int a) {}
    __global__ void twice(float a) {}
    extern "C" __global__ void plain(bool a) {})";

TEST(CudaEntry, MayBePlainNamespacedTemplateOrMangled) {
  struct Case {
    const char* given;
    const char* entry;
    const char* scalar;
  };
  for (const Case& named : {Case{"plain", "plain", "bool"},
                            {"inner", "ns::inner", "int16"},
                            {"&ns::inner", "ns::inner", "int16"},
                            {"ns::scale<float, 4>", "ns::scale<float, 4>", "float32"},
                            {"ns::scale<unsigned,1+1>", "ns::scale<unsigned,1+1>", "uint32"},
                            {"_ZN2ns5scaleIfLi4EEEvPT_S1_", "ns::scale<float, 4>", "float32"},
                            {"made", "made<double>", "float64"},
                            {"_Z4madeIdEvT_", "made<double>", "float64"},
                            {"_Z5twicef", "_Z5twicef", "float32"}}) {
    const v1::Reading reading = ReadWith(Cuda(kNamedKernels, named.given));
    ASSERT_TRUE(reading.has_signature()) << named.given << reading.DebugString();
    EXPECT_EQ(reading.diagnostics(), "");
    EXPECT_EQ(reading.program().entry(), named.entry);
    EXPECT_EQ(reading.signature().parameters(0).scalar(), named.scalar);
    EXPECT_THAT(reading.program().files(0).text(), ::testing::EndsWith("plain(bool a) {}\n"));
  }
}

TEST(CudaEntry, MayBeMangledWithADependentTemplateArgument) {
  const char* text = "template <class T, T N> __global__ void mk(T* x) {}";
  EXPECT_EQ(SignatureOf(Cuda(text, "_Z2mkIiLi4EEvPT_")).name(), "mk<int, 4>");
}

TEST(CudaEntry, IsRefusedWithWhatToSayInstead) {
  const auto refusal = [](const char* name) {
    return ReadWith(Cuda(kNamedKernels, name)).refusal();
  };
  EXPECT_THAT(refusal("twice"), HasSubstr("_Z5twicei, _Z5twicef"));
  EXPECT_THAT(refusal("scale"), HasSubstr("ns::scale is a template"));
  EXPECT_THAT(refusal("none"), HasSubstr("it has ns::scale<...>, ns::inner, made<double>"));
  EXPECT_THAT(refusal("ns::scale<flaot, 4>"), HasSubstr("'flaot'"));
  EXPECT_THAT(refusal("ns::scale<float>"), HasSubstr("no kernel 'ns::scale<float>'"));
  EXPECT_THAT(refusal(""), HasSubstr("6 kernels"));
}

TEST(CudaEntry, AnErrorInATemplateIsTheSourcesFault) {
  const v1::Reading reading =
      ReadWith(Cuda("template <class T> __global__ void k(T* x) {\n x->none = 1; }", "k<int>"));
  EXPECT_EQ(reading.refusal(), "");
  EXPECT_THAT(reading.diagnostics(), HasSubstr("mine.cu:2:"));
}

TEST(CudaSignature, HasCudasLayouts) {
  const v1::Signature signature = SignatureOf(Cuda(R"(
      #include <cuda_fp16.h>
      #include <cuda_bf16.h>
      #include <cstdint>
      #include "cuda_runtime.h"
      struct Body { char tag; float4 at; float3 speed; };
      enum class Mode : std::uint8_t { kOn };
      __global__ void __launch_bounds__(256, 2)
      k(float3 a, const double2* __restrict__ b, uchar4* c, Body d, half* e, half2 f, Mode g,
        nv_bfloat16* h, dim3 i, size_t j, cudaTextureObject_t t, int) {})"));
  EXPECT_THAT(Layouts(signature),
              ElementsAre("a VALUE float32x3 12", "b BUFFER float64x2 16", "c BUFFER uint8x4 4",
                          "d VALUE x1 48", "e BUFFER float16x1 2", "f VALUE float16x2 4",
                          "g VALUE uint8x1 1", "h BUFFER bfloat16x1 2", "i VALUE uint32x3 12",
                          "j VALUE uint64x1 8", "t OPAQUE x1 0", " VALUE int32x1 4"));
  EXPECT_THAT(signature.needs(), ElementsAre("fp64"));
}

TEST(CudaPrelude, CoversOrdinaryKernels) {
  const v1::Signature signature = SignatureOf(Cuda(R"(
      #include <cooperative_groups.h>
      #include <cooperative_groups/reduce.h>
      #include <cuda_fp16.h>
      #include <stdio.h>
      namespace cg = cooperative_groups;
      typedef unsigned long long uint64_t;
      __device__ float3 operator+(float3 a, float3 b) { return make_float3(a.x + b.x, a.y, a.z); }
      __device__ float3 fminf(float3 a, float3 b) { return {fminf(a.x, b.x), a.y, a.z}; }
      float twice(float v) { return 2 * v; }
      template <class T> __device__ T max(T a, T b) { return a < b ? b : a; }
      __global__ void k(const float* in, half* h, float* sum, float* sine) {
        cg::thread_block block = cg::this_thread_block();
        auto warp = cg::tiled_partition<32>(block);
        float v = __ldg(in + min(threadIdx.x, 7)) + expf(in[0]) + __half2float(h[0] * h[1]);
        for (int d = warpSize / 2; d > 0; d /= 2) v += __shfl_down_sync(~0u, v, d);
        v = cg::reduce(warp, max(v, 1.0f), cg::plus<float>()) + warp.shfl(v, 0);
        block.sync();
        __syncthreads();
        float cosine;
        sincosf(v, sine, &cosine);
        if (__popc(__ballot_sync(~0u, isnan(v))) == 0) atomicAdd(sum, pow(twice(v), 2));
        h[2] += __float2half(v);
        assert(v > 0);
        printf("%f\n", fminf(float3{}, float3{} + float3{}).x);
      })"));
  EXPECT_EQ(Written(signature), "h sum sine");
}

TEST(CudaWrites, FollowReferencesMethodsAndTemplates) {
  const v1::Signature signature = SignatureOf(Cuda(R"(
      struct Cell {
        int n;
        __device__ int get() const { return n; }
        __device__ void set() { n = 1; }
        __device__ void sneak() const { const_cast<Cell*>(this)->set(); }
      };
      struct View { int* p; __device__ View(int* q) : p(q) {} };
      template <class T> __device__ T load(const T& from) { return from; }
      template <class T> __device__ void store(T& to) { to = T(); }
      __device__ int& at(int* p) { return *p; }
      __device__ int* kept;
      __global__ void k(Cell* r0, Cell* r1, int* r2, float4* r3, Cell* w0, const Cell* w1, Cell* w2,
                        int* w3, int* w4, int* w5, int* w6, int* w7, int* w8, Cell* w9, int* wa) {
        const int& alias = r2[0];
        float4 v = r3[r0->get() + alias];
        *w2 = load(r1[0]);
        v = *r3;
        w0[1].set();
        w1->sneak();
        store(w3[0]);
        at(w4) = 1;
        View(w5).p[0] = 1;
        [=] { *w6 = 1; }();
        asm("st.u32 [%0], 1;" ::"l"(w7));
        kept = w8;
        auto& [n] = *w9;
        n = 1;
        int*& moved = wa;
        *moved = 1;
      })"));
  EXPECT_EQ(Written(signature), "w0 w1 w2 w3 w4 w5 w6 w7 w8 w9 wa");
}

TEST(CudaWrites, FollowAnExplicitObjectParameter) {
  v1::KernelSource source = Cuda(R"(
      struct Cell { int n; __device__ void operator()(this Cell& self) { self.n = 1; } };
      __global__ void k(Cell* cell) { (*cell)(); })");
  source.add_build_options("-std=c++23");
  EXPECT_EQ(Written(SignatureOf(source)), "cell");
}

TEST(CudaWrites, AreAssumedWhereCodeIsUnknown) {
  const v1::Reading library = ReadWith(Cuda(R"(
      #include <cub/cub.cuh>
      __global__ void k(const int* in, int* out) {
        *out = cub::BlockShuffle<int, 64>().Rotate(in[threadIdx.x]);
      })"));
  EXPECT_THAT(library.diagnostics(), HasSubstr("'BlockShuffle'"));
  EXPECT_EQ(Written(library.signature()), "in out");
  EXPECT_TRUE(library.signature().uses_groups());

  EXPECT_EQ(Written(SignatureOf(Cuda("#define NEW (__CUDA_ARCH__ >= 900)\n"
                                     "__global__ void k(int* a) {\n#if NEW\n*a = 1;\n#endif\n}"))),
            "a");
}

TEST(CudaGroups, AreNotSeenThroughTheGlobalIndex) {
  const auto uses_groups = [](const std::string& value) {
    return SignatureOf(Cuda("__global__ void k(int* x) { *x = " + value + "; }")).uses_groups();
  };
  EXPECT_FALSE(
      uses_groups("threadIdx.y + (size_t)blockDim.y * blockIdx.y + gridDim.x * blockDim.x"));
  EXPECT_TRUE(uses_groups("blockIdx.x * blockDim.x + threadIdx.y"));
  EXPECT_TRUE(uses_groups("blockIdx.x * 256 + threadIdx.x"));
  EXPECT_TRUE(uses_groups("blockIdx.x * blockDim.x"));
  EXPECT_TRUE(uses_groups("__ballot_sync(~0u, 1)"));
}

TEST(CudaMemory, ListsTheSymbolsAndSharedMemoryThatTheKernelUses) {
  const v1::Reading reading = ReadWith(Cuda(R"(
      struct Settings { int a; float b; };
      namespace ns { __constant__ float weights[9]; }
      __constant__ Settings settings;
      __constant__ int primes[] = {2, 3, 5};
      __constant__ int unused;
      constexpr int kSize = 8;
      __shared__ int outer[kSize];
      __shared__ int idle[100];
      __device__ float weigh() { __shared__ double inner[2]; return ns::weights[0] + inner[0]; }
      __global__ void k(float* x) {
        extern __shared__ float rest[];
        *x = settings.b + primes[kSize / 4] + weigh() + weigh() + outer[0] + rest[0];
      })"));
  std::vector<std::string> symbols;
  for (const v1::Symbol& symbol : reading.signature().symbols()) {
    symbols.push_back(
        absl::StrCat(symbol.name(), " ", symbol.size_bytes(), " ", symbol.initialised()));
  }
  EXPECT_THAT(symbols, ElementsAre("settings 8 0", "primes 12 1", "ns::weights 36 0"));
  EXPECT_THAT(reading.program().symbols(), ElementsAre("settings", "primes", "ns::weights"));
  EXPECT_EQ(reading.signature().static_local_bytes(), 48);
  EXPECT_TRUE(reading.signature().uses_dynamic_shared());
}

}  // namespace
}  // namespace encke::kernels
