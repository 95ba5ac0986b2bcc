// The CUDA executor with the real NVRTC, on the stand-in for the driver that fake_cuda.cc
// describes.
#include "base/files.h"
#include "base/ids.h"
#include "base/mapping.h"
#include "tests/executor/harness.h"

namespace encke::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::StartsWith;
using v1::Failure;

v1::Program ProbeProgram() {
  return MakeProgram("encke_probe", R"(__global__ void encke_probe(int* out) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = 3 * i + 1;
  })");
}

v1::Call ProbeCall(size_t count = 4) { return MakeCall("global: 4 local: 2", {Zeros(count)}); }

class FakeCudaTest : public ::testing::Test {
 protected:
  internal::Discovery Discover() const { return DiscoverWith("cuda", variables_); }
  ExecutorProcess Start() const { return {"cuda", 0, folder_.path() / "cache", variables_}; }
  void InjectFaults(const std::string& faults) const {
    Must(WriteFile(folder_.path() / "faults", faults));
  }

  TemporaryFolder folder_ = Must(TemporaryFolder::Create());
  Environment variables_ = {{"LD_LIBRARY_PATH", InstallPrefix() / "tests/fake-cuda"},
                            {"FAKE_CUDA_FAULTS", folder_.path() / "faults"},
                            {"FAKE_CUDA_TRACE", "1"}};
};

class NvrtcTest : public FakeCudaTest {
 protected:
  void SetUp() override {
    const std::string reason = Discover().devices().at(0).runtimes(0).cannot_build();
    if (!reason.empty()) GTEST_SKIP() << reason;
  }
};

TEST_F(FakeCudaTest, DescribesTheDevice) {
  variables_["FAKE_CUDA_UUID"] = "f0e1d2c3b4a5968778695a4b3c2d1e0f";
  variables_["FAKE_CUDA_PCI"] = "0001:c1:1f";
  const v1::Device device = Discover().devices().at(0);
  EXPECT_EQ(device.kind(), v1::Device::GPU);
  EXPECT_EQ(device.uuid(), "f0e1d2c3b4a5968778695a4b3c2d1e0f");
  EXPECT_EQ(device.pci_address(), "0001:c1:1f");
  EXPECT_EQ(device.clock_mhz(), 1980);
  const v1::Runtime& runtime = device.runtimes().at(0);
  EXPECT_THAT(runtime.driver(), StartsWith("CUDA 13.0"));
  EXPECT_THAT(runtime.capabilities(), ::testing::IsSupersetOf({"fp64", "fp16", "sm_90"}));
  EXPECT_THAT(runtime.max_group_dimensions(), ::testing::ElementsAre(1024, 1024, 64));
  EXPECT_THAT(runtime.max_grid_dimensions(), ::testing::ElementsAre(INT32_MAX, 65535, 65535));
  EXPECT_EQ(runtime.local_memory_bytes(), 227 * kKiB);
}

TEST_F(NvrtcTest, BuffersStayOnTheDeviceWhileThereIsRoom) {
  constexpr size_t kBytes = 4096;
  variables_["FAKE_CUDA_MEMORY"] = std::to_string(4 * kBytes);
  ExecutorProcess executor = Start();
  const auto uploaded = [&](const std::string& name) {
    const v1::Call call = MakeCall("global: 4 local: 2", {Input(Ints(kBytes / 4))});
    const Outcome outcome = executor.Run({ProbeProgram()}, WithResidence(call, name, name));
    EXPECT_TRUE(Returned(outcome, {}));
    return outcome.done.uploaded_bytes();
  };
  for (const char* name : {"a", "b", "c"}) EXPECT_EQ(uploaded(name), kBytes);
  EXPECT_EQ(uploaded("a"), 0);
  EXPECT_EQ(uploaded("d"), kBytes);
  EXPECT_EQ(uploaded("a"), 0);
  EXPECT_EQ(uploaded("b"), kBytes) << "it had been idle for longest";

  // A job that needs all of the memory gets it.
  const Outcome outcome = executor.Run(ProbeProgram(), ProbeCall(kBytes));
  EXPECT_FALSE(outcome.done.has_failure()) << outcome.done.DebugString();
  EXPECT_EQ(outcome.done.resident_bytes(), 0);
}

TEST_F(NvrtcTest, EachRoundIsALaunchWithTheBuffersSwapped) {
  internal::Execute execute;
  ParseTextProto(
      "call { steps { launch { global: 4 local: 2 } bindings { same_as: 0 } } swaps: [0, 1] }",
      execute);
  *execute.mutable_call()->add_bindings() = Zeros(4);
  *execute.mutable_call()->add_bindings() = Zeros(4);
  ExecutorProcess executor = Start();
  EXPECT_TRUE(Returned(executor.Run({ProbeProgram()}, execute), {{1, 4, 7, 10}, {0, 0, 0, 0}}));
  execute.mutable_call()->set_rounds(3);
  const Outcome outcome = executor.Run({ProbeProgram()}, execute);
  EXPECT_TRUE(Returned(outcome, {{1, 4, 7, 10}, {1, 4, 7, 10}}));
  EXPECT_EQ(std::ranges::count(outcome.printed, '\n'), 3) << outcome.printed;
}

TEST_F(FakeCudaTest, TellsNoGpuFromABrokenDriver) {
  InjectFaults("cuInit 100");
  EXPECT_EQ(Discover().DebugString(), "");
  InjectFaults("cuInit 803");
  EXPECT_EQ(Discover().problem(), "starting the NVIDIA driver failed with CUDA error 803");
  Must(WriteFile(folder_.path() / "libcuda.so.1", "not a library"));
  variables_["LD_LIBRARY_PATH"] = folder_.path();
  EXPECT_THAT(Discover().problem(), HasSubstr("libcuda.so.1"));
}

TEST_F(FakeCudaTest, NamesTheToolkitThatTheDriverNeeds) {
  variables_["FAKE_CUDA_VERSION"] = "11080";
  EXPECT_THAT(Discover().devices().at(0).runtimes(0).cannot_build(), HasSubstr("CUDA 11 toolkit"));
  EXPECT_TRUE(FailedAs(Start().Run(ProbeProgram(), ProbeCall()), Failure::BUILD, "CUDA 11"));
}

TEST_F(FakeCudaTest, AGpuThatDoesNotOpenIsAtFault) {
  InjectFaults("cuDevicePrimaryCtxRetain 2");
  EXPECT_TRUE(FailedAs(Start().Run(ProbeProgram(), ProbeCall()), Failure::DEVICE,
                       "opening the GPU failed with CUDA_ERROR_OUT_OF_MEMORY"));
}

TEST_F(NvrtcTest, NamesTheRemedyForAnUnknownArchitecture) {
  for (const auto& [architecture, remedy] : Environment{{"35", "older"}, {"990", "newer"}}) {
    variables_["FAKE_CUDA_ARCH"] = architecture;
    EXPECT_THAT(Discover().devices().at(0).runtimes(0).cannot_build(),
                ::testing::AllOf(HasSubstr("sm_" + architecture), HasSubstr(remedy)));
  }
}

TEST_F(NvrtcTest, CompilesEveryExample) {
  Environment headers;
  std::vector<fs::path> examples;
  for (const fs::path& path : fs::directory_iterator(SourceRoot() / "examples")) {
    if (path.extension() == ".cuh") headers[path.filename()] = Must(ReadFile(path, kMiB));
    if (path.extension() == ".cu") examples.push_back(path);
  }
  ASSERT_GE(examples.size(), 6);
  ExecutorProcess executor = Start();
  for (const fs::path& path : examples) {
    const std::string entry = path.stem() == "reduce" ? "reduce<float>" : "";
    const v1::Program program = MakeProgram(entry, Must(ReadFile(path, kMiB)), headers);
    EXPECT_TRUE(FailedAs(executor.Run(program, MakeCall("global: 1", {})), Failure::LAUNCH,
                         "arguments, but the call has 0"))
        << path;
  }
  EXPECT_EQ(CacheEntries(folder_.path() / "cache").size(), examples.size());
}

TEST_F(NvrtcTest, FindsStandardAndToolkitHeadersInEitherOrder) {
  std::string standard;
  for (const char* name : {"assert", "float", "limits", "math", "stddef", "stdint", "stdio"}) {
    absl::StrAppend(&standard, "#include <", name, ".h>\n#include <c", name, ">\n");
  }
  const std::string toolkit = R"(#if __has_include(<cuda_fp16.h>)
    #include <cooperative_groups.h>
    #include <cuda.h>
    #include <cuda_fp16.h>
    #include <cuda_runtime.h>
    #include <cuda/std/cstdint>
    #include <cuda/std/limits>
    #endif
  )";
  const std::string kernel = R"(
    float twice(float x) { return 2 * x; }
    __global__ void k(std::uint64_t* out) {
      assert(*out < UINT32_MAX);
      printf("%f", twice(std::sqrt(FLT_MAX)) + INT_MAX + M_PI - INFINITY);
    })";
  ExecutorProcess executor = Start();
  for (const std::string& includes : {standard, standard + toolkit, toolkit + standard}) {
    EXPECT_TRUE(Returned(
        executor.Run(MakeProgram("k", includes + kernel), MakeCall("global: 1", {Input({0, 0})})),
        {}));
  }
}

TEST_F(NvrtcTest, TakesOptionsAsOnACommandLine) {
  v1::Program program = MakeProgram("k", "static_assert(A + B == 3); __global__ void k() {}");
  for (const char* option : {"-D A=1 -maxrregcount 32", "-D", "B=2", "--use_fast_math"}) {
    program.add_build_options(option);
  }
  EXPECT_TRUE(Returned(Start().Run(program, MakeCall("global: 1", {})), {}));
}

TEST_F(NvrtcTest, MovesBuffersBothWays) {
  ExecutorProcess executor = Start();
  const Outcome cold = executor.Run(ProbeProgram(), ProbeCall(5));
  EXPECT_TRUE(Returned(cold, {{1, 4, 7, 10, 0}}));
  EXPECT_EQ(cold.frames, "need_program preparing started done");
  const Fd file = Must(CreateMemoryFile("out", kMiB));
  Must(WriteAt(file.get(), 0, ToBytes({9, 9, 9})));
  const Outcome warm =
      executor.Run(ProbeProgram(), MakeCall("global: 2", {Attached(kMiB, true)}), {file.get()});
  EXPECT_EQ(warm.frames, "done");
  EXPECT_GT(warm.done.run_seconds(), 0);
  std::string result(12, '\0');
  Must(ReadAt(file.get(), 0, result));
  EXPECT_EQ(ToInts(result), (Ints{1, 4, 9}));
}

TEST_F(NvrtcTest, PassesEveryKindOfArgument) {
  const v1::Program program = MakeProgram(
      "k", R"(extern "C" __global__ void k(int*, int, int2, int*, int*, int*, int*) {})");
  const v1::Call call =
      MakeCall("global: [6, 4, 2] local: [3, 1, 2]",
               {Input({1, 2}), Value({3}), Value({4, 5}), Proto<v1::Binding>("null: true"),
                Proto<v1::Binding>("same_as: 5"), InOut({6, 7}), Input({})});
  const Outcome outcome = Start().Run(program, call);
  EXPECT_TRUE(Returned(outcome, {{6, 7}}));
  EXPECT_EQ(outcome.printed, "k<<<2,4,1 3,1,2 0>>> [1,2] 3 4,5 0,0 [6,7] [6,7] 0,0 load 1\n");
}

TEST_F(NvrtcTest, ChoosesABlockThatDividesTheLaunch) {
  ExecutorProcess executor = Start();
  const auto launched = [&](const std::string& launch) {
    return executor.Run(MakeProgram("", "__global__ void k() {}"), MakeCall(launch, {})).printed;
  };
  EXPECT_THAT(launched("global: 1000000"), HasSubstr("<<<4000,1,1 250,1,1 0>>>"));
  EXPECT_THAT(launched("global: [257, 2, 512]"), HasSubstr("<<<257,1,8 1,2,64 0>>>"));
}

TEST_F(NvrtcTest, FindsKernelsByEveryKindOfName) {
  const std::string source = R"(
    namespace ns { template <typename T, int N> __global__ void scale(T*) {} }
    __global__ void twin(int*) {}
    __global__ void twin(float*) {}
    static __global__ void hidden(int*) {})";
  ExecutorProcess executor = Start();
  const auto run = [&](const std::string& entry) {
    return executor.Run(MakeProgram(entry, source), ProbeCall());
  };
  EXPECT_THAT(run("ns::scale<float, 4>").printed, StartsWith("_ZN2ns5scaleIfLi4EEEvPT_<<<"));
  for (const std::string entry : {"_ZN2ns5scaleIiLi2EEEvPT_", "_Z4twinPf"}) {
    EXPECT_THAT(run(entry).printed, StartsWith(entry + "<<<"));
  }
  for (const char* entry : {"", "absent", "twin", "ns::scale", "_Z6hiddenPd"}) {
    EXPECT_TRUE(
        FailedAs(run(entry), Failure::BUILD, "the program has _Z4twinPf, _Z4twinPi, hidden"))
        << entry;
  }
}

TEST_F(NvrtcTest, BuildErrorsNameTheUsersFiles) {
  ExecutorProcess executor = Start();
  const Outcome outcome = executor.Run(
      MakeProgram("k",
                  "#line 1 \"my kernel.cu\"\n#include \"1.h\"\n__global__ void k() { oops; }\n",
                  {{"1.h", "#line 1 \"lib/a.h\"\n\n\n__device__ int f() { return nothing; }\n"}}),
      ProbeCall());
  EXPECT_TRUE(FailedAs(outcome, Failure::BUILD, "my kernel.cu(2): error"));
  EXPECT_TRUE(FailedAs(outcome, Failure::BUILD, "lib/a.h(3): error"));
  v1::Program program = ProbeProgram();
  program.add_build_options("--no-such-option");
  EXPECT_TRUE(FailedAs(executor.Run(program, ProbeCall()), Failure::BUILD, "refused the options"));
  program.set_build_options(0, "-dlto");
  EXPECT_TRUE(FailedAs(executor.Run(program, ProbeCall()), Failure::BUILD, "not a whole CUBIN"));
  InjectFaults("cuModuleLoadData 209");
  EXPECT_TRUE(FailedAs(executor.Run(ProbeProgram(), ProbeCall()), Failure::BUILD, "loading"));
  InjectFaults("");
  EXPECT_TRUE(Returned(executor.Run(ProbeProgram(), ProbeCall()), {{1, 4, 7, 10}}));
}

TEST_F(NvrtcTest, BuffersOfManyChunksGoAndReturnWhole) {
  std::vector<Ints> values = {Ints(3 * kMiB + 1), Ints(5), Ints(kMiB / 2)};
  int32_t next = 0;
  for (Ints& one : values) std::ranges::generate(one, [&] { return ++next; });
  const v1::Program program = MakeProgram("k", "__global__ void k(int* a, int* b, int* c) {}");
  const v1::Call call =
      MakeCall("global: 1", {InOut(values[0]), InOut(values[1]), InOut(values[2])});
  ExecutorProcess executor = Start();
  for (int job = 0; job < 2; ++job) {
    const Outcome outcome = executor.Run(program, call);
    ASSERT_EQ(outcome.done.buffers_size(), 3) << outcome.done.failure().message();
    for (const int i : {0, 1, 2}) EXPECT_TRUE(ToInts(outcome.done.buffers(i)) == values[i]) << i;
  }
}

TEST_F(NvrtcTest, OptsInToMoreSharedMemory) {
  const v1::Program program = MakeProgram("k", R"(
    __global__ void k(int* out) { __shared__ int fixed[256]; fixed[*out] = 1; *out = fixed[out[1]]; })");
  ExecutorProcess executor = Start();
  const auto run = [&](uint64_t bytes) {
    return executor.Run(program,
                        MakeCall(absl::StrCat("global: 1 shared_bytes: ", bytes), {Input({0, 0})}));
  };
  for (const uint64_t bytes : {47 * kKiB, 47 * kKiB + 1, 226 * kKiB, 100 * kKiB}) {
    EXPECT_THAT(run(bytes).printed, HasSubstr(absl::StrCat(" ", bytes, ">>>")));
  }
  for (const uint64_t bytes : {226 * kKiB + 1, UINT64_MAX}) {
    EXPECT_TRUE(FailedAs(run(bytes), Failure::LAUNCH, "1024 of static; this device has 232448"));
  }
}

TEST_F(NvrtcTest, SymbolsHoldOnlyWhatThisJobSet) {
  v1::Program program = MakeProgram("k", R"(
    namespace ns { __constant__ int table[2] = {1, 2}; }
    __global__ void k(int* out) { *out = ns::table[*out]; })");
  program.add_symbols("ns::table");
  // This first executor compiles, so the next one must get the symbols' names from the cache.
  EXPECT_THAT(Start().Run(program, ProbeCall()).printed, HasSubstr("=1,2 load 1"));
  ExecutorProcess executor = Start();
  const auto run = [&](const std::string& name, const Ints& values) {
    v1::Call call = ProbeCall();
    call.add_symbols()->set_name(name);
    call.mutable_symbols(0)->set_data(ToBytes(values));
    return executor.Run(program, call);
  };
  EXPECT_THAT(run("ns::table", {3, 4}).printed, HasSubstr("=3,4 load 1"));
  EXPECT_THAT(run("ns::table", {5}).printed, HasSubstr("=5,0 load 1"));
  EXPECT_THAT(executor.Run(program, ProbeCall()).printed, HasSubstr("=1,2 load 2"));
  EXPECT_TRUE(FailedAs(run("ns::table", {1, 2, 3}), Failure::LAUNCH, "8 bytes, but was given 12"));
  EXPECT_TRUE(FailedAs(run("other", {1}), Failure::LAUNCH, "no symbol 'other'"));
}

TEST_F(NvrtcTest, LoadsAfreshOnlyAProgramWithVariables) {
  const auto second_run = [&](const std::string& source) {
    ExecutorProcess executor = Start();
    executor.Run(MakeProgram("k", source), ProbeCall());
    return executor.Run(MakeProgram("k", source), ProbeCall()).printed;
  };
  EXPECT_THAT(second_run("__global__ void k(int* out) { static int n; *out = ++n; }"),
              HasSubstr("load 2"));
  EXPECT_THAT(second_run(R"(__global__ void k(float* x) { assert(*x); printf("%f", sinf(*x)); })"),
              HasSubstr("load 1"));
  EXPECT_THAT(second_run("namespace cuda { __device__ int n; }\n"
                         "__global__ void k(int* x) { *x = ++cuda::n; }"),
              HasSubstr("load 2"));
}

TEST_F(NvrtcTest, AContextCanRefuseAProgramWithVariables) {
  const v1::Program program =
      MakeProgram("k", "__global__ void k(int* out) { static int n; *out = ++n; }");
  internal::Execute execute;
  v1::Command::Launch& launch = *execute.mutable_commands()->add_commands()->mutable_launch();
  launch.set_kernel(Digest(program.SerializeAsString()));
  *launch.mutable_call() = ProbeCall();
  ExecutorProcess executor = Start();
  EXPECT_EQ(executor.Run({program}, execute).done.completion().commands(), 1);
  launch.set_refuse_variables(true);
  EXPECT_TRUE(FailedAs(executor.Run({program}, execute), Failure::LAUNCH, "__device__ variables"));
}

TEST_F(NvrtcTest, RefusedLaunchesNameTheCause) {
  variables_["FAKE_CUDA_MEMORY"] = "4096";
  ExecutorProcess executor = Start();
  const auto refused = [&](const v1::Call& call, const std::string& part) {
    return FailedAs(executor.Run(ProbeProgram(), call), Failure::LAUNCH, part);
  };
  EXPECT_TRUE(refused(MakeCall("global: 1", {Value({1})}), "takes 8 bytes, but was given 4"));
  EXPECT_TRUE(refused(MakeCall("global: 1", {Proto<v1::Binding>("local_bytes: 8")}), "--shared"));
  EXPECT_TRUE(refused(MakeCall("global: [64, 64] local: [64, 64]", {Zeros(1)}), "is 1024"));
  EXPECT_TRUE(refused(MakeCall("global: [1, 65536] local: [1, 1]", {Zeros(1)}), "at most 65535"));
  EXPECT_TRUE(refused(ProbeCall(2048), "8 KiB on the GPU failed with CUDA_ERROR_OUT_OF_MEMORY"));
  InjectFaults("cuLaunchKernel 701");
  EXPECT_TRUE(refused(ProbeCall(), "launching the kernel"));
  InjectFaults("");
  // This fits only if what the last job held is freed first.
  EXPECT_FALSE(executor.Run(ProbeProgram(), ProbeCall(1024)).done.has_failure());
}

TEST_F(NvrtcTest, BlamesTheKernelOrTheDevice) {
  EXPECT_TRUE(FailedAs(Start().Run(ProbeProgram(), MakeCall("global: 100", {Zeros(1)})),
                       Failure::CRASH,
                       "running the kernel failed with CUDA_ERROR_ILLEGAL_ADDRESS"));
  for (const char* call : {"cuMemsetD8Async", "cuLaunchKernel", "cuCtxSynchronize",
                           "cuMemcpyDtoHAsync", "cuEventSynchronize"}) {
    InjectFaults(absl::StrCat(call, " 214"));
    ExecutorProcess executor = Start();
    EXPECT_TRUE(FailedAs(executor.Run(ProbeProgram(), ProbeCall()), Failure::DEVICE, "ECC"))
        << call;
    InjectFaults("");
    EXPECT_TRUE(FailedAs(executor.Run(ProbeProgram(), ProbeCall()), Failure::DEVICE, "ECC"))
        << call;
  }
  EXPECT_TRUE(Returned(Start().Run(ProbeProgram(), ProbeCall()), {{1, 4, 7, 10}}));
}

TEST_F(NvrtcTest, TheCacheServesOnlyTheSameArchitecture) {
  Start().Run(ProbeProgram(), ProbeCall());
  const auto entries = CacheEntries(folder_.path() / "cache");
  EXPECT_TRUE(Returned(Start().Run(ProbeProgram(), ProbeCall()), {{1, 4, 7, 10}}));
  EXPECT_EQ(CacheEntries(folder_.path() / "cache"), entries);
  variables_["FAKE_CUDA_ARCH"] = "80";
  EXPECT_TRUE(Returned(Start().Run(ProbeProgram(), ProbeCall()), {{1, 4, 7, 10}}));
  EXPECT_EQ(CacheEntries(folder_.path() / "cache").size(), 2);
}

}  // namespace
}  // namespace encke::testing
