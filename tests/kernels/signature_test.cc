// What the reader finds in the examples and in OpenCL C.
#include "absl/strings/str_replace.h"
#include "tests/kernels/sources.h"

namespace encke::kernels {
namespace {

TEST(Examples, ReadAlikeInBothLanguages) {
  struct Example {
    std::string name;
    std::string written;
    bool uses_groups;
    uint64_t local_bytes;
  };
  for (const Example& example : {Example{"saxpy", "y", false, 0},
                                 {"matmul", "c", true, 2048},
                                 {"reduce", "sums", true, 0},
                                 {"histogram", "bins", true, 1024},
                                 {"stencil", "out", false, 0},
                                 {"nbody", "accelerations", false, 0}}) {
    SCOPED_TRACE(example.name);
    const bool reduces = example.name == "reduce";
    const v1::Signature opencl = SignatureOf(OpenCl(ExampleText(example.name + ".cl")));
    const v1::Signature cuda =
        SignatureOf(Cuda(ExampleText(example.name + ".cu"), reduces ? "reduce<float>" : ""),
                    {{"grid.cuh", ExampleText("grid.cuh")}});
    for (const v1::Signature& signature : {opencl, cuda}) {
      EXPECT_EQ(Written(signature), example.written);
      EXPECT_EQ(signature.uses_groups(), example.uses_groups);
      EXPECT_EQ(signature.static_local_bytes(), example.local_bytes);
      EXPECT_THAT(signature.needs(), IsEmpty());
    }
    EXPECT_EQ(opencl.name(), example.name);
    EXPECT_EQ(cuda.uses_dynamic_shared(), reduces);
    std::vector<std::string> layouts = Layouts(cuda);
    if (reduces) layouts.emplace_back("scratch LOCAL float32x1 4");
    EXPECT_EQ(Layouts(opencl), layouts);
  }
}

TEST(OpenClSignature, DescribesEveryKindOfParameter) {
  const v1::Signature signature = SignatureOf(OpenCl(R"(
      typedef struct { char tag; float4 at; } Body;
      typedef enum { LOW = -1, HIGH } Level;
      __kernel __attribute__((reqd_work_group_size(8, 2 * 2, 1)))
      void k(uchar a, float3 b, Body c, Level d, __global Body* e, __constant ulong2* f,
             __local int* g, __global void* h, __global const half* i, __read_only image2d_t j,
             sampler_t s, __global float (*rows)[5]) {})"));
  EXPECT_THAT(Layouts(signature),
              ElementsAre("a VALUE uint8x1 1", "b VALUE float32x3 16", "c VALUE x1 32",
                          "d VALUE int32x1 4", "e BUFFER x1 32", "f BUFFER uint64x2 16",
                          "g LOCAL int32x1 4", "h BUFFER x1 0", "i BUFFER float16x1 2",
                          "j IMAGE x1 0", "s SAMPLER x1 0", "rows BUFFER float32x1 20"));
  EXPECT_EQ(signature.parameters(1).type_name(), "float3");
  EXPECT_EQ(signature.parameters(4).type_name(), "__global Body *");
  EXPECT_TRUE(signature.parameters(5).constant());
  EXPECT_THAT(signature.required_local(), ElementsAre(8, 4, 1));
  EXPECT_THAT(signature.needs(), ElementsAre("images"));
}

TEST(OpenClSignature, AcceptsAnImplicitInt) {
  EXPECT_THAT(Layouts(SignatureOf(OpenCl("kernel void k(const n) {}"))),
              ElementsAre("n VALUE int32x1 4"));
}

TEST(OpenClImages, HaveTheirShapeAndAccess) {
  v1::KernelSource source = OpenCl(R"(
      typedef write_only image3d_t Volume;
      kernel void k(image1d_t a, read_write image2d_t b, Volume c, write_only image1d_array_t d,
                    image2d_array_t e, image1d_buffer_t f, image2d_depth_t g, pipe int h) {})");
  source.add_build_options("-cl-std=CL2.0");
  const v1::Signature signature = SignatureOf(source);
  std::vector<std::string> shapes;
  for (const v1::Parameter& p : signature.parameters()) {
    shapes.push_back(absl::StrCat(v1::Parameter::Kind_Name(p.kind()), p.dimensions(),
                                  p.layered() ? " layered" : "", p.written() ? " written" : ""));
  }
  EXPECT_THAT(shapes,
              ElementsAre("IMAGE1", "IMAGE2 written", "IMAGE3 written", "IMAGE1 layered written",
                          "IMAGE2 layered", "OPAQUE0", "OPAQUE0", "OPAQUE0"));
}

TEST(OpenClImages, TakeTheirScalarFromWhatReadsAndWritesThem) {
  const std::string text = R"(
      #pragma OPENCL EXTENSION cl_khr_fp16 : enable
      int4 inner(image2d_t from);
      int4 outer(int unused, image2d_t from) { return inner(from); }
      int4 inner(image2d_t any) { return read_imagei(any, (int2)0); }
      kernel void k(image2d_t f, image2d_t i, write_only image2d_t u, image2d_t h, image2d_t mixed,
                    image2d_t idle, sampler_t s) {
        read_imagef(f, s, (float2)0);
        write_imageui(u, outer(0, i).xy, get_image_width(idle));
        read_imageh(h, (int2)0);
        read_imagef(mixed, (int2)0);
        inner(mixed);
        #ifdef cl_vendor_extension
        OTHER;
        #endif
      })";
  EXPECT_THAT(
      Layouts(SignatureOf(OpenCl(text))),
      ElementsAre("f IMAGE float32x1 0", "i IMAGE int32x1 0", "u IMAGE uint32x1 0",
                  "h IMAGE float32x1 0", "mixed IMAGE x1 0", "idle IMAGE x1 0", "s SAMPLER x1 0"));
  const std::string unseen = absl::StrReplaceAll(text, {{"OTHER", "inner(f)"}});
  EXPECT_EQ(SignatureOf(OpenCl(unseen)).parameters(0).scalar(), "");
}

TEST(OpenClImages, CountAsTraffic) {
  const v1::Signature signature = SignatureOf(OpenCl(R"(
      kernel void k(image2d_t in, write_only image2d_t out, sampler_t s) {
        write_imagef(out, (int2)0, read_imagef(in, s, (int2)0) + read_imagef(in, s, (int2)1));
      })"));
  EXPECT_FALSE(signature.cost().guessed());
  ASSERT_EQ(signature.cost().traffic_bytes().terms_size(), 1);
  EXPECT_EQ(signature.cost().traffic_bytes().terms(0).constant(), 12);
}

TEST(OpenClSignature, ChoosesTheKernelOrListsThem) {
  const std::string two =
      "kernel void a(int x); kernel void a(int x) {} kernel void b() {} "
      "void helper() {}";
  EXPECT_THAT(Layouts(SignatureOf(OpenCl(two, "a"))), ElementsAre("x VALUE int32x1 4"));
  EXPECT_THAT(ReadWith(OpenCl(two)).refusal(), HasSubstr("name one with --kernel: a, b"));
  EXPECT_THAT(ReadWith(OpenCl(two, "helper")).refusal(),
              HasSubstr("no kernel 'helper': it has a, b"));
  EXPECT_THAT(ReadWith(OpenCl("")).refusal(), HasSubstr("marked __kernel"));
}

// Each statement has a pointer of its own, which it calls P.
std::string KernelOfStatements(const std::vector<std::string>& statements) {
  std::string text = R"(
      typedef struct { int field; int row[4]; } S;
      int peek(__global int* p) { return p[1]; }
      void poke(__global int* p) { p[1] = 0; }
      void relay(__global int* p) { poke(p + 1); }
      __global int* next(__global int* p) { return p + 1; }
      __kernel void k()";
  std::string body;
  for (size_t i = 0; i < statements.size(); ++i) {
    absl::StrAppend(&text, "__global int* p", i, ", ");
    absl::StrAppend(&body, "#define P p", i, "\n{ int v = 0; ", statements[i], "; }\n#undef P\n");
  }
  return absl::StrCat(text, "__global int* other) {\n", body, "}");
}

TEST(OpenClWrites, ReadsAreNotWrites) {
  const std::vector<std::string> reads = {"v = P[0] + *P + *(P + 2) + 1[P]",
                                          "v = peek(P)",
                                          "__global int* q = P; q += 2; v = *q++",
                                          "__global int* q; q = v ? P : P + 1; v = q[0]",
                                          "v = vload4(0, P).x",
                                          "v = ((__global int4*)P)[0].y",
                                          "S s = *(__global S*)P; v = ((__global S*)P)->row[1]",
                                          "if (P && P != other && !P) v = sizeof(P[0] = 1)",
                                          "for (; P < other; ++P) v += P - other",
                                          "v = *&P[3]; (void)P",
                                          "int w[2]; w[P[0]] = 1"};
  EXPECT_EQ(Written(SignatureOf(OpenCl(KernelOfStatements(reads)))), "");
}

TEST(OpenClWrites, EveryWayToWriteIsSeen) {
  const std::vector<std::string> writes = {
      "P[0] = 1",
      "*P += 1",
      "++P[0]",
      "*P++ = 1",
      "relay(P)",
      "*next(P) = 1",
      "atomic_inc(&P[1])",
      "vstore4((int4)0, 0, P)",
      "__global const int* c = P; *(__global int*)c = 1",
      "__global int *q, *r; r = q = P; *r = 1",
      "__global int* q; *(q = P) = 1",
      "__global int* q = 0; for (; v < 2; ++v) { if (q) *q = 1; q = P; }",
      "(v ? 0 : P)[0] = 1",
      "*(v, P) = 1",
      "*({ P; }) = 1",
      "((__global int4*)P)->xy = 1",
      "((__global S*)P)->row[2] = 1",
      "*(__global int*)(size_t)P = 1",
      "__global int* table[] = {P}; *table[0] = 1",
      "__global int** at = &P; **at = 1",
      "sincos(1.0f, (__global float*)P)",
      "async_work_group_copy(P, (__local const int*)0, 1, 0)"};
  const v1::Signature signature = SignatureOf(OpenCl(KernelOfStatements(writes)));
  ASSERT_EQ(signature.parameters_size(), writes.size() + 1);
  for (size_t i = 0; i < writes.size(); ++i) {
    EXPECT_TRUE(signature.parameters(i).written()) << writes[i];
  }
  EXPECT_FALSE(signature.parameters(writes.size()).written());
}

TEST(OpenClWrites, CodeThatOnlyADeviceSeesMayWrite) {
  const auto under = [](const std::string& condition) {
    return SignatureOf(
        OpenCl("#ifndef __GUARD_H__\n#define __GUARD_H__\n"
               "kernel void k(global int* a, constant int* c) {\n#ifdef " +
               condition + "\na[get_local_id(0)] = 1;\n#endif\n}\n#endif"));
  };
  EXPECT_EQ(Written(under("cl_nv_pragma_unroll")), "a");
  EXPECT_TRUE(under("__NV_CL_C_VERSION").uses_groups());
  EXPECT_EQ(Written(under("MY_OPTION")), "");
  EXPECT_FALSE(under("MY_OPTION").uses_groups());

  const v1::Reading hidden =
      ReadWith(OpenCl("#ifdef INTELFPGA_CL\nkernel void k() {}\n#endif", "k"));
  EXPECT_EQ(hidden.refusal(), "");
  EXPECT_EQ(hidden.program().entry(), "k");
}

TEST(Variables, AreListedIfTheyAreMutableAndLastBeyondALaunch) {
  const auto listed = [](const v1::KernelSource& source) {
    const v1::Signature signature = SignatureOf(source);
    std::vector<std::string> names;
    for (const v1::Variable& variable : signature.variables()) {
      names.push_back(variable.name() + (variable.written() ? " written" : ""));
    }
    return names;
  };
  EXPECT_THAT(listed(Cuda(R"(
      #include <cooperative_groups.h>
      __device__ int table[] = {1, 2}, unused, added, passed;
      namespace ns { __managed__ float* pointer; }
      __device__ const int fixed[] = {3, 4};
      __constant__ int set[2];
      constexpr int kTwo = 2;
      __device__ void clear(int& x) { x = 0; }
      __global__ void k(int* out, float* in) {
        __shared__ int tile[2];
        static int calls;
        tile[0] = table[threadIdx.x] + fixed[*out] + set[0] + kTwo + calls++;
        atomicAdd(&added, tile[1]);
        clear(passed);
        ns::pointer = in;
        cooperative_groups::this_thread_block().sync();
      })")),
              ::testing::UnorderedElementsAre("table", "added written", "passed written",
                                              "ns::pointer written", "calls written"));
  v1::KernelSource opencl = OpenCl(R"(
      global int total;
      constant int two = 2;
      kernel void k(global int* out) { local int tile[1]; *out = *tile = total += two; })");
  opencl.add_build_options("-cl-std=CL2.0");
  EXPECT_THAT(listed(opencl), ElementsAre("total written"));
}

TEST(OpenClErrors, InTheBodyKeepTheSignatureAndMakeEverythingWritten) {
  const v1::Reading reading =
      ReadWith(OpenCl("kernel void k(global const int* a, global int* b) {\n b[0] = a[0] +; }"));
  EXPECT_THAT(reading.diagnostics(), HasSubstr("mine.cl:2:15: error: expected expression"));
  EXPECT_EQ(Written(reading.signature()), "a b");
  EXPECT_FALSE(reading.signature().uses_groups());
}

TEST(OpenClErrors, InTheDeclarationLeaveNoSignature) {
  for (const char* text :
       {"kernel void k(global flaot* a) {}", "typedef vendor_t T; kernel void k(T a) {}",
        "typedef vendor_t T; struct S { T x; }; kernel void k(global struct S* a) {}",
        "kernel __attribute__((reqd_work_group_size(N, 1, 1))) void k(int a) {}",
        "kernel void k(int a {}"}) {
    const v1::Reading reading = ReadWith(OpenCl(text, "k"));
    EXPECT_FALSE(reading.has_signature()) << text;
    EXPECT_THAT(reading.diagnostics(), HasSubstr("mine.cl:1:")) << text;
    EXPECT_EQ(reading.program().entry(), "k") << text;
  }
}

TEST(OpenClGroups, CountOnlyInCodeThatTheKernelReaches) {
  const std::string text = R"(
      int lane() { return get_local_id(0); }
      kernel void flat(global int* x) { x[get_global_id(0)] = get_global_size(0); }
      kernel void grouped(global int* x) { *x = lane(); }
      kernel void tiled() { local float3 tile[4]; local int flag; })";
  EXPECT_FALSE(SignatureOf(OpenCl(text, "flat")).uses_groups());
  EXPECT_TRUE(SignatureOf(OpenCl(text, "grouped")).uses_groups());
  const v1::Signature tiled = SignatureOf(OpenCl(text, "tiled"));
  EXPECT_TRUE(tiled.uses_groups());
  EXPECT_EQ(tiled.static_local_bytes(), 68);
}

TEST(OpenClVersion, IsTheOneInTheBuildOptions) {
  v1::KernelSource source = OpenCl(R"(
      float first(const float* p) { return *p; }
      kernel void k(global float* x, global atomic_int* n) {
        atomic_store(n, work_group_reduce_add(first(x)));
      })");
  source.add_build_options("-cl-std=CL2.0");
  const v1::Signature signature = SignatureOf(source);
  EXPECT_THAT(Layouts(signature), ElementsAre("x BUFFER float32x1 4", "n BUFFER int32x1 4"));
  EXPECT_EQ(Written(signature), "n");
  EXPECT_TRUE(signature.uses_groups());
}

}  // namespace
}  // namespace encke::kernels
