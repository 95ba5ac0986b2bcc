#include "worker/devices/calibrator.h"

#include <algorithm>
#include <bit>

#include "absl/cleanup/cleanup.h"
#include "base/log.h"
#include "base/mapping.h"
#include "base/status.h"
#include "base/units.h"
#include "predictors/device_spec.h"
#include "proto/runtimes.h"
#include "worker/executors/builtin_kernels.h"

namespace encke::worker {
namespace {

// Four independent chains, so as to measure throughput and not one instruction's latency.
constexpr char kBenchmarkBody[] = R"(
  float a = data[i], b = a + 1, c = a + 2, d = a + 3;
  for (int step = 0; step < steps; ++step) {
    a = a * 0.5f + 1;
    b = b * 0.5f + 2;
    c = c * 0.5f + 3;
    d = d * 0.5f + 4;
  }
  data[i] = steps == 0 ? a : a + b + c + d;
})";
// Includes the loop's increment and test.
constexpr double kOperationsPerStep = 10;

// Each measurement grows until it takes this long, or reaches its limit.
constexpr double kMinTimedSeconds = 3e-3;
constexpr uint64_t kMaxBenchmarkItems = 8 * kMiB;
// Twice the cache of the largest GPUs.
constexpr uint64_t kMaxGpuItems = 128 * kMiB;
constexpr uint64_t kSaturatingItems = 512 * kKiB;
constexpr uint64_t kBenchmarkGroupSize = 64;
// A GPU cannot start smaller groups as fast as its memory serves them.
constexpr uint64_t kGpuGroupSize = 256;
constexpr int32_t kMaxSteps = 1 << 24;
// A device that hangs keeps the worker's other devices out of the pool for this long.
constexpr absl::Duration kBenchmarkTimeout = absl::Seconds(10);
constexpr absl::Duration kBenchmarkBuildTimeout = absl::Minutes(1);
constexpr absl::Duration kTurnTimeout = absl::Minutes(2);

v1::Program BenchmarkProgram(v1::Api api, const std::string& name) {
  const bool cuda = api == v1::API_CUDA;
  const std::string text = absl::StrCat(
      cuda ? "extern \"C\" __global__ void " : "__kernel void ", name, cuda ? "(" : "(__global ",
      "float* data, int steps) {\n  const int i = ",
      cuda ? "blockIdx.x * blockDim.x + threadIdx.x;" : "get_global_id(0);", kBenchmarkBody);
  return OneFileProgram(api, name, cuda ? "gauge.cu" : "gauge.cl", text);
}

class Benchmark {
 public:
  Benchmark(const v1::Device& device, const v1::Runtime& runtime, Task& task)
      : device_(device), runtime_(runtime), task_(task) {}

  absl::StatusOr<v1::Calibration> Measure(const ExecutorLauncher& launcher,
                                          const std::filesystem::path& cache) && {
    ENCKE_ASSIGN(memory_, CreateMemoryFile("encke-gauge", MaxItems() * sizeof(float)));
    ENCKE_ASSIGN(executor_, ExecutorProcess::Start(launcher, cache));
    ENCKE_TRY(MeasureLaunch());
    ENCKE_ASSIGN(const double serial, MeasureArithmetic(1));
    rates_.set_serial_operations_per_second(serial);
    ENCKE_ASSIGN(const uint64_t items, MeasureMemory());
    // Use few enough work-items that arithmetic, and not memory traffic, takes the time.
    ENCKE_ASSIGN(const double full, MeasureArithmetic(std::clamp(items / (is_gpu() ? 1 : 64),
                                                                 GroupSize(), kSaturatingItems)));
    rates_.set_operations_per_second(std::max(full, serial));
    if (device_.kind() == v1::Device::FPGA) ENCKE_TRY(MeasureReconfiguration());
    if (!predictors::IsPlausible(rates_)) return absl::InternalError("its clock makes no sense");
    return std::move(rates_);
  }

 private:
  struct Timing {
    double run, build, transfer, overhead;
  };

  bool is_gpu() const { return device_.kind() == v1::Device::GPU; }

  uint64_t GroupSize() const {
    return std::bit_floor(std::clamp<uint64_t>(runtime_.max_group_size(), 1,
                                               is_gpu() ? kGpuGroupSize : kBenchmarkGroupSize));
  }

  uint64_t MaxItems() const {
    const uint64_t bytes = std::min(runtime_.max_buffer_bytes(), device_.memory_bytes() / 32);
    return std::bit_floor(std::clamp(bytes / sizeof(float), GroupSize(),
                                     is_gpu() ? kMaxGpuItems : kMaxBenchmarkItems));
  }

  absl::StatusOr<Timing> Launch(uint64_t items, int32_t steps, const char* name = "encke_gauge") {
    internal::Execute message = BuiltinLaunch(name, items, std::min(items, GroupSize()));
    v1::Call& call = *message.mutable_call();
    call.mutable_bindings(0)->mutable_buffer()->set_buffer("attached");
    call.add_bindings()->set_bytes(&steps, sizeof steps);
    const std::array files = {memory_.get()};
    const ExecutorProcess::Job job{message, files, kBenchmarkTimeout,
                                   FixedProgram(BenchmarkProgram(runtime_.api(), name)),
                                   kBenchmarkBuildTimeout};
    const absl::Time start = Now();
    const internal::Done done = executor_->Execute(task_, job).done;
    if (done.has_failure()) return absl::InternalError(done.failure().message());
    Timing timing = {done.run_seconds(), done.build_seconds(), done.transfer_seconds()};
    timing.overhead =
        std::max(0.0, SecondsSince(start) - timing.run - timing.build - timing.transfer);
    return timing;
  }

  // Takes the shortest times, as noise only adds, but the longest build, as just one launch builds.
  absl::StatusOr<Timing> BestOf(int launches, uint64_t items, int32_t steps) {
    Timing best = {INFINITY, 0, INFINITY, INFINITY};
    for (int i = 0; i < launches; ++i) {
      ENCKE_ASSIGN(const Timing one, Launch(items, steps));
      best = {std::min(best.run, one.run), std::max(best.build, one.build),
              std::min(best.transfer, one.transfer), std::min(best.overhead, one.overhead)};
    }
    return best;
  }

  double NetSeconds(const Timing& timing) const {
    return std::max(timing.run - rates_.launch_seconds(), timing.run / 4) + 1e-9;
  }

  absl::Status MeasureLaunch() {
    ENCKE_ASSIGN(const Timing timing, BestOf(12, 1, 0));
    rates_.set_build_seconds(timing.build);
    rates_.set_launch_seconds(std::max(timing.run, 1e-7));
    rates_.set_handling_seconds(timing.overhead + timing.transfer);
    return absl::OkStatus();
  }

  absl::StatusOr<double> MeasureArithmetic(uint64_t items) {
    int32_t steps = 16;
    for (; steps < kMaxSteps; steps *= 4) {
      ENCKE_ASSIGN(const Timing timing, Launch(items, steps));
      if (timing.run > kMinTimedSeconds) break;
    }
    ENCKE_ASSIGN(const Timing timing, BestOf(3, items, steps));
    return static_cast<double>(items) * steps * kOperationsPerStep / NetSeconds(timing);
  }

  // Returns the number of work-items in the largest launch.
  absl::StatusOr<uint64_t> MeasureMemory() {
    const uint64_t most = MaxItems();
    // Start at a size that suits the device's speed, or an emulator would take seconds.
    const auto suitable = static_cast<uint64_t>(rates_.serial_operations_per_second() * 1e-4);
    uint64_t items =
        std::clamp(std::bit_floor(suitable), GroupSize(), std::min(most, kSaturatingItems));
    ENCKE_ASSIGN(Timing timing, BestOf(2, items, 0));
    const double shape = std::min(timing.build, rates_.build_seconds());
    rates_.set_shape_build_seconds(shape);
    rates_.set_build_seconds(rates_.build_seconds() - shape);
    while (timing.run < kMinTimedSeconds && items < most) {
      items = std::min(4 * items, most);
      ENCKE_ASSIGN(timing, BestOf(3, items, 0));
    }
    // Each element is read and written, and is copied to the device and back.
    const auto bytes = static_cast<double>(2 * items * sizeof(float));
    rates_.set_memory_bytes_per_second(bytes / NetSeconds(timing));
    rates_.set_transfer_bytes_per_second(bytes / std::max(timing.transfer, 1e-7));
    return items;
  }

  absl::Status MeasureReconfiguration() {
    ENCKE_TRY(Launch(1, 0, "encke_other_gauge").status());
    ENCKE_ASSIGN(const Timing back, Launch(1, 0));
    rates_.set_reconfigure_seconds(std::max(0.0, back.overhead - rates_.handling_seconds()));
    return absl::OkStatus();
  }

  const v1::Device& device_;
  const v1::Runtime& runtime_;
  Task& task_;
  Fd memory_;
  std::unique_ptr<ExecutorProcess> executor_;
  v1::Calibration rates_;
};

}  // namespace

std::optional<v1::Calibration> Calibrator::Calibrate(const FoundDevice& found,
                                                     const std::filesystem::path& cache,
                                                     Task& task) {
  const auto& runtimes = found.device.runtimes();
  const auto runtime = std::ranges::find(runtimes, "", &v1::Runtime::cannot_build);
  const std::string hardware = schema::Hardware(found.device);
  std::optional<v1::Calibration> known = model_store_.CalibrationOf(hardware);
  if (known || !enabled_ || runtime == runtimes.end()) return known;

  const auto take_turn = [this] { return !busy_.exchange(true); };
  if (absl::IsCancelled(turn_.Await(task, take_turn, After(kTurnTimeout)))) return std::nullopt;
  const absl::Cleanup pass_turn = [this] {
    busy_ = false;
    turn_.Notify();
  };
  // An identical device may have been measured during the wait.
  known = model_store_.CalibrationOf(hardware);
  if (known) return known;
  Log("measuring ", found.device.id(), ", once for its hardware and driver");
  const ExecutorLauncher& launcher = found.launchers[runtime - runtimes.begin()];
  const auto measured = Benchmark(found.device, *runtime, task).Measure(launcher, cache);
  if (measured.ok()) {
    model_store_.SetCalibration(hardware, *measured);
    return *measured;
  }
  if (!task.recalled()) {
    Log(found.device.id(), " could not be calibrated, so it gets only short jobs until it has ",
        "shown its speed: ", measured.status().message());
  }
  return std::nullopt;
}

}  // namespace encke::worker
