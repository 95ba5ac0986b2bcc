// The OpenCL executor on real runtimes. PoCL uses host memory in place; Oclgrind takes copies.
#include <sys/stat.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/mapping.h"
#include "tests/executor/harness.h"

namespace encke::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::Not;
using v1::Failure;

struct TestDevice {
  const char* label;
  // What the loader takes: an .icd file or a library.
  const char* icd;
  int index;
};

constexpr TestDevice kBasic = {"PoclBasic", "/etc/OpenCL/vendors/pocl.icd", 0};
constexpr TestDevice kPthread = {"PoclPthread", kBasic.icd, 1};
constexpr TestDevice kOclgrind = {"Oclgrind", "/usr/lib/oclgrind/liboclgrind-rt-icd.so", 0};

v1::Program AddProgram() {
  return MakeProgram("add", "kernel void add(global int* y, int a) { y[get_global_id(0)] += a; }");
}

v1::Call AddCall(const std::string& launch = "global: 2") {
  return MakeCall(launch, {InOut({1, 2}), Value({10})});
}

v1::Binding LocalMemory(uint64_t bytes) {
  return Proto<v1::Binding>(absl::StrCat("local_bytes: ", bytes));
}

class OpenClTest : public ::testing::TestWithParam<TestDevice> {
 protected:
  void SetUp() override {
    if (!fs::exists(GetParam().icd)) GTEST_SKIP() << GetParam().icd << " is not installed";
  }

  Environment Variables() const {
    return {{"OCL_ICD_VENDORS", GetParam().icd},
            {"POCL_DEVICES", "basic pthread"},
            {"POCL_CACHE_DIR", folder_.path() / "pocl"}};
  }
  ExecutorProcess Start() const { return {"opencl", GetParam().index, cache_, Variables()}; }
  v1::Device Described() const {
    return DiscoverWith("opencl", Variables()).devices().at(GetParam().index);
  }

  TemporaryFolder folder_ = Must(TemporaryFolder::Create());
  fs::path cache_ = folder_.path() / "a \"cache\" with spaces";
};

// Tests for runtimes whose kernels run natively in the executor's memory.
class PoclTest : public OpenClTest {};
class PoclPthreadTest : public OpenClTest {};

std::string Label(const ::testing::TestParamInfo<TestDevice>& info) { return info.param.label; }
INSTANTIATE_TEST_SUITE_P(On, OpenClTest, ::testing::Values(kPthread, kOclgrind), Label);
INSTANTIATE_TEST_SUITE_P(On, PoclTest, ::testing::Values(kBasic, kPthread), Label);
INSTANTIATE_TEST_SUITE_P(On, PoclPthreadTest, ::testing::Values(kPthread), Label);

TEST(OpenClDiscoveryTest, NoRuntimeIsNoProblem) {
  const TemporaryFolder empty = Must(TemporaryFolder::Create());
  EXPECT_EQ(DiscoverWith("opencl", {{"OCL_ICD_VENDORS", empty.path()}}).DebugString(), "");
}

TEST_P(OpenClTest, RunsStepsInOrderAndSwapsAfterEachRound) {
  const v1::Program next = MakeProgram(
      "next", "kernel void next(global int* from, global int* to) { to[0] = from[0] * 3 % 1009; }");
  auto execute = Proto<internal::Execute>(R"(call { swaps: [0, 1]
      steps { launch { global: 1 } bindings { same_as: 0 } bindings { same_as: 1 } }
      steps { kernel: 1 launch { global: 1 } bindings { same_as: 1 } } })");
  v1::Call& call = *execute.mutable_call();
  *call.add_bindings() = InOut({1});
  *call.add_bindings() = Zeros(1);
  *call.mutable_steps(1)->add_bindings() = Value({5});
  ExecutorProcess executor = Start();
  // 301 rounds are more launches than the executor queues at once.
  for (const int rounds : {1, 2, 301}) {
    std::vector<Ints> expected = {{1}, {0}};
    for (int i = 0; i < rounds; ++i) expected[1 - i % 2][0] = expected[i % 2][0] * 3 % 1009 + 5;
    call.set_rounds(rounds);
    EXPECT_TRUE(Returned(executor.Run({next, AddProgram()}, execute), expected)) << rounds;
  }
  call.mutable_steps(1)->clear_bindings();
  EXPECT_TRUE(FailedAs(executor.Run({next, AddProgram()}, execute), Failure::LAUNCH, "takes 2"));
}

TEST_P(OpenClTest, OnlyADeviceWithMemoryOfItsOwnKeepsBuffers) {
  const bool own_memory = GetParam().icd == kOclgrind.icd;
  ExecutorProcess executor = Start();
  const auto add = [&](const Ints& values, const std::string& before, const std::string& after) {
    return executor.Run(
        {AddProgram()},
        WithResidence(MakeCall("global: 2", {InOut(values), Value({10})}), before, after));
  };
  Outcome outcome = add({1, 2}, "a", "b");
  EXPECT_EQ(outcome.done.uploaded_bytes(), own_memory ? 8 : 0);
  EXPECT_EQ(outcome.done.resident_bytes(), own_memory ? 8 : 0);
  outcome = add({11, 12}, "b", "c");
  EXPECT_TRUE(Returned(outcome, {{21, 22}}));
  EXPECT_EQ(outcome.done.uploaded_bytes(), 0);
  // What the device held as b has been written over.
  outcome = add({11, 12}, "b", "");
  EXPECT_TRUE(Returned(outcome, {{21, 22}}));
  EXPECT_EQ(outcome.done.uploaded_bytes(), own_memory ? 8 : 0);
  Must(executor.channel().Send(Proto<internal::Execute>("forget: 'c'"), After(absl::Minutes(1))));
  EXPECT_EQ(add({1, 2}, "", "").done.resident_bytes(), 0);
}

TEST_P(OpenClTest, DescribesTheDevice) {
  const v1::Device device = Described();
  EXPECT_EQ(device.kind(), v1::Device::CPU);
  // From version 4, PoCL calls its pthread device "cpu".
  EXPECT_THAT(device.name(), ::testing::ContainsRegex("^(pthread|cpu-|Oclgrind)"));
  EXPECT_GT(device.memory_bytes(), 0);
  EXPECT_GT(device.compute_units(), 0);
  ASSERT_EQ(device.runtimes_size(), 1);
  const v1::Runtime& runtime = device.runtimes(0);
  EXPECT_THAT(runtime.capabilities(), ::testing::IsSupersetOf({"fp64", "cl_khr_fp64"}));
  EXPECT_THAT(runtime.max_group_dimensions(), ::testing::Each(::testing::Gt(1)));
  EXPECT_EQ(runtime.cannot_build(), "");
}

TEST_P(OpenClTest, AWarmJobIsOneFrame) {
  ExecutorProcess executor = Start();
  const Outcome cold = executor.Run(AddProgram(), AddCall());
  EXPECT_TRUE(Returned(cold, {{11, 12}}));
  EXPECT_EQ(cold.frames, "need_program preparing started done");
  EXPECT_GT(cold.done.build_seconds(), 0);
  const Outcome warm = executor.Run(AddProgram(), AddCall());
  EXPECT_TRUE(Returned(warm, {{11, 12}}));
  EXPECT_EQ(warm.frames, "done");
  EXPECT_EQ(warm.done.build_seconds(), 0);
  EXPECT_GT(warm.done.run_seconds(), 0);
  executor.channel().Interrupt();
  EXPECT_EQ(executor.AwaitExit().code, 0);
}

TEST_P(OpenClTest, PassesEveryKindOfArgument) {
  const v1::Program program = MakeProgram("", R"(
    kernel void k(global int* out, constant int* in, int2 pair, local int* tile, global int* absent,
                  global int* alias, global int* empty) {
      const int i = get_global_id(1) * 2 + get_global_id(0);
      tile[get_local_id(0)] = in[i];
      barrier(CLK_LOCAL_MEM_FENCE);
      out[i] += tile[1 - get_local_id(0)] * pair.x + (absent ? 0 : pair.y);
      alias[i] += 1000;
    })");
  const v1::Call call =
      MakeCall("global: [2, 2] local: [2, 1]",
               {Zeros(4), Input({1, 2, 3, 4}), Value({10, 5}), LocalMemory(8),
                Proto<v1::Binding>("null: true"), Proto<v1::Binding>("same_as: 0"), InOut({})});
  ExecutorProcess executor = Start();
  for (int repeat = 0; repeat < 2; ++repeat) {
    EXPECT_TRUE(Returned(executor.Run(program, call), {{1025, 1015, 1045, 1035}, {}}));
  }
}

TEST_P(OpenClTest, WritesResultsIntoAttachedFiles) {
  const v1::Program program = MakeProgram("k", R"(
    kernel void k(global const int* x, global int* y) { y[get_global_id(0)] += x[get_global_id(0)]; })");
  const Fd x = Must(CreateMemoryFile("x", kMiB));
  const Fd y = Must(CreateMemoryFile("y", kMiB));
  ExecutorProcess executor = Start();
  for (const int32_t value : {3, 40}) {
    Must(WriteAt(x.get(), 0, ToBytes({value, -value})));
    const v1::Call call = MakeCall("global: 2", {Attached(8, false), Attached(8, true)});
    EXPECT_TRUE(Returned(executor.Run(program, call, {x.get(), y.get()}), {}));
  }
  std::string result(8, '\0');
  Must(ReadAt(y.get(), 0, result));
  EXPECT_EQ(ToInts(result), (Ints{43, -43}));
}

TEST_P(OpenClTest, BuildErrorsNameTheUsersFiles) {
  ExecutorProcess executor = Start();
  const Outcome outcome = executor.Run(
      MakeProgram("k", "#line 1 \"my kernel.cl\"\n#include \"1.h\"\nkernel void k() { oops; }\n",
                  {{"1.h", "#line 1 \"lib/outer.h\"\n#include \"2.h\"\n"},
                   {"2.h", "#line 1 \"lib/inner.h\"\n\n\nint f() { return nothing; }\n"}}),
      MakeCall("global: 1", {}));
  EXPECT_TRUE(FailedAs(outcome, Failure::BUILD, "my kernel.cl:2:"));
  EXPECT_TRUE(FailedAs(outcome, Failure::BUILD, "lib/inner.h:3:"));
  EXPECT_THAT(outcome.done.failure().log(), Not(HasSubstr(folder_.path().string())));
  EXPECT_TRUE(fs::is_empty(cache_ / "scratch"));

  v1::Program program = MakeProgram("c", "kernel void a() {} kernel void b() {}");
  EXPECT_TRUE(FailedAs(executor.Run(program, AddCall()), Failure::BUILD,
                       "no kernel 'c'; the program has a, b"));
  program.add_build_options("--no-such-option");
  EXPECT_TRUE(FailedAs(executor.Run(program, AddCall()), Failure::BUILD, "--no-such-option"));
  EXPECT_TRUE(FailedAs(executor.Run(MakeProgram("k", "", {{"../up", ""}}), AddCall()),
                       Failure::BUILD, "not a plain file name"));
  EXPECT_TRUE(Returned(executor.Run(AddProgram(), AddCall()), {{11, 12}}));
}

TEST_P(OpenClTest, RefusedLaunchesNameTheCause) {
  const v1::Runtime limits = Described().runtimes(0);
  ExecutorProcess executor = Start();
  const auto refused = [&](const v1::Call& call, const std::string& part) {
    return FailedAs(executor.Run(AddProgram(), call), Failure::LAUNCH, part);
  };
  EXPECT_TRUE(refused(MakeCall("global: 1", {Zeros(1)}), "takes 2 arguments, but the call has 1"));
  EXPECT_TRUE(refused(MakeCall("global: 1", {Value({1, 2}), Value({1})}),
                      "argument 0 (int* y) takes a buffer, but was given a value"));
  EXPECT_TRUE(refused(MakeCall("global: 1", {Zeros(1), Value({1, 2})}),
                      "8 bytes as argument 1 (int a) failed with CL_INVALID_ARG_SIZE"));
  EXPECT_TRUE(refused(AddCall("global: 3 local: 2"), "not a multiple"));
  EXPECT_TRUE(refused(AddCall("global: 0"), "cannot be 0"));
  EXPECT_TRUE(refused(AddCall("global: [512, 512] local: [512, 512]"),
                      absl::StrCat("largest group on this device is ", limits.max_group_size())));
  EXPECT_TRUE(refused(MakeCall("global: 1", {Zeros(16 * kMiB), Value({1})}), "inline results"));
  const uint64_t too_large = limits.max_buffer_bytes() + 1;
  const Fd file = Must(CreateMemoryFile("large", too_large));
  EXPECT_TRUE(FailedAs(
      executor.Run(AddProgram(), MakeCall("global: 1", {Attached(too_large, true), Value({1})}),
                   {file.get()}),
      Failure::LAUNCH, "largest buffer"));
  EXPECT_TRUE(Returned(executor.Run(AddProgram(), AddCall()), {{11, 12}}));
}

TEST_P(OpenClTest, HonoursTheKernelsOwnRequirements) {
  const v1::Program program = MakeProgram("k", R"(
    __attribute__((reqd_work_group_size(2, 1, 1)))
    kernel void k(global int* out, local int* tile) { out[get_global_id(0)] = get_local_size(0); })");
  const uint64_t local_bytes = Described().runtimes(0).local_memory_bytes();
  ExecutorProcess executor = Start();
  const auto run = [&](const std::string& launch, uint64_t bytes) {
    return executor.Run(program, MakeCall(launch, {Zeros(4), LocalMemory(bytes)}));
  };
  EXPECT_TRUE(FailedAs(run("global: 4 local: 4", 4), Failure::LAUNCH, "local size 2, not 4"));
  EXPECT_TRUE(FailedAs(run("global: 4", local_bytes + 1), Failure::LAUNCH,
                       absl::StrCat("this device has ", local_bytes)));
  EXPECT_TRUE(Returned(run("global: 4", local_bytes), {{2, 2, 2, 2}}));
  EXPECT_TRUE(FailedAs(executor.Run(MakeProgram("k", "kernel void k(read_only image2d_t i) {}"),
                                    MakeCall("global: 1", {Zeros(4)})),
                       Failure::LAUNCH, "takes an image"));
}

TEST_P(OpenClTest, PrintingRecoversAfterTheOutputFilled) {
  const v1::Program program =
      MakeProgram("k", R"(kernel void k(int n) { printf("job %d says hello\n", n); })");
  ExecutorProcess executor = Start();
  EXPECT_TRUE(Returned(executor.Run(program, MakeCall("global: 2000 local: 1", {Value({1})})), {}));
  EXPECT_EQ(executor.Run(program, MakeCall("global: 1 local: 1", {Value({2})})).printed,
            "job 2 says hello\n");
}

TEST_P(OpenClTest, TheDiskCacheServesOtherProcessesUntilSomethingChanges) {
  v1::Program program =
      MakeProgram("k", "#include \"h\"\nkernel void k(global int* out) { *out = A + B; }",
                  {{"h", "#define A 1\n"}});
  program.add_build_options("-DB=10");
  const v1::Call call = MakeCall("global: 1", {Zeros(1)});
  EXPECT_TRUE(Returned(Start().Run(program, call), {{11}}));
  const auto entries = CacheEntries(cache_);
  ASSERT_EQ(entries.size(), 1);
  fs::remove_all(folder_.path() / "pocl");
  // Compiling would make this folder again.
  fs::remove(cache_ / "scratch");
  ExecutorProcess second = Start();
  EXPECT_TRUE(Returned(second.Run(program, call), {{11}}));
  EXPECT_FALSE(fs::exists(cache_ / "scratch"));
  EXPECT_TRUE(FailedAs(second.Run(program, MakeCall("global: 1", {Value({1, 2})})), Failure::LAUNCH,
                       "takes a buffer"));

  const fs::path entry = entries.begin()->first;
  fs::resize_file(entry, fs::file_size(entry) / 2);
  EXPECT_TRUE(Returned(Start().Run(program, call), {{11}}));
  EXPECT_NE(CacheEntries(cache_), entries);

  program.mutable_files(1)->set_text("#define A 2\n");
  EXPECT_TRUE(Returned(second.Run(program, call), {{12}}));
  program.set_build_options(0, "-DB=20");
  EXPECT_TRUE(Returned(second.Run(program, call), {{22}}));
  EXPECT_EQ(CacheEntries(cache_).size(), 3);
}

TEST_P(OpenClTest, RunsWithoutAUsableCacheFolder) {
  Must(WriteFile(cache_, "a file"));
  EXPECT_TRUE(Returned(Start().Run(AddProgram(), AddCall()), {{11, 12}}));
}

TEST_P(OpenClTest, AMissingDeviceIsTheDevicesFault) {
  ExecutorProcess executor("opencl", 9, cache_, Variables());
  EXPECT_TRUE(FailedAs(executor.Run(AddProgram(), AddCall()), Failure::DEVICE, "has gone"));
}

TEST_P(OpenClTest, AnEndlessKernelReportsItsStart) {
  internal::Execute execute;
  execute.add_kernels("endless");
  *execute.add_programs() =
      MakeProgram("k", "kernel void k(volatile global int* flag) { while (*flag == 0) {} }");
  *execute.mutable_call() = MakeCall("global: 1", {Zeros(1)});
  ExecutorProcess executor = Start();
  const absl::Time deadline = After(absl::Minutes(2));
  Must(executor.channel().Send(execute, deadline));
  internal::Progress progress;
  Must(executor.channel().Receive(progress, deadline));
  EXPECT_TRUE(progress.preparing());
  Must(executor.channel().Receive(progress, deadline));
  EXPECT_TRUE(progress.started());
}

TEST_P(PoclTest, CountsANewShapeAsBuildTime) {
  ExecutorProcess executor = Start();
  EXPECT_TRUE(Returned(executor.Run(AddProgram(), AddCall("global: 2 local: 1")), {{11, 12}}));
  const Outcome other = executor.Run(AddProgram(), AddCall("global: 2 local: 2"));
  EXPECT_TRUE(Returned(other, {{11, 12}}));
  EXPECT_GT(other.done.build_seconds(), 0);
  const Outcome known = executor.Run(AddProgram(), AddCall("global: 1 local: 1"));
  EXPECT_EQ(known.frames, "done");
  EXPECT_EQ(known.done.build_seconds(), 0);
}

TEST_P(PoclPthreadTest, StartsOnlyAfterCompilingANewShape) {
  ExecutorProcess executor = Start();
  internal::Execute execute;
  execute.add_kernels("endless");
  *execute.add_programs() =
      MakeProgram("spin", "kernel void spin(volatile global int* flag) { while (*flag == 0) {} }");
  *execute.mutable_call() = MakeCall("global: 7 local: 7", {Zeros(1)});
  const absl::Time deadline = After(absl::Minutes(2));
  Must(executor.channel().Send(execute, deadline));
  internal::Progress progress;
  while (!progress.started()) Must(executor.channel().Receive(progress, deadline));
  std::string compiled;
  for (const auto& file : fs::recursive_directory_iterator(folder_.path() / "pocl")) {
    absl::StrAppend(&compiled, file.path().string(), "\n");
  }
  EXPECT_THAT(compiled, ::testing::ContainsRegex("spin/7-1-1[^/]*/spin.so\n"));
}

TEST_P(PoclTest, AnOverrunCrashesItsOwnJob) {
  ExecutorProcess executor = Start();
  const Outcome outcome =
      executor.Run(AddProgram(), MakeCall("global: 33", {Zeros(32), Value({1})}));
  EXPECT_EQ(outcome.frames, "need_program preparing started lost");
  EXPECT_NE(executor.AwaitExit().code, 0);
}

TEST_P(PoclTest, UsesABufferOver4GiBInPlace) {
  const uint64_t size_bytes = 4 * kGiB + 4;
  if (Described().runtimes(0).max_buffer_bytes() < size_bytes) {
    GTEST_SKIP() << "this host has too little memory for PoCL to allow such a buffer";
  }
  const Fd file = Must(CreateMemoryFile("large", size_bytes));
  Must(WriteAt(file.get(), 4 * kGiB, ToBytes({41})));
  EXPECT_TRUE(
      Returned(Start().Run(MakeProgram("k", "kernel void k(global int* y) { ++y[1L << 30]; }"),
                           MakeCall("global: 1", {Attached(size_bytes, true)}), {file.get()}),
               {}));
  std::string result(4, '\0');
  Must(ReadAt(file.get(), 4 * kGiB, result));
  EXPECT_EQ(ToInts(result), Ints{42});
  // A copy would have touched every page of the sparse file.
  struct stat info {};
  ASSERT_EQ(fstat(file.get(), &info), 0);
  EXPECT_LT(info.st_blocks * 512, 64 * kMiB);
}

}  // namespace
}  // namespace encke::testing
