// Arrays and .npy files, against what NumPy itself writes and reads.
#include "client/array.h"

#include <sys/stat.h>

#include <array>
#include <random>

#include "base/clock.h"
#include "base/files.h"
#include "base/process.h"
#include "base/units.h"
#include "client/npy.h"
#include "tests/support/support.h"

namespace encke::client {
namespace {

using ::testing::ElementsAre;
using testing::FailsWith;
using testing::Must;

class NpyTest : public ::testing::Test {
 protected:
  std::filesystem::path Path(const std::string& name) const { return folder_.path() / name; }

  // Runs in the test's folder. A failed assertion fails the test.
  void NumPy(const std::string& script) const {
    const Process python = Must(Process::Start(
        {"/usr/bin/python3",
         {"-c", "import os, sys, numpy as np\nos.chdir(sys.argv[1])\n" + script, folder_.path()}}));
    ASSERT_EQ(Must(python.Wait(After(absl::Minutes(2)))).code, 0) << script;
  }

  absl::StatusOr<Array> OpenBytes(const std::string& bytes) const {
    Must(WriteFile(Path("bytes.npy"), bytes));
    return Array::Open(Path("bytes.npy"));
  }

  void Save(const Array& array, const std::string& name) const {
    Must(WriteFile(Path(name),
                   Must(FormatNpyHeader(array.layout(), array.size_bytes())) + Must(array.Read())));
  }

  const TemporaryFolder folder_ = Must(TemporaryFolder::Create());
};

std::string NpyWith(const std::string& dictionary, const std::string& elements = "") {
  return std::string(kNpyMagic) +
         std::string{1, 0, static_cast<char>(dictionary.size()),
                     static_cast<char>(dictionary.size() >> 8)} +
         dictionary + elements;
}

TEST_F(NpyTest, EveryVersionTypeAndShapeSurvivesARoundTrip) {
  const std::string arrays = R"(
import warnings; warnings.simplefilter('ignore')
def noise(dtype, shape):
    dtype = np.dtype(dtype)
    count = int(np.prod(shape))
    data = np.random.default_rng(7).bytes(count * dtype.itemsize)
    return np.frombuffer(data, dtype, count).reshape(shape)
arrays = [noise(t, (3, 5)) for t in ['?', 'i1', 'u2', 'i8', 'f2', 'f4', 'c16', 'S3', 'U2', 'M8[ns]']]
arrays += [noise('f8', ()), noise('f4', (0,)), noise('i4', (4, 0, 2)), noise('u1', (1,)),
    noise(np.dtype([('id', 'u1'), ('at', 'f8', (3,))], align=True), (4,)),
    noise([('it\'s "x")', [('a', 'i2'), ('b', 'f4', (2, 2))]), (('title', 'c'), 'u1')], (2,)),
    noise([('caf\xe9', 'f4')], (2,)), noise([('\u03c0', 'f4')], (2,)),
    noise([(f'field{i}', 'u1') for i in range(5000)], (1,))]
)";
  NumPy(arrays + R"(
for i, a in enumerate(arrays):
    for version in (1, 2, 3):
        try:
            with open(f'{i}-{version}.npy', 'wb') as f: np.lib.format.write_array(f, a, (version, 0))
        except ValueError: os.remove(f.name)
)");
  const std::vector<std::filesystem::path> files(
      std::filesystem::directory_iterator(folder_.path()), {});
  // Versions 1 and 2 cannot hold Greek, and version 1 cannot hold 5,000 fields.
  EXPECT_EQ(files.size(), 19 * 3 - 3);
  for (const auto& file : files) Save(Must(Array::Open(file)), file.filename());
  NumPy(arrays + R"(
for name in os.listdir():
    a, b = arrays[int(name.split('-')[0])], np.load(name, allow_pickle=True)
    assert (a.dtype, a.shape) == (b.dtype, b.shape), name
    assert open(name, 'rb').read().endswith(bytes(a.data) if a.dtype.kind != 'M' else a.tobytes()), name
    assert (os.path.getsize(name) - a.nbytes) % 64 == 0, name
)");
}

TEST_F(NpyTest, FortranOrderIsAskedAboutOnlyWhereItMatters) {
  NumPy(R"(
a = np.arange(70 * 80 * 90, dtype='i4').reshape(70, 80, 90)
np.save('f.npy', np.asfortranarray(a))
)");
  EXPECT_TRUE(FailsWith(Array::Open(Path("f.npy")), "--order C"));
  Save(Must(Array::Open(Path("f.npy"), Order::kC)), "as-c.npy");
  Save(Must(Array::Open(Path("f.npy"), Order::kFortran)), "as-f.npy");
  NumPy(R"(
a, c, f = np.load('f.npy'), np.load('as-c.npy'), np.load('as-f.npy')
assert (a == c).all() and c.flags.c_contiguous and (a == f).all() and f.flags.f_contiguous
)");
  const Array column =
      Must(OpenBytes(NpyWith("{'descr':'|u1','fortran_order':True,'shape':(3,1)}", "abc")));
  EXPECT_FALSE(column.layout().fortran_order);
}

TEST_F(NpyTest, NamesWhyAFileCannotBeUsed) {
  NumPy(R"(
np.save('objects.npy', np.array([1, 'x'], object))
np.savez('archive.npz', np.zeros(3))
np.savetxt('text.npy', np.zeros(3))
with open('two.npy', 'wb') as f: np.save(f, np.zeros(3)); np.save(f, np.zeros(3))
)");
  EXPECT_TRUE(FailsWith(Array::Open(Path("objects.npy")), "Python objects"));
  EXPECT_TRUE(FailsWith(Array::Open(Path("archive.npz")), "archive of arrays"));
  EXPECT_TRUE(FailsWith(Array::Open(Path("text.npy")), "not a .npy file"));
  EXPECT_TRUE(FailsWith(Array::Open(Path("two.npy")), "too long for one array"));
  EXPECT_TRUE(FailsWith(Array::Open(Path("absent.npy")), "No such file"));
  EXPECT_TRUE(FailsWith(Array::Open(folder_.path()), "is a folder"));
  EXPECT_TRUE(FailsWith(Array::Open("/dev/zero"), "is a device"));
  EXPECT_TRUE(FailsWith(OpenBytes(""), "empty"));
  EXPECT_TRUE(FailsWith(OpenBytes(std::string(kNpyMagic) + "\x04....."), "version 4"));
  EXPECT_TRUE(FailsWith(OpenBytes(std::string(kNpyMagic) + "\x02....."), "larger than the limit"));
}

TEST_F(NpyTest, NamesWhatIsWrongWithAHeader) {
  const std::pair<std::string, std::string> cases[] = {
      {"{'descr':'<f4','shape':()}", "no 'fortran_order'"},
      {"{'descr':'<f4','fortran_order':0,'shape':()}", "neither True nor False"},
      {"{'descr':'<f4','fortran_order':False,'shape':(-1,)}", "cannot read '-1"},
      {"{'descr':'<f4','fortran_order':False,'shape':3}", "not a shape"},
      {"{'descr':'<f4','fortran_order':False,'shape':(4294967296,4294967296)}", "too large"},
      {"{'descr':'float','fortran_order':False,'shape':()}", "not one of NumPy's"},
      {"{'descr':'','fortran_order':False,'shape':()}", "not one of NumPy's"},
      {"{'descr':[('a',)],'fortran_order':False,'shape':()}", "not a field"},
      {"{'descr':'<f4", "has no end"},
      {"[]", "not a dictionary"},
      {std::string(60000, '['), "nested too deeply"}};
  for (const auto& [dictionary, cause] : cases) {
    EXPECT_TRUE(FailsWith(OpenBytes(NpyWith(dictionary)), cause));
  }
}

TEST_F(NpyTest, AFileCutAnywhereIsTruncated) {
  const std::string whole = Must(FormatNpyHeader({"<f4", {2, 3}}, 24)) + std::string(24, 'x');
  for (size_t size = 1; size < whole.size(); ++size) {
    EXPECT_TRUE(FailsWith(ParseNpyHeader(whole.substr(0, size), size), "truncated")) << size;
  }
}

TEST_F(NpyTest, ADamagedHeaderIsRefusedOrStillFitsItsFile) {
  const std::string whole =
      Must(FormatNpyHeader({"[('a', '<f4', (2,)), ('b', '|u1')]", {2, 3}}, 54)) +
      std::string(54, 'x');
  std::mt19937 random(1);
  for (int trial = 0; trial < 20000; ++trial) {
    std::string damaged = whole;
    damaged[random() % 100] = whole[random() % 100];
    damaged[random() % 128] = static_cast<char>(random());
    const absl::StatusOr<NpyHeader> header = ParseNpyHeader(damaged, damaged.size());
    if (!header.ok()) continue;
    uint64_t bytes = header->type.bytes;
    for (const uint64_t extent : header->layout.shape) bytes *= extent;
    ASSERT_EQ(header->data_offset + bytes, damaged.size());
  }
}

TEST_F(NpyTest, OtherWritersSpellingsAreNormalised) {
  const Array bytes =
      Must(OpenBytes(NpyWith(R"({"shape": (2L,), "descr": ">u1", "fortran_order": False})", "ab")));
  EXPECT_EQ(bytes.layout().dtype, "|u1");
  EXPECT_THAT(bytes.layout().shape, ElementsAre(2));
  EXPECT_EQ(Must(OpenBytes(NpyWith("{'descr':'f4','fortran_order':False,'shape':()}", "abcd")))
                .layout()
                .dtype,
            "<f4");
}

TEST_F(NpyTest, TheNameOrTheContentMakesAFileNpy) {
  const std::string npy = Must(FormatNpyHeader({"<i2", {2}}, 4)) + "abcd";
  Must(WriteFile(Path("A.NPY"), npy));
  Must(WriteFile(Path("unnamed"), npy));
  Must(WriteFile(Path("raw.bin"), "abcd"));
  ASSERT_EQ(mkfifo(Path("pipe").c_str(), 0600), 0);
  const Process writer =
      Must(Process::Start({"/bin/sh", {"-c", R"(cat "$0" > "$1")", Path("A.NPY"), Path("pipe")}}));
  for (const std::string name : {"A.NPY", "unnamed", "pipe", "raw.bin"}) {
    const Array array = Must(Array::Open(Path(name)));
    EXPECT_EQ(Must(array.Read()), "abcd") << name;
    EXPECT_EQ(array.layout().dtype, name == "raw.bin" ? "" : "<i2") << name;
  }
}

TEST_F(NpyTest, AHugeFileIsOpenedWithoutBeingRead) {
  const std::string header = Must(FormatNpyHeader({"<f4", {16 * kGiB}}, 64 * kGiB));
  Must(WriteFile(Path("huge.npy"), header));
  std::filesystem::resize_file(Path("huge.npy"), header.size() + 64 * kGiB);
  const Array array = Must(Array::Open(Path("huge.npy")));
  EXPECT_EQ(array.size_bytes(), 64 * kGiB);
  EXPECT_EQ(std::get<transport::FileRange>(array.source()).offset, header.size());
}

TEST(ArrayTest, ElementsComeBackOnlyAsTheirOwnType) {
  const Array array = Array::Of(std::vector<float>{1, 2, 3});
  EXPECT_THAT(array.layout().shape, ElementsAre(3));
  EXPECT_EQ(Must(array.As<float>())[2], 3);
  EXPECT_TRUE(FailsWith(array.As<int32_t>(), "type is <f4, not <i4"));
  using Pair = std::array<float, 2>;
  EXPECT_TRUE(FailsWith(array.As<Pair>(), "not a whole number of elements"));
  EXPECT_TRUE(FailsWith(FormatNpyHeader({"<f4", {4}}, 12), "cannot be saved"));
}

TEST(ArrayTest, ComplexNumbersAndRecordsAreSeenAsTheNumbersInThem) {
  const Array waves = Array::Of(std::vector<std::complex<double>>{{1, 2}});
  EXPECT_EQ(waves.layout().dtype, "<c16");
  EXPECT_THAT(Must(waves.As<double>()), ElementsAre(1, 2));
  EXPECT_TRUE(FailsWith(waves.As<std::complex<float>>(), "type is <c16, not <c8"));

  const Array floats = Array::Of(std::vector<float>{1, 2});
  const auto typed = [&](const char* dtype) { return Array({dtype, {1}}, floats.source()); };
  EXPECT_THAT(Must(typed("[('at', [('x', '<f4'), ('y', '<f4')])]").As<float>()), ElementsAre(1, 2));
  const Array mixed = typed("[('x', '<f4'), ('id', '<i4')]");
  EXPECT_EQ(Must(mixed.As<uint8_t>()).size(), 8);
  EXPECT_TRUE(FailsWith(mixed.As<float>(), "not <f4"));
}

}  // namespace
}  // namespace encke::client
