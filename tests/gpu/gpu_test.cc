// Runs kernels through a real pool on whichever devices this host has, and checks them against the
// host's own arithmetic. `pack` carries it to a host with a GPU. Each test loads its kernels before
// it looks for a device, since `pack` records the reader's answers on a host that has none.
#include <cmath>
#include <numeric>
#include <random>

#include "base/process.h"
#include "bench/local_pool.h"
#include "tests/support/support.h"

namespace encke {
namespace {

using client::Array;
using client::Request;
using client::Result;
using ::testing::ElementsAreArray;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using testing::Must;
using ::testing::Pointwise;

#define NEED_A_DEVICE() \
  if (!HasDevice()) GTEST_SKIP() << "this host has no " << api() << " device"

std::vector<float> RandomFloats(size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<float> uniform(0, 1);
  std::vector<float> values(count);
  for (float& value : values) value = uniform(random);
  return values;
}

class Kernels : public ::testing::TestWithParam<std::string> {
 protected:
  Kernels() {
    // The reader's recorded answers hold the files' names, which must not depend on the host.
    std::filesystem::current_path(testing::SourceRoot());
    Must(pool_.StartWorker("host"));
  }

  void TearDown() override {
    if (HasFailure()) std::cerr << pool_.Logs();
  }

  // The parameter is the source's language, followed for a port by the device's.
  static bool InCuda() { return GetParam() == "cuda"; }
  static std::string api() { return GetParam().ends_with("cuda") ? "cuda" : "opencl"; }

  bool HasDevice() {
    for (const v1::Device& device : Must(client_.ListDevices())) {
      for (const v1::Runtime& runtime : device.runtimes()) {
        if ((runtime.api() == v1::API_CUDA) == (api() == "cuda")) {
          device_ = device.id();
          EXPECT_TRUE(device.has_calibration());
          return true;
        }
      }
    }
    if (api() == "cuda" && std::getenv("ENCKE_NEED_CUDA") != nullptr) {
      ADD_FAILURE() << "the worker found no CUDA device";
    }
    return false;
  }

  Request Load(const std::string& stem, const std::string& name = "") {
    Request request(Must(client_.Load({.path = stem + (InCuda() ? ".cu" : ".cl"), .name = name})));
    return request.Require("api=" + api());
  }
  Request Feature(const std::string& name) { return Load("tests/gpu/features", name); }

  Result Run(const Request& request) { return Must(client_.Run(request)); }

  template <typename T>
  std::vector<T> Output(const Request& request, const std::string& name) {
    const Result result = Run(request);
    EXPECT_TRUE(result.succeeded()) << result.job.failure().DebugString();
    const std::span<const T> elements = Must(result.Get<T>(name));
    return {elements.begin(), elements.end()};
  }

  void ExpectTheDeviceWorks(Request add_one) {
    add_one.Grid({1}).Block({2}).Arg("x", Array::Of<uint32_t>({4, 9}));
    EXPECT_THAT(Output<uint32_t>(add_one, "x"), ElementsAreArray({5, 10}));
  }

  bench::LocalPool pool_ =
      Must(bench::LocalPool::Start({.program = InstallPrefix() / "bin/encke"}));
  client::Client client_ = Must(client::Client::Connect(pool_.client_options()));
  // One that HasDevice found.
  std::string device_;
};

TEST_P(Kernels, Saxpy) {
  Request request = Load("examples/saxpy");
  NEED_A_DEVICE();
  const std::vector<float> x = RandomFloats(100'000, 1);
  const std::vector<float> y = RandomFloats(x.size(), 2);
  std::vector<float> expected(x.size());
  for (size_t i = 0; i < x.size(); ++i) expected[i] = 2.5F * x[i] + y[i];
  request.Grid({400}).Block({250}).Arg("a", 2.5).Arg("x", Array::View(x)).Arg("y", Array::View(y));
  EXPECT_THAT(Output<float>(request, "y"), Pointwise(FloatNear(1e-6), expected));
}

TEST_P(Kernels, ChainsAndRoundsOnBuffersThatStay) {
  Request saxpy = Load("examples/saxpy");
  NEED_A_DEVICE();
  constexpr size_t kCount = 100'000;
  const client::Buffer x = Must(client_.Put(Array::Of(std::vector<float>(kCount, 2))));
  client::Buffer y = Must(client_.Put(Array::Of(std::vector<float>(kCount, 1))));
  saxpy.Grid({400}).Block({250}).Arg("a", 0.5).Arg("x", x).Keep("y").Repeat(100);
  std::string last;
  for (int i = 0; i < 5; ++i) {
    const client::Job job = Must(client_.Submit(saxpy.Arg("y", y).Require("device=" + device_)));
    y = Must(job.Kept("y"));
    last = job.id();
  }
  const Array sums = Must(client_.Get(y));
  EXPECT_THAT(Must(sums.As<float>()), ElementsAreArray(std::vector<float>(kCount, 501)));
  EXPECT_EQ(Must(client_.Explain(last)).decisions(0).uploaded_bytes(), 0);
}

TEST_P(Kernels, MatrixProduct) {
  Request request = Load("examples/matmul");
  NEED_A_DEVICE();
  constexpr int kM = 70, kN = 50, kK = 33;
  const std::vector<float> a = RandomFloats(kM * kK, 1);
  const std::vector<float> b = RandomFloats(kK * kN, 2);
  std::vector<float> expected(kM * kN);
  for (int cell = 0; cell < kM * kN; ++cell) {
    for (int i = 0; i < kK; ++i) expected[cell] += a[cell / kN * kK + i] * b[i * kN + cell % kN];
  }
  request.Grid({4, 5}).Block({16, 16}).Arg("m", kM).Arg("n", kN).Arg("k", kK);
  request.Arg("a", Array::View(a)).Arg("b", Array::View(b)).Zeros("c", {kM, kN});
  EXPECT_THAT(Output<float>(request, "c"), Pointwise(FloatNear(1e-4), expected));
}

TEST_P(Kernels, Reduction) {
  Request request = Load("examples/reduce", InCuda() ? "reduce<float>" : "");
  NEED_A_DEVICE();
  const std::vector<float> x = RandomFloats(300'001, 1);
  request.Grid({16}).Block({96}).Arg("n", x.size()).Arg("x", Array::View(x)).Zeros("sums", {16});
  InCuda() ? request.SharedBytes(384) : request.LocalMemory("scratch", 384);
  const std::vector<float> sums = Output<float>(request, "sums");
  EXPECT_NEAR(std::accumulate(sums.begin(), sums.end(), 0.0),
              std::accumulate(x.begin(), x.end(), 0.0), 0.1);
}

TEST_P(Kernels, Histogram) {
  Request request = Load("examples/histogram");
  NEED_A_DEVICE();
  std::vector<uint8_t> data;
  std::vector<uint32_t> expected(256);
  for (const float value : RandomFloats(200'003, 1)) {
    ++expected[data.emplace_back(static_cast<uint8_t>(value * value * 255))];
  }
  request.Grid({8}).Block({128}).Arg("n", data.size()).Arg("data", Array::View(data));
  EXPECT_EQ(Output<uint32_t>(request.Zeros("bins", {256}), "bins"), expected);
}

TEST_P(Kernels, Stencil) {
  Request request = Load("examples/stencil");
  NEED_A_DEVICE();
  constexpr int kWidth = 300, kHeight = 90;
  const std::vector<float> in = RandomFloats(kWidth * kHeight, 1);
  std::vector<float> expected = in;
  for (int y = 1; y < kHeight - 1; ++y) {
    for (int i = y * kWidth + 1; i < (y + 1) * kWidth - 1; ++i) {
      expected[i] = (in[i] + in[i - 1] + in[i + 1] + in[i - kWidth] + in[i + kWidth]) / 5;
    }
  }
  request.Grid({19, 6}).Block({16, 16}).Arg("width", kWidth).Arg("height", kHeight);
  request.Arg("in", Array::View(in)).Like("out", "in");
  EXPECT_THAT(Output<float>(request, "out"), Pointwise(FloatNear(1e-6), expected));
}

TEST_P(Kernels, NBody) {
  Request request = Load("examples/nbody");
  NEED_A_DEVICE();
  constexpr int kBodies = 200;
  const std::vector<float> bodies = RandomFloats(4 * kBodies, 1);
  std::vector<float> expected(bodies.size());
  for (int i = 0; i < 4 * kBodies; i += 4) {
    for (int j = 0; j < 4 * kBodies; j += 4) {
      const auto apart = [&](int axis) { return bodies[j + axis] - bodies[i + axis]; };
      const double distance = std::hypot(std::hypot(apart(0), apart(1), apart(2)), 0.1);
      for (int axis = 0; axis < 3; ++axis) {
        expected[i + axis] +=
            static_cast<float>(apart(axis) * bodies[j + 3] / std::pow(distance, 3));
      }
    }
  }
  request.Grid({4}).Block({64}).Arg("n", kBodies).Arg("softening", 0.1);
  request.Arg("bodies", Array::View(bodies)).Like("accelerations", "bodies");
  EXPECT_THAT(Output<float>(request, "accelerations"), Pointwise(FloatNear(5e-3), expected));
}

TEST_P(Kernels, EachJobGetsItsOwnPrintedText) {
  Request speak = Feature("speak");
  NEED_A_DEVICE();
  speak.Grid({1}).Block({1});
  EXPECT_EQ(Run(speak.Arg("word", 12345)).job.printed(), "word 12345\n");
  EXPECT_EQ(Run(speak.Arg("word", 6)).job.printed(), "word 6\n");
}

TEST_P(Kernels, ALargeBufferGoesThereAndBack) {
  Request add_one = Feature("add_one");
  NEED_A_DEVICE();
  std::vector<uint32_t> x(16 << 20);
  std::iota(x.begin(), x.end(), 0);
  add_one.Grid({x.size() / 256}).Block({256}).Arg("x", Array::View(x));
  const std::vector<uint32_t> result = Output<uint32_t>(add_one, "x");
  std::iota(x.begin(), x.end(), 1);
  EXPECT_TRUE(result == x);
}

using NativeKernels = Kernels;

TEST_P(NativeKernels, ACrashFailsAlone) {
  Request crash = Feature("crash");
  const Request add_one = Feature("add_one");
  NEED_A_DEVICE();
  const v1::Job job = Run(crash.Grid({1}).Block({1}).Zeros("out", {1})).job;
  EXPECT_EQ(job.failure().kind(), v1::Failure::CRASH) << job.DebugString();
  ExpectTheDeviceWorks(add_one);
}

// A GPU reports a fault at whichever call comes next, and that may be another launch.
TEST_P(NativeKernels, ACrashAmongManyLaunchesIsTheKernels) {
  Request crash = Feature("crash");
  const Request add_one = Feature("add_one");
  NEED_A_DEVICE();
  crash.Grid({1}).Block({1});
  const v1::Job job = Run(Request(crash).Zeros("out", {1}).Repeat(5000)).job;
  EXPECT_EQ(job.failure().kind(), v1::Failure::CRASH) << job.DebugString();

  client::Context context = Must(client_.OpenContext({.require = {"api=" + api()}}));
  Request launch(Must(client_.Load(
      {.path = InCuda() ? "tests/gpu/features.cu" : "tests/gpu/features.cl", .name = "crash"})));
  launch.Grid({1}).Block({1}).Arg("out", Must(context.Zeros<int>({1})));
  for (int i = 0; i < 5000 && context.Launch(launch).ok(); ++i) continue;
  EXPECT_THAT(context.Finish().message(), HasSubstr("crash: "));
  ExpectTheDeviceWorks(add_one);
}

TEST_P(NativeKernels, AKernelThatNeverEndsFailsAlone) {
  Request spin = Feature("spin");
  const Request add_one = Feature("add_one");
  NEED_A_DEVICE();
  const v1::Job job =
      Run(spin.Grid({1}).Block({1}).Zeros("flag", {1}).Timeout(absl::Seconds(1))).job;
  EXPECT_EQ(job.failure().kind(), v1::Failure::TIMEOUT) << job.DebugString();
  ExpectTheDeviceWorks(add_one);
}

TEST_P(NativeKernels, ACompileErrorNamesTheUsersFileAndLine) {
  const bool cuda = InCuda();
  Request request(Must(client_.Load({.path = cuda ? "mine.cu" : "mine.cl",
                                     .text = std::string(cuda ? "__global__" : "__kernel") +
                                             " void f(int n) {\n  n = oops;\n}"})));
  NEED_A_DEVICE();
  const v1::Job job = Run(request.Grid({1}).Block({1}).Arg("n", 1)).job;
  EXPECT_EQ(job.failure().kind(), v1::Failure::BUILD);
  EXPECT_THAT(job.failure().log(), HasSubstr(cuda ? "mine.cu(2)" : "mine.cl:2"));
}

using CudaKernels = Kernels;

TEST_P(CudaKernels, AConstantIsSetAfreshForEachJob) {
  Request weigh = Feature("tables::weigh");
  NEED_A_DEVICE();
  weigh.Grid({1}).Block({4}).Zeros("out", {4});
  for (const std::vector<int>& weights : {std::vector{1, 2, 3, 4}, std::vector{9, 8, 7, 6}}) {
    EXPECT_EQ(Output<int>(weigh.Symbol("tables::weights", Array::Of(weights)), "out"), weights);
  }
}

TEST_P(CudaKernels, NoLineIsLostWhenManyThreadsPrint) {
  Request speak = Feature("speak");
  NEED_A_DEVICE();
  const std::string printed = Run(speak.Grid({400}).Block({256}).Arg("word", 1)).job.printed();
  EXPECT_EQ(std::ranges::count(printed, '\n'), 400 * 256);
}

TEST_P(CudaKernels, AMangledNameAndMoreSharedMemoryThanTheDefaultLimit) {
  Request reverse = Feature("_Z7reverseiPi");
  NEED_A_DEVICE();
  std::vector<int> x(15'000);
  std::iota(x.begin(), x.end(), 0);
  reverse.Grid({1}).Block({256}).SharedBytes(4 * x.size()).Arg("n", x.size());
  EXPECT_EQ(Output<int>(reverse.Arg("x", Array::View(x)), "x"), std::vector(x.rbegin(), x.rend()));
}

std::string ApiName(const ::testing::TestParamInfo<std::string>& info) { return info.param; }

INSTANTIATE_TEST_SUITE_P(Pool, Kernels,
                         ::testing::Values("opencl", "cuda", "opencl_ported_to_cuda"), ApiName);
INSTANTIATE_TEST_SUITE_P(Pool, NativeKernels, ::testing::Values("opencl", "cuda"), ApiName);
INSTANTIATE_TEST_SUITE_P(Pool, CudaKernels, ::testing::Values("cuda"), ApiName);

}  // namespace
}  // namespace encke
