// CUDA sources that hold host code too.
#include "absl/strings/str_replace.h"
#include "tests/kernels/sources.h"

namespace encke::kernels {
namespace {

using ::testing::Not;

constexpr char kMain[] = "\nint main() { std::cout << cudaDeviceSynchronize(); }";

std::string WholeProgram(const std::string& name) {
  return Must(
      ReadFile(testing::SourceRoot() / "tests/e2e/kernels/programs" / name, kMaxSourceBytes));
}

// The main file of the program, for a source that must read without errors.
std::string DeviceText(const std::string& text,
                       const std::map<std::string, std::string>& headers = {}) {
  const v1::Reading reading = ReadWith(Cuda(text), headers);
  EXPECT_EQ(reading.refusal() + reading.diagnostics(), "") << text;
  EXPECT_TRUE(reading.has_signature()) << text;
  return reading.has_program() ? reading.program().files(0).text() : "";
}

TEST(HostCode, LeavesTheSignaturesOfWholePrograms) {
  const auto read = [](const std::string& name, const std::string& entry = "") {
    return SignatureOf(Cuda(WholeProgram(name), entry),
                       {{"common/bench.h", WholeProgram("common/bench.h")}});
  };
  EXPECT_THAT(Layouts(read("tutorial.cu")),
              ElementsAre("y BUFFER float32x1 4", "n VALUE uint32x1 4", "limit VALUE float32x1 4"));
  const v1::Signature suite = read("suite.cu");
  EXPECT_EQ(Written(suite), "next");
  EXPECT_EQ(suite.parameters(2).element_bytes(), 8);
  EXPECT_EQ(suite.static_local_bytes(), 1024);
  EXPECT_EQ(suite.symbols_size(), 1);
  EXPECT_THAT(suite.needs(), IsEmpty());
  EXPECT_THAT(Layouts(read("sample.cu", "largest<double, 64>")),
              ElementsAre("in BUFFER float16x1 2", "out BUFFER float64x1 8", "n VALUE uint32x1 4"));
  const v1::Signature modern = read("modern.cu");
  EXPECT_EQ(modern.name(), "sim::nearest");
  EXPECT_EQ(Written(modern), "distance");
}

TEST(HostCode, IsNotFoundWhereThereIsNone) {
  const std::string sound = R"(
      #include <cuda_runtime.h>
      #include <vendor/device.h>
      struct Unused { int n; void clear() { n = 0; } };
      int counter;
      float unused(float v) { return v; }
      __global__ void k(int* x) { *x = counter; }
)";
  for (const std::string& text : {sound, sound + "__host__ __device__ void f() { oops; }\n"}) {
    EXPECT_EQ(ReadWith(Cuda(text)).program().files(0).text(),
              "#line 1 \"<command line>\"\n#line 1 \"mine.cu\"\n" + text);
  }
}

TEST(HostCode, IsFoundWithoutMain) {
  for (const std::string host :
       {"#include <iostream> // gone\n", "extern \"C\" void gone() { cudaFree(0); }",
        "__host__ void gone() {}", "void gone(int* x) { k<<<1, 1>>>(x); }",
        "cublasHandle_t gone;"}) {
    EXPECT_THAT(DeviceText("__global__ void k(int* x) { *x = 1; }\n" + host),
                Not(HasSubstr("gone")));
  }
}

TEST(HostCode, EndsWhereItsDeclarationsDo) {
  for (const std::string host :
       {"std::function<void(int)> gone = [](int) { return; };", "Timer gone(1), also{2};",
        "template <int N, std::enable_if_t<N < 4, int> = 0> auto gone() -> std::array<int, N> {}",
        "void (*gone(int))(int) { return signal; }", "struct Gone final : ns::Base<int> {} gone;",
        "Gone::Gone() noexcept : a{1}, Base<int>{}, b(gone) {}", "REGISTER(gone)\n",
        "TEST_F(Suite, gone) { ASSERT_EQ(1, 1); }", "bool operator<(Gone a, Gone gone) { go(); }",
        "[[nodiscard]] static int __attribute__((cold)) gone(void) { return '}'; }",
        "namespace fs = gone::filesystem;", "static_assert(sizeof(gone) == 1, \"\");",
        "void gone() {\n#pragma unroll\n#if __CUDA_ARCH__ > 900\ngone();\n#endif\n}"}) {
    const std::string text = DeviceText(host + " __global__ void k(int* x) { *x = 1; }" + kMain);
    EXPECT_THAT(text, Not(::testing::ContainsRegex("gone|Gone|pragma")));
  }
}

TEST(HostCode, LeavesWhatDeviceCodeReaches) {
  const std::string text = DeviceText(std::string(R"(
      typedef unsigned long long uint64_t;
      static const int kOne = 1, kTwo = kOne + 1;
      const float FLT_MAX = 1e30f;
      enum { kLow, kHigh = kTwo };
      typedef float (*Step)(float);
      template <class T> using Pair = T[kHigh];
      template <class T> constexpr T kScale = 1;
      template <> constexpr float kScale<float> = 2;
      struct Range { int* begin() const { return at; } int* end() const { return at; } int* at; };
      struct Shape { virtual int sides() { return 0; } };
      Range operator+(Range r, int n) { return {r.at + n}; }
      float halve(float v);
      float newer(float v) { return v; }
      #define NEWER(v) newer(v)
      namespace tools { inline int third() { return 3; } }
      using namespace tools;
      __global__ void k(Range range, Shape* shape, uint64_t* x) {
        Pair<Step> steps = {halve};
        for (int n : range + third()) *x = steps[kLow](std::move(n)) * kScale<float> * FLT_MAX;
      #if __CUDA_ARCH__ >= 900
        *x = NEWER(1);
      #endif
      }
      float halve(float v) { return v / 2; })") +
                                      kMain);
  for (const char* kept : {"kScale<float> = 2", "1e30f", "virtual", "float newer", "v / 2"}) {
    EXPECT_THAT(text, HasSubstr(kept));
  }
}

TEST(HostCode, GoesEvenIfDeviceCodeHasTheSameNames) {
  EXPECT_THAT(DeviceText(absl::StrCat(R"(
      using namespace std;
      const float dt = sqrtf(2 /* gone */);
      const std::string name = "gone";
      void down(int n);
      void up(int n) { puts("gone"), down(n); }
      void down(int n) { puts("gone"), up(n); }
      struct Grid { ~Grid() { cudaFree(gone); } int size() { return gone.size(); } float* at; };
      template <class T> __device__ void swap(T& a, T& b) { a = b; }
      __global__ void k(Grid g, float dt, int name, int up, int size) {
        swap(g.at[name + up], g.at[size]);
      })",
                                      kMain)),
              Not(HasSubstr("gone")));
}

TEST(HostCode, LeavesWhatOnlyTheKernelsNameMentions) {
  const std::string text = absl::StrCat(
      "typedef double real;\n#define REAL real\ntemplate <class T> __global__ void k(T x) {}",
      kMain);
  EXPECT_THAT(Layouts(SignatureOf(Cuda(text, "k<REAL>"))), ElementsAre("x VALUE float64x1 8"));
}

TEST(HostCode, MayComeFromTheSameMacroOrHeaderAsDeviceCode) {
  EXPECT_THAT(DeviceText("#define BOTH(T) void run(T* x) { k<<<1, 1>>>(x); } \\\n"
                         "  __global__ void k(T* x) { *x = 1; } void end() { exit(0); }\n"
                         "BOTH(short)"),
              HasSubstr("\n__global__ void k ( short * x )"));
  DeviceText(absl::StrCat("#define HEADER \"twice.h\"\n#define NAME used\n#include HEADER\n"
                          "#undef NAME\n#define NAME unused\n#include \"twice.h\"\n"
                          "__global__ void k(int* x) { *x = used(); }\n"
                          "void list() { const char* all[] = {\n#include \"names.h\"\n}; }",
                          kMain),
             {{"twice.h", "int NAME() { return 1; }"}, {"names.h", "\"a\", \"b\""}});
}

TEST(HostCode, HidesNoErrorInDeviceCode) {
  const std::string text = absl::StrCat(R"(void report() { puts("host"); }
      float helper(float v) { return v HELPER; }
      template <class T> struct Limit { static const int value = 1; };
      template <> struct Limit<float> { static const int value = 2 LIMIT; };
      float stale = 1;
      __global__ void k(float* report) {
        *report = helper(Limit<float>::value) KERNEL;
      })",
                                        kMain);
  const auto errors = [&](const char* part, const char* fault) {
    return ReadWith(Cuda(absl::StrReplaceAll(absl::StrReplaceAll(text, {{part, fault}}),
                                             {{"HELPER", ""}, {"LIMIT", ""}, {"KERNEL", ""}})))
        .diagnostics();
  };
  const auto only_at = [](const std::string& line) {
    return ::testing::MatchesRegex("mine.cu:" + line + ":[^\n]*\n");
  };
  EXPECT_THAT(errors("HELPER", "+ oops"), only_at("2"));
  EXPECT_THAT(errors("LIMIT", "+ oops"), ::testing::StartsWith("mine.cu:4:"));
  EXPECT_THAT(errors("KERNEL", "+ oops"), only_at("7"));
  // A host variable is dropped, since the host may have changed its value.
  EXPECT_THAT(errors("KERNEL", "+ stale"), only_at("7"));
  EXPECT_THAT(errors("KERNEL", "; }"), HasSubstr("mine.cu:8:"));
  EXPECT_THAT(errors("KERNEL", "; {"), HasSubstr("mine.cu:9:"));
}

TEST(HostCode, LosesAMissingHeaderUnlessItCouldChangeASetting) {
  const std::string header = "#ifndef K_H\n#define K_H\n#include \"absent.h\"\n#endif\n";
  const std::string kernel = "__global__ void k(int* x) { *x = SIZE; }";
  DeviceText(header + "#define SIZE 1\n" + kernel + "int main() {\n#if LOUD\nf();\n#endif\n}");
  EXPECT_THAT(ReadWith(Cuda(header + kernel + kMain)).diagnostics(),
              HasSubstr("note: absent.h was not found"));
  EXPECT_THAT(ReadWith(Cuda(header + "#ifndef SIZE\n#define SIZE 1\n#endif\n" + kernel + kMain))
                  .diagnostics(),
              HasSubstr("mine.cu:3:1: error: 'absent.h' was not found"));
}

}  // namespace
}  // namespace encke::kernels
