// What the reader counts in a kernel, and what binding makes of it.
#include "kernels/cost.h"

#include <array>
#include <cmath>

#include "absl/strings/substitute.h"
#include "kernels/binding.h"
#include "kernels/reader/cost/weights.h"
#include "kernels/sequence.h"
#include "tests/kernels/sources.h"

namespace encke::kernels {
namespace {

using Scalars = std::map<std::string, double>;

constexpr char kOneItem[] = "global: 1 local: 1";
constexpr char kFourGroups[] = "global: 256 local: 64";

// Scalars that are not given are 1.
v1::Workload WorkOf(const v1::Reading& reading, const std::string& launch,
                    const Scalars& scalars = {}) {
  auto submission = Proto<v1::Submission>("launch {" + launch + "}");
  if (reading.signature().uses_dynamic_shared()) submission.mutable_launch()->set_shared_bytes(64);
  for (const v1::Parameter& parameter : reading.signature().parameters()) {
    v1::Argument& argument = *submission.add_arguments();
    const std::string& name = parameter.name();
    argument.set_name(name);
    if (parameter.kind() == v1::Parameter::VALUE) {
      argument.set_text(absl::StrCat(scalars.contains(name) ? scalars.at(name) : 1));
    } else if (parameter.kind() == v1::Parameter::LOCAL) {
      argument.set_local_bytes(64);
    } else {
      argument.set_null(true);
    }
  }
  return Must(Bind(reading, submission)).workload();
}

// In both languages, TURN is a statement that causes one byte of traffic.
v1::Reading ReadBody(v1::Api api, const std::string& body, const std::string& before = "") {
  const char* head = api == v1::API_CUDA
                         ? "__global__ void k(int n, int m, float a, char* y, const int* x)"
                         : "kernel void k(int n, int m, float a, global char* y, global int* x)";
  return ReadWith(
      Source(api, absl::StrCat("#define TURN *y = 0\n", before, "\n", head, "{", body, "}"), "k"));
}

std::string Times(int count, const std::string& pattern) {
  std::string text;
  for (int i = 0; i < count; ++i) text += absl::Substitute(pattern, i, i + 1);
  return text;
}

struct Counted {
  std::string body;
  double expected;
  std::string before;
};

// For the average of 256 work-items in groups of 64, with n = 1000, m = 10 and a = 2.5.
void ExpectEach(v1::Api api, double (v1::Workload::*measure)() const, bool guessed,
                const std::vector<Counted>& cases) {
  for (const auto& [body, expected, before] : cases) {
    SCOPED_TRACE(body);
    const v1::Reading reading = ReadBody(api, body, before);
    EXPECT_EQ(reading.diagnostics(), "");
    const v1::Workload work = WorkOf(reading, kFourGroups, {{"n", 1000}, {"m", 10}, {"a", 2.5}});
    EXPECT_NEAR((work.*measure)() / 256, expected, 1e-6);
    EXPECT_EQ(work.guessed(), guessed);
  }
}

void ExpectTraffic(v1::Api api, const std::vector<Counted>& cases) {
  ExpectEach(api, &v1::Workload::traffic_bytes, false, cases);
}

class ExampleCost : public ::testing::TestWithParam<v1::Api> {
 protected:
  static v1::Reading Example(const std::string& name) {
    if (GetParam() == v1::API_OPENCL) return ReadWith(OpenCl(ExampleText(name + ".cl")));
    return ReadWith(Cuda(ExampleText(name + ".cu"), name == "reduce" ? "reduce<float>" : ""),
                    {{"grid.cuh", ExampleText("grid.cuh")}});
  }
};

INSTANTIATE_TEST_SUITE_P(, ExampleCost, ::testing::Values(v1::API_OPENCL, v1::API_CUDA),
                         [](const auto& test) { return v1::Api_Name(test.param); });

TEST_P(ExampleCost, SaxpyIsExact) {
  const v1::Workload work = WorkOf(Example("saxpy"), "global: 1000");
  // Three accesses, a product and a sum. CUDA also works out its index.
  EXPECT_EQ(work.operations(), GetParam() == v1::API_CUDA ? 7000 : 5000);
  EXPECT_EQ(work.traffic_bytes(), 12000);
  EXPECT_FALSE(work.guessed());
}

TEST_P(ExampleCost, MatmulGrowsWithEachSize) {
  const v1::Reading matmul = Example("matmul");
  const auto work = [&](int m, int n, int k) {
    return WorkOf(matmul, absl::Substitute("global: [$0, $1] local: [16, 16]", n, m),
                  {{"m", m}, {"n", n}, {"k", k}});
  };
  const v1::Workload base = work(64, 128, 1024);
  EXPECT_NEAR(work(128, 384, 5120).operations() / base.operations(), 2 * 3 * 5, 0.1);
  // Two loads for each tile, and one store.
  EXPECT_EQ(base.traffic_bytes(), 64 * 128 * (1024 / 16 * 8 + 4));
  EXPECT_FALSE(base.guessed());
}

TEST_P(ExampleCost, NbodyIsQuadratic) {
  const v1::Reading nbody = Example("nbody");
  const v1::Workload base = WorkOf(nbody, "global: 1024", {{"n", 1024}});
  EXPECT_NEAR(WorkOf(nbody, "global: 4096", {{"n", 4096}}).operations() / base.operations(), 16,
              0.05);
  EXPECT_EQ(base.traffic_bytes(), 1024 * (1024 + 2) * 16);
  EXPECT_FALSE(base.guessed());
}

TEST_P(ExampleCost, ReduceAndHistogramAreLinearAtAFixedLaunch) {
  // Beside the input: a float for each group, or an atomic for each group and bin.
  for (const auto& [name, bytes] :
       {std::pair("reduce", 4e5 + 4 * 4), std::pair("histogram", 1e5 + 4 * 256 * 8)}) {
    const v1::Reading reading = Example(name);
    const v1::Workload base = WorkOf(reading, kFourGroups, {{"n", 1e5}});
    EXPECT_NEAR(WorkOf(reading, kFourGroups, {{"n", 4e5}}).operations() / base.operations(), 4, 0.3)
        << name;
    EXPECT_NEAR(base.traffic_bytes(), bytes, 1e-3) << name;
    EXPECT_FALSE(base.guessed()) << name;
  }
}

TEST_P(ExampleCost, StencilDependsOnlyOnTheLaunch) {
  const v1::Reading stencil = Example("stencil");
  const v1::Workload base = WorkOf(stencil, "global: [64, 32]", {{"width", 64}, {"height", 32}});
  EXPECT_EQ(WorkOf(stencil, "global: [128, 64]").operations(), 4 * base.operations());
  EXPECT_FALSE(base.guessed());
}

TEST(Cost, WeighsOperations) {
  ExpectEach(v1::API_OPENCL, &v1::Workload::operations, false,
             {{"", 1},
              {"a = a * a + 2 * 3;", 2},
              {"for (int i = 0; i < n; ++i) a = a * a + a;", 1000 * 4 + 1},
              {"float4 v = a; v = mad(v, v, v) + n;", 4 * 2 + 1 + 4},
              {"a = sqrt(a) / sin(a);",
               cost::kRootWeight + cost::kDivisionWeight + cost::kTranscendentalWeight},
              {"local int s[4]; int p[4]; s[n] = p[m]; barrier(0); atomic_inc(s);",
               2 + cost::kBarrierWeight + cost::kAtomicWeight}});
}

TEST(Cost, CountsOnlyGlobalMemoryAsTraffic) {
  ExpectTraffic(v1::API_OPENCL,
                {{"x[0] += 1; atomic_inc(x); vstore4(vload4(0, x), 1, x);", 8 + 8 + 32},
                 {"local int s[64]; s[n] = c[m]; async_work_group_copy(s, x, 128, 0);", 8,
                  "constant int c[2] = {1, 2};"}});
  ExpectTraffic(
      v1::API_CUDA,
      {{"__shared__ int s[9]; int p[9]; get(s + 1); get(p); get(x); __ldg(x);", 8,
        "int get(const int* p) { return *p; }"},
       {"P* p = (P*)y; P q = p[1]; q.sum(); p->sum(); int& r = q.u; r = g + c;", 8 + 8 + 4,
        "struct P { int u, v; int sum() { return u + v; } };"
        "__device__ int g; __constant__ int c = 1;"}});
}

TEST(Cost, CountsLinearLoops) {
  ExpectTraffic(v1::API_OPENCL,
                {{"for (int i = 0; i < n; ++i) for (int j = 1; j <= m; j++) TURN;", 10000},
                 {"for (int i = n - 1; i >= 0; i -= 3) TURN;", 334},
                 {"for (int i = 0; i != n; i = i + m) TURN; while (m--) TURN;", 110},
                 {"int i = 0; do { TURN; } while (++i < m); do TURN; while (0);", 11},
                 {"for (int i = 0, j = n; i < j && i < 2 * n; ++i, --j) TURN;", 500},
                 {"int i = 0; for (; i + 2 < n; i += 3) TURN; for (; i < n; ++i) TURN;", 334},
                 {"for (float t = 0; t < a; t += 0.5f) TURN;", 5},
                 {"for (int i = 0;; ++i) { if (i >= m) break; TURN; }", 10},
                 {"for (global char* p = y; p != y + n; ++p) *p = 0;", 1000},
                 {"int s = *x; for (int i = s; i < s + m; ++i) TURN;", 4 + 10}});
}

TEST(Cost, TakesIdsAndOuterCountersAtTheirMeans) {
  ExpectTraffic(
      v1::API_OPENCL,
      {{"for (int i = get_global_id(0); i < m; i += get_global_size(0)) TURN;", 10.0 / 256},
       {"for (int i = 0; i < n; ++i) for (int j = 0; j < i; ++j) TURN;", 1000 * 499.5},
       {"for (int i = 0; i < get_global_id(0); ++i) TURN;", 127.5},
       {"for (int i = get_local_id(0) % 32; i < n; i += 32) TURN;", 1000.0 / 32},
       {"for (int t = 0; t < n; t += m) for (int i = t; i < min(t + m, n); ++i) TURN;", 1000}});
  ExpectTraffic(v1::API_CUDA, {{"for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n;"
                                "     i += gridDim.x * blockDim.x) TURN;",
                                1000.0 / 256}});
}

TEST(Cost, CountsLogarithmicLoops) {
  ExpectTraffic(
      v1::API_OPENCL,
      {{"for (int s = 1; s < n; s *= 2) TURN; for (int s = 1; s <= 64; s <<= 2) TURN;", 14},
       {"for (int s = get_local_size(0) / 2; s > 0; s >>= 1) TURN;", 6},
       {"for (int live = m; live > 1; live = (live + 1) / 2) TURN;", 4},
       {"n += 5; while (n) { n /= m; TURN; }", 4},
       {"for (int s = 1; s < n; s += s) for (int i = 0; i < s; ++i) TURN;", 1023}});
}

TEST(Cost, FollowsBoundsThroughVariablesAndCalls) {
  ExpectTraffic(
      v1::API_OPENCL,
      {{"const int tiles = (n + T - 1) / T; repeat(y, tiles + kMore); repeat(y, kOne);", 67,
        "#define T 16\nconstant int kMore = 3; enum { kOne = 1 };"
        "void repeat(global char* y, int count) { while (count-- > 0) TURN; }"},
       {"if (n > 50) n = 50; for (int i = n < m ? n : m; i < max(n, m); ++i) TURN;", 40}});
  ExpectTraffic(v1::API_CUDA,
                {{"unrolled<5>(y); auto f = [&](int k) { while (k--) TURN; }; f(m);"
                  "int v[7]; for (int e : v) TURN;",
                  15 + 10 + 7,
                  "template <int N> void unrolled(char* y) { for (int i = 0; i < N; ++i) TURN;"
                  "  if constexpr (N > 1) unrolled<N - 1>(y); }"}});
}

TEST(Cost, PassesGuardsAndAveragesBranches) {
  ExpectTraffic(v1::API_OPENCL,
                {{"int i = get_global_id(0); if (i >= n) return; if (i < m) TURN; TURN;", 2},
                 {"if (a > 0) { TURN; } else { TURN; TURN; TURN; } if (0) TURN;", 2},
                 {"switch (n) { case 0: TURN; break; default: TURN; TURN; }", 1.5},
                 {"if (get_local_id(0) == 0) for (int i = 0; i < n; ++i) TURN;", 1000.0 / 64}});
}

TEST(Cost, GuessesWhatItCannotTell) {
  ExpectEach(v1::API_OPENCL, &v1::Workload::traffic_bytes, true,
             {{"for (int i = 0, end = *x; i < end; ++i) TURN;", 4 + cost::kGuessedTrips},
              {"for (int i = 0, end = min(*x, n); i < end; ++i) TURN;", 4 + 1000},
              {"for (int i = 0; i < n; ++i) { TURN; a = a * a; if (a > 4) break; }", 1000},
              {"for (int i = 0; i < n && a < 4; ++i) { TURN; a = a * a; }", 1000},
              {"change(&n); for (int i = 0; i < n; ++i) TURN;", cost::kGuessedTrips,
               "void change(int* n) { *n = 5; }"},
              {"again: TURN; if (--n) goto again;", 1}});
  ExpectEach(v1::API_CUDA, &v1::Workload::operations, true,
             {{"f(n); unseen();", 1 + 2 * cost::kGuessedOperations,
               "void unseen(); int f(int n) { return f(n - 1); }"}});
}

TEST(Cost, GuessesAtABodyWithErrors) {
  for (const v1::Api api : {v1::API_OPENCL, v1::API_CUDA}) {
    const v1::Reading reading =
        ReadBody(api,
                 "for (int i = 0; i < n; ++i) TURN; for (lost j = 0; j < what; ++j) y[j] = no(n).x;"
                 "struct B b; b.u = sizeof(lost) + kBad; while (f(1, 2)) *a = x->z; switch (no) { "
                 "case no:; }"
                 "do { int v[no]; v[0]++; } while (min(n)); if (no ? b : y) return f;",
                 "struct B { lost u; }; void f(lost l) { l++; } enum { kBad = no };");
    EXPECT_THAT(reading.diagnostics(), HasSubstr("error"));
    const v1::Workload work = WorkOf(reading, kOneItem, {{"n", 5000}});
    EXPECT_GE(work.traffic_bytes(), 5000);
    EXPECT_TRUE(work.guessed());
  }
}

TEST(Cost, StaysSmallForHugeSources) {
  const std::string loop = "for (int i = 0; i < n; ++i) TURN;";
  const std::pair<std::string, std::string> sources[] = {
      {"f60(y);" + loop, "void f0(global char* y) { TURN; }" +
                             Times(60, "void f$1(global char* y) { f$0(y); f$0(y); }")},
      {loop + Times(200, "for (int i$0 = $1; i$0 < m; i$0 += n) ") + "TURN;", ""},
      {loop + Times(300, "m = m * m + n;") + "while (m-- > 0) TURN;", ""},
      {loop + Times(300, "for (int i = $0; i < m; ++i) TURN;"), ""},
      {loop + "a = a" + Times(2000, "+ a") + ";", ""}};
  for (const auto& [body, before] : sources) {
    SCOPED_TRACE(body.substr(0, 80));
    const v1::Reading reading = ReadBody(v1::API_OPENCL, body, before);
    EXPECT_EQ(reading.diagnostics(), "");
    EXPECT_LE(reading.signature().cost().operations().terms_size(), 1024);
    const v1::Workload work = WorkOf(reading, kOneItem, {{"n", 1e5}, {"m", 1000}});
    EXPECT_TRUE(work.guessed());
    EXPECT_GE(work.operations(), 1000);
  }
}

TEST(Cost, IgnoresOtherArgumentsAndSurvivesOddOnes) {
  const v1::Reading reading = ReadBody(
      v1::API_OPENCL, "for (int i = 0; i < n; i += m) *y = a; for (; n > 0; n /= m) TURN;");
  const v1::Workload usual = WorkOf(reading, kOneItem, {{"n", 100}, {"m", 2}});
  EXPECT_EQ(WorkOf(reading, kOneItem, {{"n", 100}, {"m", 2}, {"a", 1e9}}).operations(),
            usual.operations());
  for (const double n : {-100, 0, 100}) {
    for (const double m : {-2, 0}) {
      const v1::Workload work = WorkOf(reading, kOneItem, {{"n", n}, {"m", m}});
      EXPECT_TRUE(work.operations() >= 1 && work.operations() < usual.operations()) << n << m;
      EXPECT_TRUE(work.traffic_bytes() >= 0 && work.traffic_bytes() < 100) << n << m;
    }
  }
}

TEST(Cost, EvaluatesAnyFormulaHarmlessly) {
  v1::Reading reading = ReadBody(v1::API_OPENCL, "");
  const auto work = [&](const std::string& terms) {
    v1::Cost& cost = *reading.mutable_signature()->mutable_cost();
    *cost.mutable_traffic_bytes() = *cost.mutable_operations() =
        Proto<v1::Formula>("terms: [" + terms + "]");
    return WorkOf(reading, "global: 1000");
  };
  for (const char* malformed : {"", "{}", "{apply: ADD}", "{constant: 5}, {constant: 5}",
                                "{argument: 3}", "{argument: 99}"}) {
    EXPECT_EQ(work(malformed).operations(), 1000) << malformed;
    EXPECT_TRUE(work(malformed).guessed()) << malformed;
  }
  for (const char* senseless : {"{constant: nan}", "{constant: -5}", "{constant: 0}, {apply: LOG2}",
                                "{constant: 5}, {constant: 0}, {apply: DIVIDE}"}) {
    EXPECT_EQ(work(senseless).traffic_bytes(), 0) << senseless;
  }
  EXPECT_TRUE(std::isfinite(work("{constant: inf}, {constant: 99}, {apply: POWER}").operations()));
  EXPECT_EQ(work("{local_size: 0}, {global_size: 7}, {apply: ADD}").operations(), 65 * 1000);
  reading.mutable_signature()->clear_cost();
  EXPECT_EQ(WorkOf(reading, kOneItem).operations(), 0);
}

TEST(Cost, DescribesOneLaunchOfSeveral) {
  const v1::Reading known =
      ReadWith(OpenCl("kernel void k(int n, global char* y) { while (n--) *y = 0; }"));
  v1::Reading unknown = known;
  unknown.mutable_signature()->clear_cost();
  const auto step = [](int items, int n, const char* y) {
    return absl::Substitute(
        "launch { global: $0 local: $1 } arguments: [{name: 'n' text: '$1'}, {name: 'y' $2}]",
        items, n, y);
  };
  const auto repeated = [&](int rounds) {
    const auto text = absl::StrCat(step(8, 2, "array { data: 'abc' }"), " rounds: ", rounds);
    return Must(Bind(known, Proto<v1::Submission>(text))).workload();
  };
  v1::Workload once = repeated(1);
  EXPECT_EQ(once.launches(), 0);
  once.set_launches(7);
  EXPECT_EQ(repeated(7).DebugString(), once.DebugString());

  const auto sequence = [&](const v1::Reading& first, const v1::Reading& second) {
    const auto text = absl::Substitute(
        "rounds: 3 arguments { name: 'y' array { data: 'abcd' } } steps: [{$0}, {$1}]",
        step(8, 2, "same: 'y'"), step(16, 4, "null: true"));
    return Must(BindSequence(std::array{&first, &second}, Proto<v1::Submission>(text))).workload();
  };
  // Each iteration has a decrement and a store, and the last test has one more decrement.
  EXPECT_EQ(sequence(known, known).DebugString(),
            Proto<v1::Workload>("work_items: 12 group_size: 2 bytes: 2 scalars: 2 launches: 6 "
                                "operations: 92 traffic_bytes: 40")
                .DebugString());
  EXPECT_TRUE(sequence(known, unknown).guessed());
  EXPECT_FALSE(sequence(unknown, unknown).guessed());
  EXPECT_EQ(sequence(unknown, unknown).operations(), 0);
}

}  // namespace
}  // namespace encke::kernels
