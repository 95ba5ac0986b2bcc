#include "kernels/binding.h"

#include "absl/strings/escaping.h"
#include "tests/kernels/sources.h"

namespace encke::kernels {
namespace {

// Binds submissions, in text form, to a kernel that the real reader has read.
class Callable {
 public:
  explicit Callable(const v1::KernelSource& source) : reading_(ReadWith(source)) {}

  absl::StatusOr<v1::Call> operator()(const std::string& text) const {
    return (*this)(Proto<v1::Submission>(text));
  }
  absl::StatusOr<v1::Call> operator()(v1::Submission submission) const {
    if (!submission.has_launch()) submission.mutable_launch()->add_global(8);
    return Bind(reading_, submission);
  }

 private:
  v1::Reading reading_;
};

Callable Taking(const std::string& parameters, const std::string& body = "") {
  return Callable(
      OpenCl("typedef struct { char tag; int n; } S;\n"
             "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"
             "kernel void k(" +
             parameters + ") {" + body + "}"));
}

std::string Arg(const std::string& name, const std::string& value) {
  return absl::StrCat("arguments { name: '", name, "' ", value, " } ");
}

std::string Text(const std::string& name, const std::string& text) {
  return Arg(name, "text: '" + text + "'");
}

std::string Data(const std::string& name, size_t bytes, const std::string& layout = "") {
  return Arg(name, absl::StrCat("array { data: '", std::string(bytes, 'x'), "' ", layout, " }"));
}

std::string Zeros(const std::string& name, const std::string& shape) {
  return Arg(name, "array { zeros: true shape: [" + shape + "] }");
}

std::string Hex(const absl::StatusOr<v1::Call>& call) {
  return absl::BytesToHexString(Must(call).bindings(0).bytes());
}

// For each binding: w if written, r if returned.
std::string Flags(const absl::StatusOr<v1::Call>& bound) {
  std::vector<std::string> flags;
  const v1::Call call = Must(bound);
  for (const v1::Binding& b : call.bindings()) {
    flags.push_back(absl::StrCat(b.name(), ":", b.written() ? "w" : "", b.returned() ? "r" : ""));
  }
  return absl::StrJoin(flags, " ");
}

TEST(Bind, PutsArgumentsInOrderAndFillsTheWorkload) {
  const Callable k = Taking("short2 n, float a, global float* y, local int* s", "*y = a;");
  const v1::Call call = Must(k(Arg("s", "local_bytes: 64") + Zeros("y", "2, 3") + Text("1", "2.5") +
                               Text("n", "-2, 7") + "launch { global: [8, 6] local: [4, 2] }"));
  EXPECT_EQ(call.DebugString(), Proto<v1::Call>(R"(
      launch { global: [8, 6] local: [4, 2] }
      bindings { name: 'n' bytes: '\376\377\007\000' }
      bindings { name: 'a' bytes: '\000\000\040\100' }
      bindings { name: 'y' written: true returned: true
                 buffer { dtype: '<f4' shape: [2, 3] size_bytes: 24 zeros: true } }
      bindings { name: 's' local_bytes: 64 }
      workload { work_items: 48 group_size: 8 bytes: 24 scalars: [-2, 7]
                 operations: 48 traffic_bytes: 192 })")
                                    .DebugString());
}

TEST(Bind, NamesWrongMissingAndRepeatedArguments) {
  const Callable k = Taking("int n, global float* x");
  const std::string n = Text("n", "1");
  EXPECT_TRUE(
      FailsWith(k(Text("m", "1")), "no parameter 'm': it takes n (int), x (__global float *)"));
  EXPECT_TRUE(FailsWith(k(Text("2", "1")), "no parameter '2'"));
  EXPECT_TRUE(FailsWith(k(n), "takes 2 arguments but got 1, and is missing x"));
  EXPECT_TRUE(FailsWith(k(n + Text("0", "1")), "n is given twice"));
  EXPECT_TRUE(FailsWith(k(n + Text("x", "1")), "x (__global float *): it takes a buffer"));
  EXPECT_TRUE(FailsWith(k(n + Arg("x", "")), "it takes a buffer"));
  EXPECT_TRUE(FailsWith(k(Arg("n", "null: true") + Zeros("x", "1")), "it takes a value"));
  EXPECT_TRUE(absl::IsInvalidArgument(k(n).status()));
  EXPECT_TRUE(FailsWith(Taking("read_only image2d_t i")(Text("i", "1")), "it takes an image"));
  EXPECT_TRUE(FailsWith(Callable(OpenCl("kernel void k() {}", "j"))(""), "no kernel 'j'"));
  EXPECT_TRUE(FailsWith(Bind(Must(Read(OpenCl("#include <a.h>"))), {}), "includes 'a.h'"));
}

TEST(Bind, IntegersMustBeWholeAndInRange) {
  const Callable narrow = Taking("char v");
  EXPECT_EQ(Hex(narrow(Text("v", "-128"))), "80");
  EXPECT_EQ(Hex(narrow(Text("v", "+0x7F"))), "7f");
  EXPECT_EQ(Hex(narrow(Text("v", "int8:1e2"))), "64");
  EXPECT_EQ(Hex(narrow(Text("v", "True"))), "01");
  EXPECT_TRUE(
      FailsWith(narrow(Text("v", "128")), "out of range for int8, which holds -128 to 127"));
  EXPECT_TRUE(FailsWith(narrow(Text("v", "int32:1")), "takes int8, not 'int32'"));
  for (const char* text : {"2.5", "", "--1", "+-1", "1x", "nan", "0x"}) {
    EXPECT_TRUE(FailsWith(narrow(Text("v", text)), "not a whole number")) << text;
  }
  const Callable wide = Taking("ulong v");
  EXPECT_EQ(Hex(wide(Text("v", "18446744073709551615"))), "ffffffffffffffff");
  for (const char* text : {"18446744073709551616", "-1", "1e30"}) {
    EXPECT_TRUE(FailsWith(wide(Text("v", text)), "out of range")) << text;
  }
  const Callable flag(Cuda("__global__ void k(bool v) {}"));
  EXPECT_EQ(Hex(flag(Text("v", "false"))), "00");
  EXPECT_TRUE(FailsWith(flag(Text("v", "2")), "true or false"));
}

TEST(Bind, FloatsRoundToTheirType) {
  const Callable single = Taking("float v");
  EXPECT_EQ(Hex(single(Text("v", "0.1"))), "cdcccc3d");
  EXPECT_EQ(Hex(single(Text("v", "-inf"))), "000080ff");
  EXPECT_TRUE(FailsWith(single(Text("v", "1e39")), "out of range for float32"));
  EXPECT_TRUE(FailsWith(single(Text("v", "two")), "'two' is not a number"));
  EXPECT_TRUE(FailsWith(single(Text("v", "2,5")), "takes 1 number, but '2,5' has 2"));
  EXPECT_EQ(Hex(Taking("double v")(Text("v", "0.1"))), "9a9999999999b93f");
  const Callable halves = Taking("half4 v");
  EXPECT_EQ(Hex(halves(Text("v", "-0.1,65504,6e-8,2047.9"))), "66aeff7b01000068");
  EXPECT_TRUE(FailsWith(halves(Text("v", "0,0,0,65520")), "out of range for float16"));
}

TEST(Bind, VectorsAndStructsHaveTheirExactSize) {
  const Callable vector = Taking("uchar3 v");
  EXPECT_EQ(Hex(vector(Text("v", "1,2,3"))), "01020300");
  EXPECT_TRUE(FailsWith(vector(Text("v", "1")), "3 numbers between commas"));
  const Callable record = Taking("S v");
  EXPECT_EQ(Hex(record(Data("v", 8))), "7878787878787878");
  EXPECT_TRUE(FailsWith(record(Data("v", 5)), "8 bytes, padding included, but the data has 5"));
  EXPECT_TRUE(FailsWith(record(Text("v", "1")), "as @FILE"));
  EXPECT_TRUE(FailsWith(record(Zeros("v", "1")), "not a buffer"));
}

TEST(Bind, ABuffersTypeMustFit) {
  const Callable k = Taking("global float4* x");
  Must(k(Data("x", 32, "dtype: '<f4' shape: [2, 4]")));
  Must(k(Data("x", 32, "dtype: '<c8' shape: 4")));
  Must(k(Data("x", 32)));
  Must(k(Arg("x", "null: true")));
  EXPECT_TRUE(FailsWith(k(Data("x", 32, "dtype: '<f8' shape: 4")),
                        "takes float32, but the data is float64"));
  EXPECT_TRUE(FailsWith(k(Data("x", 32, "dtype: '>f4' shape: 8")), "big-endian"));
  EXPECT_TRUE(FailsWith(k(Data("x", 32, "dtype: '|O' shape: 4")), "cannot take the dtype"));
  EXPECT_TRUE(FailsWith(k(Data("x", 32, "dtype: '<f4' shape: 9")), "needs 36 bytes"));
  EXPECT_TRUE(FailsWith(k(Data("x", 32, "size_bytes: 16")), "size_bytes is 16"));
  EXPECT_TRUE(FailsWith(k(Data("x", 20)), "whole number of 16-byte elements"));
  EXPECT_TRUE(FailsWith(k(Data("x", 0)), "empty"));
  EXPECT_TRUE(FailsWith(k(Arg("x", "array { size_bytes: 16 }")), "no content"));
  Must(Taking("global char* x")(Data("x", 3, "dtype: '|b1' shape: 3")));
  EXPECT_TRUE(FailsWith(Taking("global float3* x")(Data("x", 48, "dtype: '<f4' shape: [4, 3]")),
                        "pad each row"));
}

TEST(Bind, RecordsMustHaveTheStructsSize) {
  const Callable k = Taking("global S* x");
  Must(k(Data("x", 16, R"(dtype: "[('tag', '|i1'), ('', '|V3'), ('n', '<i4')]" shape: 2)")));
  EXPECT_TRUE(FailsWith(k(Data("x", 40, R"(dtype: "[('tag', '|i1'), ('n', '<i4')]" shape: 8)")),
                        "struct has 8 bytes, but the data's records have 5"));
  EXPECT_EQ(Must(k(Zeros("x", "3"))).bindings(0).buffer().size_bytes(), 24);
}

TEST(Bind, RecordsMustHaveTheStructsFieldsInTheirPlaces) {
  const Callable k(
      OpenCl("typedef struct { float x, y; } Point;"
             "typedef struct { Point at; int ids[2]; } Body;"
             "kernel void k(global Body* bodies, Point p) {}"));
  const auto call = [&](const std::string& body, const std::string& point) {
    return k(Data("bodies", 16, "dtype: \"" + body + "\" shape: " + (body[0] == '[' ? "1" : "4")) +
             Data("p", 8, "dtype: \"" + point + "\" shape: " + (point[0] == '[' ? "1" : "2")));
  };
  const std::string nested = "[('at', [('x', '<f4'), ('y', '<f4')]), ('ids', '<i4', (2,))]";
  Must(call(nested, "<f4"));
  Must(call("[('xy', '<f4', (2,)), ('a', '<i4'), ('b', '<i4')]", "[('u', '<f4'), ('v', '<f4')]"));
  Must(k(Data("bodies", 16, "dtype: '|u1' shape: 16") + Data("p", 8)));
  EXPECT_TRUE(FailsWith(call("<f4", "<f4"), "int32 `ids` at byte 8, where the data has <f4"));
  EXPECT_TRUE(
      FailsWith(call("[('ids', '<i4', (2,)), ('at', '<f4', (2,))]", "<f4"), "`x` at byte 0"));
  EXPECT_TRUE(
      FailsWith(call("[('at', '<f4', (2,)), ('a', '<i4'), ('b', '<f4')]", "<f4"), "byte 12"));
  EXPECT_TRUE(FailsWith(call(nested, "[('y', '<f4'), ('x', '<f4')]"), "the data has <f4 'y'"));
  EXPECT_TRUE(FailsWith(call(nested, "<i4"), "float32 `x`"));
}

TEST(Bind, ZerosCountTheParametersElements) {
  const Callable k = Taking("global float3* x");
  const v1::Array array = Must(k(Zeros("x", "5"))).bindings(0).buffer();
  EXPECT_THAT(array.shape(), ElementsAre(5, 4));
  EXPECT_EQ(array.size_bytes(), 80);
  EXPECT_EQ(Must(k(Arg("x", "array { zeros: true dtype: '<f4' shape: 8 }"))).workload().bytes(),
            32);
  EXPECT_TRUE(FailsWith(k(Zeros("x", "0")), "empty"));
  EXPECT_TRUE(FailsWith(k(Zeros("x", "4294967296, 4294967296")), "larger than"));
}

TEST(Bind, LikeCopiesALayoutAndSameSharesMemory) {
  const Callable k = Taking("global int* a, global int* b, global int* c", "*a = *b + *c;");
  const std::string c = Data("c", 24, "dtype: '<i4' shape: [2, 3] fortran_order: true");
  const v1::Call like = Must(k(Arg("a", "like: 'b'") + Arg("b", "same: 'c'") + c));
  EXPECT_EQ(like.bindings(0).buffer().ShortDebugString(),
            R"(dtype: "<i4" shape: 2 shape: 3 fortran_order: true size_bytes: 24 zeros: true)");
  EXPECT_EQ(Flags(like), "a:wr b: c:");
  const v1::Call same = Must(k(Arg("a", "same: 'b'") + Arg("b", "same: 'c'") + c + "outputs: 'a'"));
  EXPECT_EQ(same.bindings(0).same_as(), 2);
  EXPECT_EQ(same.workload().bytes(), 24);
  EXPECT_EQ(Flags(same), "a:r b: c:wr");
  EXPECT_EQ(Flags(k(Arg("a", "same: 'b'") + Arg("b", "like: 'c'") + c)), "a: b:wr c:");

  EXPECT_TRUE(FailsWith(k(Arg("a", "same: 'b'") + Arg("b", "like: 'a'") + c), "circle"));
  EXPECT_TRUE(FailsWith(k(Arg("a", "like: 'b'") + Arg("b", "null: true") + c), "b is not one"));
  EXPECT_TRUE(FailsWith(k(Arg("a", "like: 'z'") + Zeros("b", "1") + c), "no parameter 'z'"));
  EXPECT_TRUE(
      FailsWith(Taking("global int* a, global float* b")(Zeros("a", "1") + Arg("b", "like: 'a'")),
                "like:a: it takes float32, but the data is int32"));
}

TEST(Bind, ReturnsWhatIsNamedOrSmallAndWritten) {
  const Callable k = Taking(
      "global char* in, global char* small, global char* large, "
      "global char* far, int n",
      "*small = *large = *far = *in;");
  const std::string arguments = Data("in", 4) + Zeros("small", "65536") + Zeros("large", "65537") +
                                Arg("far", "array { buffer: 'id' size_bytes: 9 }") + Text("n", "1");
  EXPECT_EQ(Flags(k(arguments)), "in: small:wr large:w far:w n:");
  EXPECT_EQ(Flags(k(arguments + "outputs: ['in', 'far']")), "in:r small:wr large:w far:wr n:");
  EXPECT_EQ(Flags(k(arguments + "return_written: true")), "in: small:wr large:wr far:wr n:");
  EXPECT_TRUE(FailsWith(k(arguments + "outputs: 'n'"), "--out must name a buffer"));
  EXPECT_TRUE(FailsWith(k(arguments + "outputs: 'out'"), "--out: k has no parameter 'out'"));
}

TEST(Bind, LimitsInlineData) {
  const Callable k = Taking("global char* x");
  auto submission = Proto<v1::Submission>(Data("x", 1));
  std::string& data = *submission.mutable_arguments(0)->mutable_array()->mutable_data();
  data.resize(kMaxInlineBytes);
  Must(k(submission));
  data += 'x';
  EXPECT_TRUE(FailsWith(k(submission), "limit of 4 MiB"));
}

TEST(Bind, ChecksTheLaunch) {
  const Callable flat = Taking("");
  const auto launch = [&](const std::string& sizes) { return flat("launch { " + sizes + " }"); };
  EXPECT_EQ(Must(launch("grid: [3, 5] block: 4")).launch().ShortDebugString(),
            "global: 12 global: 5 local: 4 local: 1");
  EXPECT_EQ(Must(launch("global: 7")).workload().group_size(), 0);
  for (const auto& [sizes, cause] : std::vector<std::pair<std::string, std::string>>{
           {"", "no size"},
           {"global: [4, 0]", "size of zero"},
           {"global: 4 local: 0", "size of zero"},
           {"global: [1, 1, 1, 1]", "4 dimensions"},
           {"global: 1000 local: 256", "round 1000 up to 1024"},
           {"global: [8, 8] local: 4", "same number of dimensions"},
           {"global: 8 local: 4 local_auto: true", "not both"},
           {"global: 8 block: 4", "not some of each"},
           {"grid: 8", "--grid needs --block"},
           {"block: 8", "--block needs --grid"},
           {"global: [4294967296, 4294967296]", "2^62"},
           {"grid: 4294967296 block: 4294967296", "2^62"},
           {"global: 8 shared_bytes: 4", "--shared is for CUDA"}}) {
    EXPECT_TRUE(FailsWith(launch(sizes), cause)) << sizes;
  }
}

TEST(Bind, AKernelThatUsesGroupsNeedsTheirSize) {
  const Callable k = Taking("local int* s");
  const std::string s = Arg("s", "local_bytes: 4");
  const std::string automatic = "launch { global: 8 local_auto: true }";
  EXPECT_TRUE(FailsWith(k(s + automatic), "may assume a group size"));
  const Callable tiled(OpenCl("kernel void k() { local int t[4]; t[get_local_id(0)] = 1; }"));
  EXPECT_TRUE(FailsWith(tiled(automatic), "may assume a group size"));
  const Callable grouped(OpenCl("kernel void k() { barrier(get_local_id(0) * 0); }"));
  EXPECT_TRUE(FailsWith(grouped("launch { global: 8 }"), "--local auto"));
  EXPECT_THAT(Must(grouped(automatic)).launch().local(), IsEmpty());
  EXPECT_TRUE(FailsWith(k(Arg("s", "local_bytes: 0")), "size in bytes from 4"));
  EXPECT_TRUE(FailsWith(k(Zeros("s", "1")), "local:BYTES"));

  const Callable fixed(
      OpenCl("kernel __attribute__((reqd_work_group_size(4, 2, 1))) void k() { barrier(0); }"));
  EXPECT_THAT(Must(fixed("launch { global: [8, 8] }")).launch().local(), ElementsAre(4, 2));
  EXPECT_TRUE(FailsWith(fixed("launch { global: [8, 8] local: [2, 4] }"), "cannot be 2,4"));
  EXPECT_TRUE(FailsWith(fixed("launch { global: 8 }"), "at least 2 dimensions"));
  EXPECT_TRUE(FailsWith(fixed("launch { global: [8, 7] }"), "does not divide"));
}

TEST(Bind, ChecksSymbolsAndDynamicSharedMemory) {
  const Callable k(Cuda(R"(__constant__ short a; __constant__ char b = 1;
      __global__ void k() { extern __shared__ int s[]; *s = a + b; })"));
  const std::string launch = "launch { grid: 1 block: 1 shared_bytes: 4 } ";
  const std::string a = "symbols { name: 'a' data: 'xy' } ";
  const v1::Call call = Must(k(launch + a));
  EXPECT_EQ(call.symbols(0).data(), "xy");
  EXPECT_EQ(call.launch().shared_bytes(), 4);
  EXPECT_EQ(Must(k(launch + a + "symbols { name: 'b' data: 'z' }")).symbols_size(), 2);
  EXPECT_TRUE(FailsWith(k(launch), "--symbol a=@FILE"));
  EXPECT_TRUE(FailsWith(k(launch + a + a), "twice"));
  Must(k(launch + "symbols { name: 'a' data: 'xy' dtype: '<i2' }"));
  EXPECT_TRUE(FailsWith(k(launch + "symbols { name: 'a' data: 'xy' dtype: '<f2' }"),
                        "takes int16, but the data is float16"));
  EXPECT_TRUE(FailsWith(k(launch + "symbols { name: 'a' data: 'x' }"), "has 2 bytes"));
  EXPECT_TRUE(FailsWith(k(launch + "symbols { name: 'c' }"), "it uses a, b"));
  EXPECT_TRUE(FailsWith(k("launch { grid: 1 block: 1 } " + a), "--shared BYTES"));
}

TEST(Bind, WithoutASignatureTakesTypedPositionalArguments) {
  const std::string text = "kernel void k(vendor_t n, global float* x, global float* y) {}";
  const Callable k(OpenCl(text, "k"));
  const absl::StatusOr<v1::Call> call =
      k(Text("0", "int16:1,2,3") + Data("1", 4) + Arg("2", "like: '1'"));
  EXPECT_EQ(Hex(call), "0100020003000000");
  EXPECT_EQ(Flags(call), "0: 1:wr 2:wr");
  for (const std::string& untyped : {Text("n", "int32:1"), Text("0", "1"), Zeros("0", "4")}) {
    EXPECT_TRUE(absl::IsAborted(k(untyped).status())) << untyped;
    EXPECT_TRUE(FailsWith(k(untyped), "mine.cl:1:15: error: unknown type name 'vendor_t'"));
  }
  EXPECT_TRUE(FailsWith(k(Text("1", "int32:1")), "gap"));
  EXPECT_TRUE(FailsWith(k(Text("0", "int32:1") + Text("0", "int32:1")), "twice"));
  EXPECT_TRUE(FailsWith(Callable(OpenCl("kernal void k() {}"))(""), "--kernel"));
}

}  // namespace
}  // namespace encke::kernels
