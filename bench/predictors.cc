// Benchmarks predictions and fits, with full models of eight kernels on four kinds of device.
#include <benchmark/benchmark.h>

#include <ctime>
#include <random>

#include "absl/strings/str_cat.h"
#include "predictors/model_set.h"
#include "predictors/record.h"

namespace encke::predictors {
namespace {

constexpr int kKernels = 8;
constexpr int kDevices = 4;
constexpr size_t kQueries = 256;

class TrainedModels {
 public:
  TrainedModels() {
    for (int kernel = 0; kernel < kKernels; ++kernel) {
      // The first kernel has not run on the last device.
      for (int device = 0; device < kDevices - (kernel == 0 ? 1 : 0); ++device) {
        v1::Model& model = models.emplace_back();
        model.set_kernel(KernelName(kernel));
        model.set_device(SpecOf(device).id);
        model.set_hardware(SpecOf(device).hardware);
        for (int i = 0; i < kMaxSampledRuns; ++i) AddRun(model, device);
        model_set.Learn(model);
      }
    }
  }

  static std::string KernelName(int number) {
    return absl::StrCat(absl::Hex(number, absl::kZeroPad20));
  }

  static DeviceSpec SpecOf(int number) {
    v1::Device device;
    device.set_id(absl::StrCat("worker", number, "/gpu0"));
    device.set_name(absl::StrCat("An accelerator with a name of the usual length, model ", number));
    return DeviceSpec::Of(device);
  }

  // A matrix product, with an argument that does not matter.
  v1::Workload Draw() {
    v1::Workload workload;
    for (int i = 0; i < 4; ++i) workload.add_scalars(16 << random_() % 8 | random_() % 16);
    workload.set_work_items(workload.scalars(0) * workload.scalars(1));
    workload.set_bytes(4 * workload.scalars(2) * (workload.scalars(0) + workload.scalars(1)));
    return workload;
  }

  void AddRun(v1::Model& model, int device) {
    const v1::Workload workload = Draw();
    const double work = static_cast<double>(workload.work_items()) * workload.scalars(2);
    const double noise = 1 + static_cast<double>(random_() % 100) / 1000;
    Record(model, workload, (10e-6 + work * 1e-11 * (1 + device)) * noise);
  }

  ModelSet model_set;
  std::vector<v1::Model> models;

 private:
  std::mt19937 random_;
};

// Times the whole prediction, from a request's workload to the time and its interval.
void Predict(benchmark::State& state, int kernel, int device) {
  TrainedModels trained;
  std::vector<v1::Workload> queries(kQueries);
  for (v1::Workload& query : queries) query = trained.Draw();
  const std::string name = TrainedModels::KernelName(kernel);
  const DeviceSpec spec = TrainedModels::SpecOf(device);
  size_t next = 0;
  const auto predict = [&] {
    return trained.model_set.Predict(name, spec, Size::Of(queries[next++ % kQueries]),
                                     absl::InfiniteFuture());
  };
  state.SetLabel(BasisName(predict().basis));
  for ([[maybe_unused]] auto turn : state) benchmark::DoNotOptimize(predict());
}
BENCHMARK_CAPTURE(Predict, new_size, 0, 0);
BENCHMARK_CAPTURE(Predict, new_device, 0, kDevices - 1);
BENCHMARK_CAPTURE(Predict, new_kernel, kKernels, 0);

void RecordAndRefit(benchmark::State& state) {
  TrainedModels trained;
  const DeviceSpec spec = TrainedModels::SpecOf(0);
  const Size size = Size::Of(trained.Draw());
  v1::Model& model = trained.models[0];
  for ([[maybe_unused]] auto turn : state) {
    trained.AddRun(model, 0);
    trained.model_set.Learn(model);
    benchmark::DoNotOptimize(
        trained.model_set.Predict(model.kernel(), spec, size, absl::InfiniteFuture()));
  }
}
BENCHMARK(RecordAndRefit);

double ThreadMilliseconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return absl::ToDoubleMilliseconds(absl::DurationFromTimespec(time));
}

// The longest that the predictors block the broker's loop, in CPU time: for a new broker's first
// decision, and then for each run's report together with the next decision.
void HoldUp(benchmark::State& state, bool defer) {
  TrainedModels trained;
  ModelSet& model_set = trained.model_set;
  if (defer) model_set.DeferLongFits();
  const auto decide = [&] {
    const Size size = Size::Of(trained.Draw());
    for (int device = 0; device < kDevices; ++device) {
      benchmark::DoNotOptimize(model_set.Predict(TrainedModels::KernelName(0),
                                                 TrainedModels::SpecOf(device), size,
                                                 absl::InfiniteFuture()));
    }
  };
  double start = ThreadMilliseconds(), longest = 0;
  decide();
  state.counters["first_ms"] = ThreadMilliseconds() - start;
  for (int turn = 0; state.KeepRunning(); ++turn) {
    const int device = turn % (kDevices - 1);
    trained.AddRun(trained.models[device], device);
    start = ThreadMilliseconds();
    model_set.Learn(trained.models[device]);
    decide();
    if (const auto fit = model_set.BeginFit(FitPriority::kUnused)) {
      const double paused = ThreadMilliseconds();
      FitResult result = Fit(fit->input);
      start += ThreadMilliseconds() - paused;
      model_set.EndFit(std::move(result));
    }
    longest = std::max(longest, ThreadMilliseconds() - start);
  }
  state.counters["longest_later_ms"] = longest;
}
BENCHMARK_CAPTURE(HoldUp, on_the_loop, false)->Iterations(200);
BENCHMARK_CAPTURE(HoldUp, deferred, true)->Iterations(200);

}  // namespace
}  // namespace encke::predictors
