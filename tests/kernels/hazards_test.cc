// Which kernels a runtime's defects could affect.
#include "proto/defects.h"
#include "tests/kernels/sources.h"

namespace encke::kernels {
namespace {

constexpr char kEveryHazard[] =
    "barrier_flow shared_scalar static_helper restrict_barrier conditional_barrier";

std::string HazardNames(const std::vector<v1::Need>& hazards) {
  return absl::StrJoin(hazards, " ",
                       [](std::string* out, const v1::Need& one) { *out += one.capability(); });
}

v1::Reading ReadBody(const std::string& body, const std::string& before = "") {
  return ReadWith(OpenCl(before + R"(
#define SYNC barrier(CLK_LOCAL_MEM_FENCE)
kernel void k(global int* x, int n) {
  local int tile[64], one;
  const int t = get_local_id(0);
)" + body + "}",
                         "k"));
}

std::string HazardsIn(const std::string& body, const std::string& before = "") {
  const v1::Reading reading = ReadBody(body, before);
  return HazardNames(schema::HazardsOf(reading, reading.program()));
}

TEST(Hazards, TheUsualShapesHaveNone) {
  for (const char* body :
       {"if (n > 1) return; for (;;) if (x[t]++) break;",
        "tile[t] = 1; SYNC; if (n > 1 && t == 0) return; x[t] = tile[0];",
        "if (t == 0) one = n; SYNC; x[t] = one;",
        "if (sizeof n == 4) SYNC; do { SYNC; } while (0);",
        "for (int s = n; s > 0; s /= 2) { if (t < s) tile[t] += tile[t + s]; SYNC; }",
        "int s = n; while (s) { SYNC; for (int j = 0; j < n; ++j) x[t] += tile[j]; s /= 2; }"}) {
    EXPECT_EQ(HazardsIn(body), "") << body;
  }
}

constexpr char kWait[] = "int wait(void) { barrier(CLK_LOCAL_MEM_FENCE); return 1; }";

TEST(Hazards, OtherBarrierShapesAreHazards) {
  for (const char* body :
       {"for (int i = 0; i < 2; ++i) { SYNC; if (t < n) x[t]++; }",
        "SYNC; for (int i = 0; i < n; ++i) if (t % 2) x[t] += x[i];",
        "for (int i = 0; i < n; ++i) SYNC; for (int i = 0; i < n; ++i) if (t % 2) x[t] += x[i];",
        "for (int i = 0; i < n; ++i) for (int j = 0; j < n; ++j) wait();",
        "for (int i = 0; i < n && *x; ++i) SYNC;", "while (n--) { SYNC; if (t) x[t]++; }",
        "for (int i = 0; i < n; ++i) { SYNC; if (t == 0 && i == 2) x[0]++; }"}) {
    EXPECT_EQ(HazardsIn(body, kWait), "barrier_flow") << body;
  }
}

TEST(Hazards, ABarrierThatCanBeBypassedIsConditional) {
  for (const char* body :
       {"if (n) SYNC;", "if (n) return; SYNC;", "x[t] = n && wait();", "x[t] = n ? wait() : 0;",
        "switch (n) { case 1: wait(); }", "again: SYNC; if (--n) goto again;",
        "SYNC; for (int i = 0; i < n; ++i) { if (i == t) break; x[t]++; }",
        "for (int i = 0; i < n; ++i) { SYNC; if (i == 2) continue; x[t]++; }",
        "for (int i = 0; i < n; ++i) { SYNC; if (i == 2) return; }"}) {
    EXPECT_EQ(HazardsIn(body, kWait), "barrier_flow conditional_barrier") << body;
  }
}

TEST(Hazards, ARangeForIsALoop) {
  v1::KernelSource source = OpenCl(R"(kernel void k(global int* x) {
  int steps[2] = {1, 2};
  for (int step : steps) { barrier(CLK_LOCAL_MEM_FENCE); if (x[step]) break; }
})",
                                   "k");
  source.add_build_options("-cl-std=clc++");
  EXPECT_THAT(ReadWith(source).program().hazards(0).cause(), HasSubstr("loop with a barrier"));
}

TEST(Hazards, AScalarThatAllStoreOrThatALoopCarries) {
  for (const char* body :
       {"one = 0; SYNC;", "tile[3] = 0; SYNC;", "local int* p = &one; *p = 0; SYNC;",
        "for (int i = 0; i < n; ++i) { if (t == 0) one += i; SYNC; }"}) {
    EXPECT_EQ(HazardsIn(body), "shared_scalar") << body;
  }
}

TEST(Hazards, AStaticFunctionMattersOnlyIfItCanBeGivenLocalMemory) {
  constexpr char kHelpers[] = R"(
typedef struct { local int* at; } View;
static inline int first(View view) { return *view.at; }
static int last(global int* x) { return x[9]; })";
  EXPECT_EQ(HazardsIn("View view = {tile}; x[t] = first(view);", kHelpers), "static_helper");
  EXPECT_EQ(HazardsIn("x[t] = last(x);", kHelpers), "");
}

TEST(Hazards, CodeThatClangDoesNotSeeMayHaveAny) {
  EXPECT_EQ(HazardsIn("vendors_own(tile);"), kEveryHazard);
  EXPECT_EQ(HazardsIn("\n#ifdef __x86_64__\nif (n)\n#endif\nSYNC;"), kEveryHazard);
  EXPECT_EQ(HazardsIn("SYNC;", "#ifdef __x86_64__\ntypedef double real;\n#endif"), "");
}

TEST(Hazards, UnreadCodeThatNamesNoBarrierHasNoConditionalOne) {
  const v1::Reading reading = ReadWith(OpenCl("kernel void k(local int* x) { own(x); }", "k"));
  EXPECT_EQ(HazardNames(schema::HazardsOf(reading, reading.program())),
            "barrier_flow shared_scalar static_helper restrict_barrier");
}

TEST(Hazards, AReadingOfTheFirstRevisionMayHaveAny) {
  v1::Reading reading = ReadBody("SYNC;");
  reading.set_revision(1);
  EXPECT_EQ(HazardNames(schema::HazardsOf(reading, reading.program())), kEveryHazard);
}

TEST(Hazards, APercentSignBeforeAConversionBecomesAnArgument) {
  const v1::Reading reading = ReadBody(R"(printf("%%%%%d%%", N);)", "#define N n");
  EXPECT_THAT(reading.program().files(0).text(), HasSubstr(R"(printf("%c%c%d%%", '%', '%', N);)"));
  EXPECT_THAT(reading.program().hazards(), IsEmpty());
  EXPECT_EQ(HazardsIn(R"(printf(FORMAT, n);)", R"(#define FORMAT "%%%d")"), "printf_percent");
  EXPECT_EQ(HazardsIn(R"(printf("%d%%%d", BOTH);)", "#define BOTH n, t"), "printf_percent");
}

}  // namespace
}  // namespace encke::kernels
