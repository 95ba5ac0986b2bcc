// encke-bench-busy [--quick]: how busy a chain of 1 ms kernels keeps each of this host's devices,
// beside the same launches made directly.
#include <algorithm>
#include <numeric>

#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/process.h"
#include "base/status.h"
#include "bench/busy/direct.h"
#include "bench/local_pool.h"

namespace encke::bench {
namespace {

constexpr char kOpenClChurn[] = R"(
__kernel void churn(__global const uint* in, __global uint* out, int rounds) {
  uint x = in[get_global_id(0)];
  for (int i = 0; i < rounds; ++i) x = (x ^ (x >> 7)) * 1664525u + 1013904223u;
  out[get_global_id(0)] = x;
})";
constexpr char kCudaChurn[] = R"(
__global__ void churn(const unsigned* in, unsigned* out, int rounds) {
  const int at = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned x = in[at];
  for (int i = 0; i < rounds; ++i) x = (x ^ (x >> 7)) * 1664525u + 1013904223u;
  out[at] = x;
})";
constexpr double kKernelSeconds = 1e-3;
constexpr double kMostRounds = 1 << 20;
constexpr absl::Duration kBusyTimeout = absl::Minutes(2);

struct Effort {
  int repetitions;
  int launches;
};

class Churn {
 public:
  Churn(client::Client& pool, client::Kernel kernel, std::string device, int32_t rounds)
      : pool_(pool), kernel_(std::move(kernel)), device_(std::move(device)), rounds_(rounds) {}

  // Returns the seconds for that many launches, either as one job or as a job for each.
  absl::StatusOr<double> Time(int launches, bool one_job) {
    std::vector<uint32_t> first(kChurnElements);
    std::iota(first.begin(), first.end(), 0);
    ENCKE_ASSIGN(client::Buffer buffer, pool_.Put(client::Array::View(first)));
    const absl::Time start = Now();
    std::optional<client::Job> last;
    for (int job = 0; job < (one_job ? 1 : launches); ++job) {
      client::Request request(kernel_);
      request.Grid({kChurnElements / kChurnGroup}).Block({kChurnGroup}).NoPort();
      request.Arg("in", buffer).Like("out", "in").Arg("rounds", rounds_);
      if (one_job) request.Repeat(launches).Swap("in", "out");
      const char* kept = one_job ? "in" : "out";
      ENCKE_ASSIGN(last, pool_.Submit(request.Require("device=" + device_).Keep(kept)));
      ENCKE_ASSIGN(buffer, last->Kept(kept));
    }
    ENCKE_TRY(last->Wait(After(kBusyTimeout)).status());
    const double seconds = SecondsSince(start);
    ENCKE_TRY(Check(buffer, launches));
    return seconds;
  }

 private:
  absl::Status Check(const client::Buffer& buffer, int launches) {
    ENCKE_ASSIGN(const client::Array array, pool_.Get(buffer));
    ENCKE_ASSIGN(const std::span<const uint32_t> got, array.As<uint32_t>());
    uint32_t x = kChurnElements - 1;
    for (int64_t i = 0; i < int64_t{rounds_} * launches; ++i) {
      x = (x ^ (x >> 7)) * 1664525U + 1013904223U;
    }
    return got.back() == x ? absl::OkStatus() : absl::InternalError("the result is wrong");
  }

  client::Client& pool_;
  const client::Kernel kernel_;
  const std::string device_;
  const int32_t rounds_;
};

double MedianOf(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

absl::Status Measure(client::Client& pool, const client::Kernel& kernel, const v1::Device& device,
                     bool cuda, Effort effort) {
  ENCKE_ASSIGN(const DirectLauncher direct, cuda ? DirectCuda(device.name(), kCudaChurn)
                                                 : DirectOpenCl(device.name(), kOpenClChurn));
  double rounds = 16;
  for (int trial = 0; trial < 8; ++trial) {
    ENCKE_ASSIGN(const double seconds, direct(static_cast<int32_t>(rounds), 20));
    rounds = std::clamp(rounds * kKernelSeconds * 20 / seconds, 1.0, kMostRounds);
  }
  Churn churn(pool, kernel, device.id(), static_cast<int32_t>(rounds));
  ENCKE_TRY(churn.Time(20, /*one_job=*/false).status());
  std::array<std::vector<double>, 3> seconds;
  for (int repetition = 0; repetition < effort.repetitions; ++repetition) {
    ENCKE_ASSIGN(seconds[0].emplace_back(), direct(static_cast<int32_t>(rounds), effort.launches));
    ENCKE_ASSIGN(seconds[1].emplace_back(), churn.Time(effort.launches, /*one_job=*/true));
    ENCKE_ASSIGN(seconds[2].emplace_back(), churn.Time(effort.launches, /*one_job=*/false));
  }
  absl::PrintF("%s through %s, %d kernels in a chain\n", device.name(), cuda ? "CUDA" : "OpenCL",
               effort.launches);
  const std::array ways = {"launched directly", "one job with Repeat", "a job for each"};
  for (size_t way = 0; way < ways.size(); ++way) {
    // A host's speed drifts, so each repetition is compared only with its own direct launches.
    std::vector<double> paces(effort.repetitions);
    std::ranges::transform(seconds[0], seconds[way], paces.begin(), std::divides());
    absl::PrintF("  %-20s %5.0f us each, %3.0f%% of the direct pace\n", ways[way],
                 1e6 * MedianOf(seconds[way]) / effort.launches, 100 * MedianOf(paces));
  }
  return absl::OkStatus();
}

absl::Status MeasureAll(Effort effort) {
  ENCKE_ASSIGN(LocalPool local, LocalPool::Start({.program = InstallPrefix() / "bin/encke"}));
  ENCKE_TRY(local.StartWorker("host"));
  ENCKE_ASSIGN(client::Client pool, client::Client::Connect(local.client_options()));
  // Load both kernels whatever the devices are: tests/gpu/pack records the reader's answers on a
  // host that may have no GPU.
  ENCKE_ASSIGN(const auto for_opencl, pool.Load({.path = "churn.cl", .text = kOpenClChurn}));
  ENCKE_ASSIGN(const auto for_cuda, pool.Load({.path = "churn.cu", .text = kCudaChurn}));
  ENCKE_ASSIGN(const std::vector<v1::Device> devices, pool.ListDevices());
  for (const v1::Device& device : devices) {
    for (const v1::Runtime& runtime : device.runtimes()) {
      const bool cuda = runtime.api() == v1::API_CUDA;
      ENCKE_TRY(Measure(pool, cuda ? for_cuda : for_opencl, device, cuda, effort));
    }
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace encke::bench

int main(int argc, char** argv) {
  const bool quick = argc == 2 && absl::string_view(argv[1]) == "--quick";
  if (argc > 1 && !quick) {
    encke::Log("usage: encke-bench-busy [--quick]");
    return 2;
  }
  using encke::bench::Effort;
  const absl::Status status = encke::bench::MeasureAll(quick ? Effort{1, 50} : Effort{31, 500});
  if (!status.ok()) encke::Log(status.message());
  return status.ok() ? 0 : 1;
}
