// A context's commands on devices with memory of their own, through both executors.
#include "base/files.h"
#include "base/ids.h"
#include "base/mapping.h"
#include "tests/executor/harness.h"

namespace encke::testing {
namespace {

struct CommandDevice {
  const char* label;
  const char* api;
  const char* source;
  // Empty for the real driver, and otherwise an OpenCL runtime or the stand-in for CUDA's.
  const char* library;
};

constexpr char kCudaProbe[] = R"(__global__ void encke_probe(int* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = 3 * i + 1;
})";
constexpr char kOpenClProbe[] =
    "kernel void encke_probe(global int* out) { out[get_global_id(0)] = 3 * get_global_id(0) + 1; "
    "}";
constexpr uint64_t kFakeMemoryBytes = 64 * kKiB;

class CommandsTest : public ::testing::TestWithParam<CommandDevice> {
 protected:
  void SetUp() override {
    const CommandDevice& device = GetParam();
    Environment variables = {{"OCL_ICD_VENDORS", device.library}};
    if (IsFake()) {
      variables = {{"LD_LIBRARY_PATH", InstallPrefix() / device.library},
                   {"FAKE_CUDA_MEMORY", absl::StrCat(kFakeMemoryBytes)}};
    }
    const internal::Discovery found = DiscoverWith(device.api, variables);
    if (found.devices().empty()) GTEST_SKIP() << "there is no " << device.label << " device";
    const std::string& cannot_build = found.devices(0).runtimes(0).cannot_build();
    if (!cannot_build.empty()) GTEST_SKIP() << cannot_build;
    executor_ = std::make_unique<ExecutorProcess>(device.api, 0, folder_.path(), variables);
  }

  static bool IsFake() { return absl::string_view(GetParam().label) == "FakeCuda"; }
  static std::string Range(int memory, int first, int count) {
    return absl::StrCat("{ memory: ", memory, " offset: ", 4 * first, " size_bytes: ", 4 * count,
                        "}");
  }
  static std::string Read(int memory, int first, int count) {
    return "read { data: '' range " + Range(memory, first, count) + "}";
  }
  // Leaves 1, 4, 7 and 10 there.
  std::string Probe(int memory, int first) const {
    return absl::StrCat("launch { kernel: '", Digest(program_.SerializeAsString()), "' ranges ",
                        Range(memory, first, 4), " call { launch { global: 4 local: 2 }",
                        " bindings { written: true buffer { pooled: '' size_bytes: 16 } } } }");
  }
  Outcome Send(const std::vector<std::string>& commands, bool spill = false) {
    internal::Execute execute;
    execute.set_spill(spill);
    v1::CommandBatch& batch = *execute.mutable_commands();
    for (const std::string& command : commands) ParseTextProto(command, *batch.add_commands());
    return executor_->Run({program_}, execute);
  }
  static std::vector<Ints> ReadsOf(const Outcome& outcome) {
    EXPECT_FALSE(outcome.done.has_failure()) << outcome.done.failure().DebugString();
    std::vector<Ints> reads;
    for (const std::string& data : outcome.done.completion().data()) reads.push_back(ToInts(data));
    return reads;
  }

  TemporaryFolder folder_ = Must(TemporaryFolder::Create());
  const v1::Program program_ = MakeProgram("encke_probe", GetParam().source);
  std::unique_ptr<ExecutorProcess> executor_;
};

INSTANTIATE_TEST_SUITE_P(, CommandsTest,
                         ::testing::Values(CommandDevice{"Oclgrind", "opencl", kOpenClProbe,
                                                         "/usr/lib/oclgrind/liboclgrind-rt-icd.so"},
                                           CommandDevice{"FakeCuda", "cuda", kCudaProbe,
                                                         "tests/fake-cuda"},
                                           CommandDevice{"CudaGpu", "cuda", kCudaProbe, ""}),
                         [](const auto& device) { return device.param.label; });

TEST_P(CommandsTest, CopiesAndLaunchesKeepTheirOrder) {
  const Outcome outcome = Send({
      "allocate " + Range(1, 0, 8),
      Read(1, 0, 2),
      Probe(1, 1),
      Read(1, 0, 6),
      R"(write { data: "\x09\0\0\0" range )" + Range(1, 2, 1) + "}",
      "copy { from " + Range(1, 1, 2) + " to " + Range(1, 6, 2) + "}",
      R"(fill { pattern: "\5\0\0\0\6\0\0\0" range )" + Range(1, 0, 4) + "}",
      Read(1, 0, 8),
      Probe(1, 0),
  });
  EXPECT_EQ(ReadsOf(outcome),
            (std::vector<Ints>{{0, 0}, {0, 1, 4, 7, 10, 0}, {5, 6, 5, 6, 10, 0, 1, 9}}));
  EXPECT_EQ(outcome.done.completion().launch_ends_size(), 2);
  EXPECT_EQ(ReadsOf(Send({Read(1, 3, 2)})), (std::vector<Ints>{{10, 10}}));
}

TEST_P(CommandsTest, ArraysSurviveBeingSpilled) {
  // Together they are several times the stand-in's memory.
  constexpr int kInts = kFakeMemoryBytes / 4 / 4;
  std::vector<std::string> writes;
  std::vector<std::string> reads;
  for (int memory = 1; memory <= 12; ++memory) {
    writes.push_back("allocate " + Range(memory, 0, kInts));
    writes.push_back(Probe(memory, memory));
    reads.push_back(Read(memory, memory - 1, 3));
  }
  const Outcome written = Send(writes);
  EXPECT_GT(written.done.resident_bytes(), 0);
  EXPECT_EQ(ReadsOf(Send(reads)), std::vector<Ints>(12, {0, 1, 4}));
  EXPECT_EQ(Send({}, /*spill=*/true).done.resident_bytes(), 0);
  EXPECT_EQ(ReadsOf(Send(reads)), std::vector<Ints>(12, {0, 1, 4}));
}

TEST_P(CommandsTest, ItStopsAtALaunchOnceOthersWantTheDevice) {
  ReadsOf(Send({"allocate " + Range(1, 0, 4)}));
  internal::Execute execute;
  execute.set_launches_ahead(2);
  for (int i = 0; i < 7; ++i)
    ParseTextProto(Probe(1, 0), *execute.mutable_commands()->add_commands());
  const Fd flag = Must(CreateMemoryFile("flag", 1));
  EXPECT_EQ(executor_->Run({program_}, execute, {flag.get()}).done.completion().commands(), 7);
  Must(Mapping::Create(flag.get(), 1)).bytes()[0] = 1;
  const internal::Done done = executor_->Run({program_}, execute, {flag.get()}).done;
  EXPECT_FALSE(done.has_failure());
  EXPECT_EQ(done.completion().commands(), 2);
  EXPECT_EQ(done.completion().launch_ends_size(), 2);
}

TEST_P(CommandsTest, AWrongCommandIsRefusedOnceThoseBeforeItHaveEnded) {
  ReadsOf(Send({"allocate " + Range(1, 0, 4)}));
  for (const std::string& wrong :
       {Read(1, 1, 4), Read(2, 0, 1), Probe(1, 1), "allocate " + Range(1, 0, 1),
        "write { data: 'x' range " + Range(1, 0, 1) + "}", std::string("free: 9"), std::string()}) {
    const Outcome outcome = Send({Probe(1, 0), Read(1, 1, 1), wrong, Probe(1, 0)});
    EXPECT_TRUE(FailedAs(outcome, v1::Failure::LAUNCH, "")) << wrong;
    EXPECT_EQ(outcome.done.completion().commands(), 2);
    EXPECT_EQ(ToInts(outcome.done.completion().data().at(0)), Ints{4});
  }
}

}  // namespace
}  // namespace encke::testing
