// Checks of a source, its includes, and the flat program.
#include <future>

#include "absl/strings/str_replace.h"
#include "base/files.h"
#include "kernels/source.h"
#include "tests/kernels/sources.h"

namespace encke::kernels {
namespace {

constexpr char kFill[] = "__kernel void fill(__global T* x) { x[0] = 1; }\n";

TEST(CheckSource, NamesWhatIsWrong) {
  const auto check = [](const std::string& change) {
    v1::KernelSource source = OpenCl(kFill);
    source.MergeFrom(Proto<v1::KernelSource>(change));
    return CheckSource(source);
  };
  Must(check("defines: ['A', 'B=', 'F(x)=x + 1']"));
  EXPECT_TRUE(FailsWith(check("defines: '1A=2'"), "not NAME or NAME=VALUE"));
  EXPECT_TRUE(FailsWith(check(R"(defines: 'A=1\n#include "x"')"), "one line"));
  EXPECT_TRUE(FailsWith(check(R"(defines: 'A=1\\')"), "backslash"));
  EXPECT_TRUE(FailsWith(check(R"(entry: 'a\nb')"), "one line"));
  EXPECT_TRUE(FailsWith(check(R"(build_options: '-w\n')"), "control character"));
  EXPECT_TRUE(FailsWith(check("forced_includes: 1"), "forced include 1"));
  EXPECT_TRUE(FailsWith(check("files { includes { spelling: 'a.h' file: 2 } }"), "only 2"));
  EXPECT_TRUE(FailsWith(check(R"(files { name: 'w.h' text: '\377\376a\0' })"), "w.h is UTF-16"));
  EXPECT_TRUE(FailsWith(check(R"(files { name: 'b.h' text: '\177ELF\0' })"), "binary"));
  EXPECT_TRUE(FailsWith(CheckSource(Source(v1::API_UNSPECIFIED, kFill, "")), "OpenCL or CUDA"));
  EXPECT_TRUE(FailsWith(Read(Proto<v1::KernelSource>("api: API_CUDA")), "no files"));
}

TEST(CheckSource, RefusesWhatIsPastItsLimits) {
  Must(CheckSource(OpenCl(std::string(kMaxSourceBytes, ' ')), Limits()));
  for (const uint64_t size : {kMaxSourceBytes + 1, 2 * kMaxSourceBytes}) {
    EXPECT_TRUE(FailsWith(CheckSource(OpenCl(std::string(size, ' ')), Limits()), "source-bytes"));
  }
  v1::KernelSource source = OpenCl(kFill);
  while (source.files_size() < kMaxSourceFiles) source.add_files();
  Must(CheckSource(source));
  source.add_files();
  EXPECT_TRUE(FailsWith(CheckSource(source), "more than 1024 files"));
}

TEST(SourceHash, ChangesWithEveryPart) {
  const std::string plain = SourceHash(OpenCl(kFill));
  EXPECT_EQ(SourceHash(OpenCl(kFill)), plain);
  for (const char* change : {"api: API_CUDA", "entry: 'fill'", "defines: 'T=int'",
                             "build_options: '-w'", "files { text: 'x' }"}) {
    v1::KernelSource source = OpenCl(kFill);
    source.MergeFrom(Proto<v1::KernelSource>(change));
    EXPECT_NE(SourceHash(source), plain) << change;
  }
}

TEST(Includes, AreWantedFromEveryBranchButNotFromCommentsOrStrings) {
  const v1::Reading reading = Must(Read(Cuda(R"source(#include "a.h"
// #include "line.h" \
#include "continued.h"
/*
#include "block.h"
*/
const char* glob = "/*";
const char* raw = R"x(
#include "raw.h"
)x";
#if 0
don't
  # /* why */ include <sub/b.h>
#endif
#if __has_include("c.h")
#endif
#include "a.h")source")));
  std::vector<std::string> wanted;
  for (const v1::WantedInclude& include : reading.wanted()) {
    wanted.push_back(include.spelling() + (include.angled() ? " angled" : ""));
  }
  EXPECT_THAT(wanted, ElementsAre("a.h", "sub/b.h angled", "c.h"));
  EXPECT_FALSE(reading.has_program());
}

TEST(Includes, NestRepeatAndBecomePlainNames) {
  const v1::Reading reading =
      ReadWith(OpenCl(absl::StrCat("#include \"../a.h\"\n#include <sub/b.h>\n", kFill)),
               {{"../a.h", "#include \"sub/b.h\"\ntypedef Pair T2;\n#define T short"},
                {"sub/b.h", "#pragma once\ntypedef struct { int a, b; } Pair;"}});
  EXPECT_EQ(reading.diagnostics(), "");
  EXPECT_THAT(Layouts(reading.signature()), ElementsAre("x BUFFER int16x1 2"));
  ASSERT_EQ(reading.program().files_size(), 3);
  for (const v1::ProgramFile& file : reading.program().files()) {
    EXPECT_THAT(file.name(), ::testing::MatchesRegex("[a-z0-9-]+\\.[a-z]+"));
  }
}

TEST(Includes, MayBeComputedTestedForOrOfTheMainFile) {
  v1::KernelSource computed = OpenCl(absl::StrCat("#include TYPES // chosen\n", kFill));
  computed.add_defines("TYPES=\"types.h\"");
  EXPECT_THAT(Layouts(SignatureOf(computed, {{"types.h", "#define MORE <more.h>\n#include MORE"},
                                             {"more.h", "typedef long T;"}})),
              ElementsAre("x BUFFER int64x1 8"));

  const v1::KernelSource optional = OpenCl(absl::StrCat(
      "#if __has_include(\"wide.h\")\n#define T long\n#else\n#define T int\n#endif\n", kFill));
  EXPECT_EQ(SignatureOf(optional, {{"wide.h", ""}}).parameters(0).scalar(), "int64");
  EXPECT_EQ(SignatureOf(optional).parameters(0).scalar(), "int32");

  v1::KernelSource again = OpenCl(absl::StrCat(
      "#if FIRST\n#undef FIRST\n#define T char\n#include \"mine.cl\"\n#else\n", kFill, "#endif"));
  again.add_defines("FIRST");
  EXPECT_EQ(SignatureOf(again).parameters(0).scalar(), "int8");
}

TEST(Includes, OneDirectiveCannotNameTwoHeaders) {
  const std::string twice =
      "#define H \"a.h\"\n#include \"x.h\"\n#undef H\n#define H \"b.h\"\n"
      "#include \"x.h\"\n";
  EXPECT_THAT(ReadWith(OpenCl(twice), {{"x.h", "#include H"}}).refusal(),
              HasSubstr("both 'a.h' and 'b.h'"));
}

TEST(Includes, ACycleEndsInAnError) {
  EXPECT_THAT(ReadWith(OpenCl("#include \"mine.cl\"")).diagnostics(), HasSubstr("too deeply"));
}

TEST(BuildOptions, ChangeTheCodeAndNameNoFile) {
  const auto check = [](v1::Api api, const std::string& option) {
    v1::KernelSource source = OpenCl(kFill);
    source.set_api(api);
    source.add_build_options(option);
    return CheckSource(source);
  };
  for (const char* option :
       {"-cl-std=CL2.0 -w", "-D N=4 -DM=(1+2) -U X", "-cl-nv-maxrregcount=32"}) {
    Must(check(v1::API_OPENCL, option));
  }
  for (const char* option : {"--use_fast_math -lineinfo", "-std c++20", "--fmad=false", "-DN=1"}) {
    Must(check(v1::API_CUDA, option));
  }
  for (const v1::Api api : {v1::API_OPENCL, v1::API_CUDA}) {
    for (const char* option :
         {"-I /etc", "-I.", "-include x.h", "--pre-include=x.h", "--include-path x", "@options",
          "-Xclang -load", "-Xptxas -o", "-o x", "-D -I", "-D", "-DA=\"x -I\"", "-w x.cl",
          "-cl-std=/etc/x", "-std", "-std ../x", "-fplugin=x.so", "--pch-dir=x"}) {
      EXPECT_TRUE(FailsWith(check(api, option), "is not allowed")) << option;
    }
  }
}

TEST(Includes, NeverComeFromTheReadersDisk) {
  const TemporaryFolder folder = Must(TemporaryFolder::Create());
  const std::string header = folder.path() / "private.h";
  Must(WriteFile(header, "typedef int T;"));
  const v1::KernelSource source =
      OpenCl(absl::StrCat("#include \"", header, "\"\n#include <private.h>\n", kFill));
  const v1::Reading reading = ReadWith(source);
  EXPECT_THAT(reading.diagnostics(), HasSubstr("mine.cl:1:1: error: 'not a file of this job: "));
  EXPECT_THAT(reading.program().files(0).text(), ::testing::Not(HasSubstr(header)));
  EXPECT_FALSE(reading.has_signature());
  EXPECT_THAT(reading.program().files(0).text(), HasSubstr("#include <private.h>"));
}

TEST(Program, HasDefinesThenForcedIncludesThenTheUsersLines) {
  v1::KernelSource source = OpenCl("\n#include \"bad.h\"\n__kernel void k(T x) { oops; }");
  source.mutable_files(0)->set_name("C:\\my \"own\" ?\?/é.cl");
  source.MergeFrom(Proto<v1::KernelSource>(R"(defines: ['WIDTH=4', 'JOIN(a,b)=a##b']
      files { name: 'first.h' text: '#define V(w) JOIN(float,w)\ntypedef V(WIDTH) T;' }
      forced_includes: 1)"));
  const v1::Reading reading = ReadWith(source, {{"bad.h", "\n\n#error stop"}});
  EXPECT_THAT(reading.diagnostics(), HasSubstr("bad.h:3:2: error: stop"));
  EXPECT_THAT(reading.diagnostics(), HasSubstr("C:\\my \"own\" ?\?/é.cl:3:24: error:"));
  EXPECT_THAT(Layouts(reading.signature()), ElementsAre("x VALUE float32x4 16"));
  EXPECT_EQ(reading.program().entry(), "k");
}

TEST(Program, IsTheSameWhateverTheLineEndsAndByteOrderMark) {
  const std::string text = absl::StrCat("#include \"t.h\"\n#define A \\\n 1\n", kFill);
  const v1::Reading clean = ReadWith(OpenCl(text), {{"t.h", "typedef int T;\n"}});
  ASSERT_TRUE(clean.has_signature());
  for (const char* end : {"\r\n", "\r"}) {
    const std::string mark = "\xef\xbb\xbf";
    const v1::Reading saved = ReadWith(OpenCl(mark + absl::StrReplaceAll(text, {{"\n", end}})),
                                       {{"t.h", mark + "typedef int T;"}});
    EXPECT_EQ(saved.DebugString(), clean.DebugString());
  }
}

TEST(Program, BuildOptionsDefineMacrosAndAreKept) {
  v1::KernelSource source = OpenCl(kFill);
  source.add_build_options("-cl-mad-enable -D T=uchar");
  const v1::Reading reading = ReadWith(source);
  EXPECT_THAT(Layouts(reading.signature()), ElementsAre("x BUFFER uint8x1 1"));
  EXPECT_THAT(reading.program().build_options(), ElementsAre("-cl-mad-enable -D T=uchar"));
}

TEST(Read, KeepsItsLogShortAndPrintable) {
  std::string text = "// caf\xe9\n#error \x1b[31m\xe9\n";
  for (int i = 0; i < 500; ++i) text += "#error again\n";
  const std::string log = ReadWith(OpenCl(text)).diagnostics();
  EXPECT_THAT(log, HasSubstr("mine.cl:2:2"));
  EXPECT_THAT(log, ::testing::Not(HasSubstr("\x1b")));
  EXPECT_LT(log.size(), 2000);
}

TEST(Read, TakesAVeryLongExpression) {
  std::string text = "__kernel void k(__global float* x, __global float* y) { y[0] = x[0]";
  for (int i = 0; i < 30000; ++i) text += " + x[1]";
  EXPECT_EQ(Written(SignatureOf(OpenCl(text + "; }"))), "y");
}

TEST(Read, ServesSeveralThreads) {
  std::vector<std::future<v1::Reading>> readings(4);
  for (size_t i = 0; i < readings.size(); ++i) {
    readings[i] = std::async(std::launch::async, [i] {
      return ReadWith(OpenCl(absl::StrCat("__kernel void k", i, "() {}")));
    });
  }
  for (size_t i = 0; i < readings.size(); ++i) {
    EXPECT_EQ(readings[i].get().signature().name(), absl::StrCat("k", i));
  }
}

}  // namespace
}  // namespace encke::kernels
