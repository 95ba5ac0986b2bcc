// Tests which NumPy types fit which kernel parameter types.
#include "kernels/binding.h"
#include "kernels/dtypes.h"
#include "kernels/members.h"
#include "tests/kernels/sources.h"

namespace encke::kernels {
namespace {

v1::Parameter OpenClPointer(const std::string& declarations, const std::string& type = "S") {
  return SignatureOf(OpenCl(declarations + "kernel void k(global " + type + "* x) {}"))
      .parameters(0);
}

v1::Parameter CudaPointer(const std::string& declarations, const std::string& type = "S") {
  return SignatureOf(Cuda(declarations + "\n__global__ void k(" + type + "* x) {}")).parameters(0);
}

// Besides `dtypes`, raw bytes and the type that errors recommend must always fit.
void ExpectFitting(const v1::Parameter& parameter, std::vector<std::string> dtypes) {
  dtypes.insert(dtypes.end(), {StructuredDtype(parameter), "", "|V4"});
  for (const std::string& dtype : dtypes) {
    EXPECT_EQ(CheckDtype(parameter, dtype).status(), absl::OkStatus()) << dtype;
  }
}

void ExpectRefused(const v1::Parameter& parameter,
                   const std::vector<std::pair<std::string, std::string>>& causes) {
  for (const auto& [dtype, cause] : causes) {
    EXPECT_TRUE(FailsWith(CheckDtype(parameter, dtype), cause)) << dtype;
  }
}

TEST(Dtypes, NamesCountAtEveryDepth) {
  const v1::Parameter body = OpenClPointer(
      "typedef struct { float x, y; } V; typedef struct { V pos; V vel; float2 z; } S;");
  const std::string xy = "[('x', '<f4'), ('y', '<f4')]";
  const std::string yx = "[('y', '<f4'), ('x', '<f4')]";
  const auto with = [](const std::string& pos, const std::string& vel, const std::string& z) {
    return absl::StrCat("[('pos', ", pos, "), ('vel', ", vel, "), ('z', ", z, ")]");
  };
  EXPECT_EQ(StructuredDtype(body), with(xy, xy, "'<f4', (2,)"));
  ExpectFitting(body, {with(xy, "'<f4', (2,)", xy), with(xy, xy, "'<c8'"), "<f4", "|u1",
                       "[('pos_x', '<f4'), ('pos_y', '<f4'), ('rest', '<f4', (4,))]"});
  ExpectRefused(body, {{with(xy, yx, xy), "`y` at byte 12, but the data has <f4 'y' at byte 8"},
                       {with(xy, xy, yx), "`y` at byte 20"},
                       {with(xy, xy, "[('imag', '<f4'), ('real', '<f4')]"), "`imag` at byte 20"},
                       {"[('Vel', '<c8'), ('Pos', '<c8'), ('z', '<c8')]", "`vel` at byte 8"},
                       {"[('vel_x', '<f4'), ('rest', '<f4', (5,))]", "`x` at byte 8"},
                       {"[(('title', 'vel'), '<c8'), ('rest', '<f4', (4,))]", "`vel` at byte 8"},
                       {"[('all', " + yx + ", (3,))]", "`y` at byte 4"},
                       {with(xy, "[('x', '<f4'), ('y', '>f4')]", xy), "big-endian"},
                       {with(xy, "[('x', '<f4'), ('', '|V4')]", xy),
                        "in `vel`, where the data has padding"}});
  ExpectRefused(OpenClPointer("typedef struct { float im, re; } S;"), {{"<c8", "`im` at byte 0"}});
}

TEST(Dtypes, EveryElementOfAnArrayCounts) {
  const v1::Parameter pairs = OpenClPointer(
      "typedef struct { float a; int b; } In; typedef struct { In in[2]; short m[2][3]; } S;");
  const std::string in = "('in', [('a', '<f4'), ('b', '<i4')], (2,))";
  EXPECT_EQ(StructuredDtype(pairs), "[" + in + ", ('m', '<i2', (2, 3))]");
  ExpectFitting(pairs, {"[" + in + ", ('m', '<i2', (6,))]"});
  ExpectRefused(
      pairs,
      {{"[('p', '<f4'), ('q', '<i4', (2,)), ('r', '<f4'), ('m', '<i2', (6,))]", "`a` at byte 8"},
       {"[" + in + ", ('p', '<i2'), ('q', '<f2'), ('r', '<i2', (4,))]", "`m` at byte 18"},
       {"[" + in + ", ('m', '<i2', (3, 2))]", "the shape (2,3)"}});

  const v1::Parameter huge = OpenClPointer(
      "typedef struct { float a[100000]; int b; } In; typedef struct { In in[1000000]; } S;");
  ExpectFitting(huge, {});
  ExpectRefused(huge, {{"<f4", "`b` at byte 400000"}});
}

TEST(Dtypes, LargeAndDeepStructsAreCheckedToTheEnd) {
  std::string members;
  std::string fields = "[";
  for (int i = 0; i < 1000; ++i) {
    absl::StrAppend(&members, "int m", i, ";");
    absl::StrAppend(&fields, "('m", i, "', '<i4'), ");
  }
  const v1::Parameter wide = OpenClPointer("typedef struct {" + members + "float last; } S;");
  ExpectFitting(wide, {fields + "('last', '<f4')]"});
  ExpectRefused(wide, {{fields + "('last', '<i4')]", "`last` at byte 4000"}});

  const auto nested = [](int depth) {
    std::string text = "typedef float T0;";
    for (int i = 0; i < depth; ++i)
      absl::StrAppend(&text, "typedef struct { T", i, " m; } T", i + 1, ";");
    return OpenClPointer(text, absl::StrCat("T", depth));
  };
  const v1::Parameter deep = nested(40);
  ExpectFitting(deep, {"<f4"});
  ExpectRefused(deep, {{"<i4", "float32 `m`"}});
  const v1::Parameter too_deep = nested(120);
  ExpectFitting(too_deep, {"|u1"});
  ExpectRefused(too_deep, {{"<f4", "only raw bytes"}});
}

TEST(Dtypes, AUnionTakesOneOfItsMembers) {
  const v1::Parameter word = OpenClPointer("typedef union { float f; int i; short s; } S;");
  ExpectFitting(word, {"<f4", "<i4", "[('i', '<i4')]", "[('s', '<i2'), ('', '|V2')]"});
  ExpectRefused(word, {{"<f8", "union"}, {"<i2", "union"}, {"[('f', '<i4')]", "float32 `f`"}});
  const v1::Parameter tagged =
      OpenClPointer("typedef struct { int tag; union { float f; uint u; }; } S;");
  ExpectFitting(tagged, {"[('tag', '<i4'), ('u', '<u4')]"});
  ExpectRefused(tagged, {{"<i4", "a union at byte 4"}, {"[('tag', '<i4'), ('u', '<f4')]", "`u`"}});
}

TEST(Dtypes, BasesBitFieldsAndPointers) {
  const v1::Parameter derived = CudaPointer("struct B { int n; }; struct S : B { float v; };");
  ExpectFitting(derived, {"[('B', [('n', '<i4')]), ('v', '<f4')]"});
  ExpectRefused(derived, {{"<f4", "int32 `n`"}, {"[('', '|V4'), ('v', '<f4')]", "padding"}});

  const v1::Parameter flags = CudaPointer("struct S { unsigned a : 3, : 2, b : 9; float v; };");
  ExpectFitting(flags, {"[('flags', '<u4'), ('v', '<f4')]"});
  ExpectRefused(flags, {{"<f4", "bit-field `a`"},
                        {"[('a', '<u2'), ('b', '<u2'), ('v', '<f4')]", "`a` is a bit-field"}});

  const v1::Parameter view = CudaPointer("struct S { float* data; long size; };");
  ExpectFitting(view, {"[('', '|V8'), ('size', '<i8')]"});
  ExpectRefused(view, {{"[('data', '<u8'), ('size', '<i8')]", "no address from the host"}});
  ExpectRefused(CudaPointer("", "float*"), {{"<f4", "a pointer"}});
  ExpectRefused(CudaPointer("struct S { __device__ virtual void f() {} long n; };"),
                {{"<i8", "raw bytes"}});
  ExpectRefused(CudaPointer("", "__int128"), {{"<i8", "raw bytes"}});
  ExpectFitting(CudaPointer("", "void"), {"<f8", "[('a', '<i4')]"});
}

TEST(Dtypes, NarrowFloatsAreNotEachOther) {
  const std::string headers = "#include <cuda_bf16.h>\n#include <cuda_fp8.h>\n";
  for (const char* type : {"__nv_bfloat16", "nv_bfloat162"}) {
    const v1::Parameter brain = CudaPointer(headers, type);
    ExpectFitting(brain, {"<u2", "|V2", "<V2"});
    ExpectRefused(brain, {{"<f2", "bits as uint16"}, {"<f4", "bfloat16"}, {"<V1", "bfloat16"}});
  }
  for (const char* type : {"__nv_fp8_e4m3", "__nv_fp8x4_e4m3"}) {
    const v1::Parameter small = CudaPointer(headers, type);
    ExpectFitting(small, {"|u1", "<V1"});
    ExpectRefused(small, {{"<f4", "float8_e4m3"}, {"<f1", "float8_e4m3"}, {"|i1", "bits"}});
  }
  ExpectRefused(CudaPointer(headers, "half2"), {{"|V2", "is bfloat16"}, {"<V1", "8-bit float"}});
  ExpectFitting(CudaPointer("", "ushort"), {"<V2"});
  const v1::Parameter mixed = CudaPointer(headers + "struct S : nv_bfloat16 { half h; };");
  ExpectFitting(mixed, {"[('b', '<u2'), ('h', '<f2')]"});
  ExpectRefused(mixed, {{"<f2", "bfloat16"}, {"|V2", "float16 `h`"}});
  ExpectRefused(CudaPointer("#include <cuComplex.h>", "cuFloatComplex"), {{"<c16", "complex64"}});
}

TEST(Dtypes, RecordsForVectorsHaveTheirPadding) {
  const std::string xyz = "[('x', '<f4'), ('y', '<f4'), ('z', '<f4')";
  const v1::Parameter padded = OpenClPointer("", "float3");
  ExpectFitting(padded, {xyz + ", ('', '|V4')]"});
  ExpectRefused(padded, {{xyz + "]", "room of 4"}});
  const v1::Parameter four = OpenClPointer("", "float4");
  ExpectFitting(four, {xyz + ", ('mass', '<f4')]"});
  ExpectRefused(four, {{xyz + ", ('', '|V4')]", "padding"}, {xyz + ", ('id', '<i4')]", "'id'"}});
}

absl::StatusOr<v1::Call> BindText(const v1::KernelSource& source, const std::string& text) {
  return Bind(ReadWith(source), Proto<v1::Submission>("launch { grid: 1 block: 1 } " + text));
}

TEST(Dtypes, PlainRowsMustBeWholeStructsIfThoseHavePadding) {
  const auto rows = [](const v1::KernelSource& source, const std::string& shape) {
    return BindText(
        source, "arguments { name: 'x' array { zeros: true dtype: '<f4' shape: " + shape + " } }");
  };
  const v1::KernelSource source =
      OpenCl("typedef struct { float3 at, speed; } S; kernel void k(global S* x) {}");
  Must(rows(source, "[3, 2, 4]"));
  EXPECT_TRUE(FailsWith(rows(source, "[4, 6]"), "32 bytes, padding included"));
  EXPECT_TRUE(FailsWith(rows(Cuda("__global__ void k(float3* x) {}"), "[3, 4]"), "rows of 3"));
}

TEST(Dtypes, ZerosSwapWithAnySpellingOfTheirStructAndNoOther) {
  const auto swap = [](const std::string& second) {
    return BindText(OpenCl("typedef struct { float x, y; } V; typedef struct { int i, j; } I;"
                           "kernel void k(global V* a, global " +
                           second + "* b) {}"),
                    "arguments { name: 'a' array { data: '12345678' dtype: '<f4' shape: 2 } }"
                    "arguments { name: 'b' array { zeros: true shape: 1 } }"
                    "swaps { first: 'a' second: 'b' }");
  };
  Must(swap("V"));
  EXPECT_TRUE(FailsWith(swap("I"), "one type and size"));
}

TEST(Dtypes, ANumberRoundsToBfloat16) {
  const v1::Reading reading =
      ReadWith(Cuda("#include <cuda_bf16.h>\n__global__ void k(nv_bfloat162 v) {}"));
  const auto bind = [&](const std::string& text) {
    return Bind(reading, Proto<v1::Submission>("launch { grid: 1 block: 1 } arguments { name: 'v' "
                                               "text: '" +
                                               text + "' }"));
  };
  EXPECT_EQ(Must(bind("1.01171875,-inf")).bindings(0).bytes(), "\x82\x3f\x80\xff");
  EXPECT_EQ(Must(bind("3.39e38,2.4e-38")).bindings(0).bytes(), "\x7f\x7f\x03\x01");
  EXPECT_TRUE(FailsWith(bind("3.4e38,0"), "out of range for bfloat16"));
}

TEST(Dtypes, AStoredSignatureWithFlatMembersStillChecks) {
  const auto flat = Proto<v1::Parameter>(R"(
      kind: BUFFER lanes: 1 element_bytes: 16
      members { name: 'at' scalar: 'float32' count: 3 }
      members { name: 'id' offset_bytes: 12 scalar: 'int32' count: 1 })");
  EXPECT_EQ(StructuredDtype(flat), "[('at', '<f4', (3,)), ('id', '<i4')]");
  ExpectFitting(flat, {});
  ExpectRefused(flat, {{"<f4", "int32 `id` at byte 12"}});
}

}  // namespace
}  // namespace encke::kernels
