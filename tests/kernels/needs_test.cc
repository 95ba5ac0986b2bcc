// Which capabilities a kernel needs, and why.
#include "tests/kernels/sources.h"

namespace encke::kernels {
namespace {

constexpr char kSingleAdvice[] = ", or pass --build-option=-cl-single-precision-constant)";

// Each as "CAPABILITY: CAUSE".
std::string WhyNeeded(const v1::KernelSource& source) {
  const v1::Signature signature = SignatureOf(source);
  std::vector<std::string> capabilities;
  std::vector<std::string> reasons;
  for (const v1::Need& need : signature.causes()) {
    capabilities.push_back(need.capability());
    reasons.push_back(need.capability() + ": " + need.cause());
  }
  EXPECT_THAT(signature.needs(), ::testing::ElementsAreArray(capabilities));
  return absl::StrJoin(reasons, "; ");
}

// If `before` is one line, the body is on line 3.
v1::KernelSource KernelAfter(const std::string& before, const std::string& body) {
  return OpenCl(before + "\nkernel void k(global long* n, global float* x) {\n" + body + ";\n}",
                "k");
}

std::string WhyNeeded(const std::string& before, const std::string& body) {
  return WhyNeeded(KernelAfter(before, body));
}

TEST(Needs, ComeFromTypesAndCalls) {
  EXPECT_EQ(WhyNeeded("", "printf(\"%f\", sqrt(*x * 0.5f) + M_PI_F + FLT_MAX)"), "");
  for (const char* body : {"double2 d = *x", "*x = convert_double(*n)", "*x = as_double(*n)",
                           "*x = HUGE_VAL", "*x = (double)*n"}) {
    EXPECT_EQ(WhyNeeded("", body), "fp64: a double at mine.cl:3") << body;
  }
  for (const char* unused : {"double f(double d) { return d; }", "struct S { double d; };"}) {
    EXPECT_EQ(WhyNeeded(unused, ""), "fp64: a double at mine.cl:1") << unused;
  }
  EXPECT_EQ(WhyNeeded("typedef half Stored;", "*x = vload_half(0, (global Stored*)n)"), "");
  EXPECT_EQ(WhyNeeded("#pragma OPENCL EXTENSION cl_khr_fp16 : enable", "*x = *(global half*)n"),
            "fp16: a half at mine.cl:3");
  EXPECT_EQ(WhyNeeded("", "atom_add(n, 1)"), "int64_atomics: a 64-bit atom_add at mine.cl:3");
  EXPECT_EQ(WhyNeeded("", "atom_or(n, 1)"),
            "cl_khr_int64_extended_atomics: a 64-bit atom_or at mine.cl:3");
  EXPECT_EQ(WhyNeeded("", "atom_max((global int*)n, 1)"), "");
  EXPECT_EQ(WhyNeeded(OpenCl("kernel void k(image3d_t a,\nwrite_only image3d_t b) {}")),
            "cl_khr_3d_image_writes: a written 3D image at mine.cl:2; "
            "images: an image at mine.cl:1");
  EXPECT_EQ(WhyNeeded(Cuda("__global__ void k(float* x) {\n*x *= 0.5;\ndouble2 d; }")),
            "fp64: a double at mine.cu:3");
}

TEST(Needs, IncludeDoubleLiteralsThatTheKernelReaches) {
  const auto advised = [](const char* cause) {
    return absl::StrCat("fp64: ", cause, kSingleAdvice);
  };
  EXPECT_EQ(WhyNeeded("", "*x = sqrt(*x * 0.5)"),
            advised("the literal 0.5 at mine.cl:3 (write 0.5f"));
  EXPECT_EQ(WhyNeeded("constant float table[] = {1e3};", "*x = *table"),
            advised("the literal 1e3 at mine.cl:1 (write 1e3f"));
  EXPECT_EQ(WhyNeeded("#define SAME(a) a", "*x *= SAME(2.)"),
            advised("the literal 2. at mine.cl:3 (write 2.f"));
  EXPECT_EQ(WhyNeeded("#define RATE 0.1", "*x *= RATE"),
            advised("the literal 0.1 in RATE at mine.cl:3 (write 0.1f"));
  EXPECT_EQ(WhyNeeded("#define TURN (2 * M_PI)", "*x *= TURN"),
            advised("the constant M_PI at mine.cl:3 (write M_PI_F"));
  EXPECT_EQ(WhyNeeded("float unused(float v) { return v * 0.5; }", ""), "");
  EXPECT_EQ(WhyNeeded("typedef double unused;", "*x = 0.5"), "fp64: a double at mine.cl:1");

  v1::KernelSource single = KernelAfter("", "*x = sqrt(*x * 0.5) * M_PI");
  single.add_build_options("-cl-single-precision-constant");
  EXPECT_EQ(WhyNeeded(single), "");
}

TEST(Needs, LeaveOutWhatTheSourceAsksForFirst) {
  for (const std::string test : {"#ifdef cl_khr_fp64", "#if defined(cl_khr_fp64)",
                                 "#if defined(cl_khr_fp64) || defined(cl_amd_fp64)"}) {
    EXPECT_EQ(WhyNeeded(test + "\ntypedef double sum;\n#else\ntypedef float sum;\n#endif",
                        "sum s = *x;\n" + test + "\ns *= 0.5;\n#endif\n*x = s"),
              "");
  }
  EXPECT_EQ(WhyNeeded("#ifdef cl_khr_fp16\n#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n#endif",
                      "#ifdef cl_khr_fp16\nhalf h = *x;\n#endif\n"),
            "");
  EXPECT_EQ(WhyNeeded("", "#ifdef __IMAGE_SUPPORT__\nsampler_t s = 0;\n#endif\n"), "");
  EXPECT_EQ(WhyNeeded("", "#ifdef cl_khr_int64_base_atomics\natom_inc(n);\n#endif\n"), "");
  EXPECT_THAT(WhyNeeded("", "#ifdef cl_khr_fp64\ndouble d;\n#endif\n*x *= 0.5"),
              HasSubstr("fp64: the literal 0.5 at mine.cl:6"));
}

TEST(Needs, StayIfTheKernelIsNotTheSameWithoutThem) {
  EXPECT_EQ(WhyNeeded(OpenCl("#ifdef cl_khr_fp64\ntypedef double real;\n#else\ntypedef float real;"
                             "\n#endif\nkernel void k(global real* x) {}")),
            "fp64: a double at mine.cl:6");
  EXPECT_EQ(WhyNeeded(OpenCl("#ifdef __IMAGE_SUPPORT__\nkernel void k(image2d_t a) {}\n#endif")),
            "images: an image at mine.cl:2");
  const std::string insists = "#ifndef cl_khr_fp64\n#error no doubles\n#endif";
  EXPECT_EQ(WhyNeeded(insists, "#ifdef cl_khr_fp64\ndouble d;\n#endif\n"),
            "fp64: a double at mine.cl:6");
  EXPECT_EQ(WhyNeeded(insists, ""),
            "fp64: a source that fails without it (mine.cl:2:2: error: no doubles)");
}

}  // namespace
}  // namespace encke::kernels
