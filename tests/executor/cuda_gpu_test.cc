// Tests of the CUDA executor that need a real GPU.
#include "base/files.h"
#include "base/mapping.h"
#include "tests/executor/harness.h"

namespace encke::testing {
namespace {

class CudaGpuTest : public ::testing::Test {
 protected:
  void SetUp() override {
    const internal::Discovery discovery = DiscoverWith("cuda", {});
    if (discovery.devices().empty()) GTEST_SKIP() << "no NVIDIA GPU. " << discovery.problem();
    runtime_ = discovery.devices(0).runtimes(0);
    if (!runtime_.cannot_build().empty()) GTEST_SKIP() << runtime_.cannot_build();
  }

  ExecutorProcess Start() const { return {"cuda", 0, folder_.path(), {}}; }

  TemporaryFolder folder_ = Must(TemporaryFolder::Create());
  v1::Runtime runtime_;
};

TEST_F(CudaGpuTest, UsesAllOfTheSharedMemory) {
  const v1::Program program = MakeProgram("k<3>", R"(
    template <int N> __global__ void k(int* out, int last) {
      __shared__ int fixed[256];
      extern __shared__ int tile[];
      fixed[threadIdx.x] = N;
      tile[last - threadIdx.x] = threadIdx.x;
      __syncthreads();
      out[threadIdx.x] = fixed[1 - threadIdx.x] + tile[last - 1 + threadIdx.x];
    })");
  const auto bytes = static_cast<int32_t>(runtime_.local_memory_bytes() - kKiB);
  const v1::Call call = MakeCall(absl::StrCat("global: 2 local: 2 shared_bytes: ", bytes),
                                 {Zeros(2), Value({bytes / 4 - 1})});
  EXPECT_TRUE(Returned(Start().Run(program, call), {{4, 3}}));
}

TEST_F(CudaGpuTest, EveryJobStartsAfresh) {
  v1::Program program = MakeProgram("k", R"(
    namespace ns { __constant__ int table[1] = {10}; }
    __device__ int runs;
    __global__ void k(int* out) { *out = ns::table[*out] + ++runs; printf("got %d\n", *out); })");
  program.add_symbols("ns::table");
  const v1::Call plain = MakeCall("global: 1", {Zeros(1)});
  v1::Call with_table = plain;
  with_table.add_symbols()->set_name("ns::table");
  with_table.mutable_symbols(0)->set_data(ToBytes({20}));
  ExecutorProcess executor = Start();
  EXPECT_TRUE(Returned(executor.Run(program, with_table), {{21}}));
  EXPECT_EQ(executor.Run(program, plain).printed, "got 11\n");
}

TEST_F(CudaGpuTest, ReachesTheEndOfABufferOver4GiB) {
  const uint64_t size_bytes = 4 * kGiB + 4;
  if (runtime_.max_buffer_bytes() < 2 * size_bytes) GTEST_SKIP() << "the GPU is too small";
  const Fd file = Must(CreateMemoryFile("large", size_bytes));
  Must(WriteAt(file.get(), 4 * kGiB, ToBytes({41})));
  EXPECT_TRUE(
      Returned(Start().Run(MakeProgram("k", "__global__ void k(int* y) { ++y[1L << 30]; }"),
                           MakeCall("global: 1", {Attached(size_bytes, true)}), {file.get()}),
               {}));
  std::string result(4, '\0');
  Must(ReadAt(file.get(), 4 * kGiB, result));
  EXPECT_EQ(ToInts(result), Ints{42});
}

TEST_F(CudaGpuTest, AFaultIsTheKernelsAndANewExecutorWorks) {
  const v1::Program program = MakeProgram("k", "__global__ void k(int* out) { *out = 7; }");
  ExecutorProcess executor = Start();
  EXPECT_TRUE(FailedAs(executor.Run(program, MakeCall("global: 1", {})), v1::Failure::LAUNCH,
                       "takes 1 argument"));
  EXPECT_TRUE(
      FailedAs(executor.Run(program, MakeCall("global: 1", {Proto<v1::Binding>("null: true")})),
               v1::Failure::CRASH, "CUDA_ERROR_ILLEGAL_ADDRESS"));
  EXPECT_TRUE(Returned(Start().Run(program, MakeCall("global: 1", {Zeros(1)})), {{7}}));
}

}  // namespace
}  // namespace encke::testing
