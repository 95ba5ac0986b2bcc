// encke-bench-busy [--quick]: how busy a chain of 1 ms kernels keeps each of this host's devices,
// beside the same launches made directly, and what a context's launch costs.
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <future>
#include <numeric>

#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/process.h"
#include "base/status.h"
#include "base/units.h"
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
  // For the context's memory.
  int tiny_launches;
};

// The kernel uses only the start of each, but a checkpoint cannot know that.
constexpr uint64_t kResidentElements = 32 * kMiB / sizeof(uint32_t);

absl::Status CheckChurned(uint32_t got, int64_t rounds) {
  uint32_t x = kChurnElements - 1;
  for (int64_t i = 0; i < rounds; ++i) x = (x ^ (x >> 7)) * 1664525U + 1013904223U;
  return got == x ? absl::OkStatus() : absl::InternalError("the result is wrong");
}

std::vector<uint32_t> FirstValues() {
  std::vector<uint32_t> first(kChurnElements);
  std::iota(first.begin(), first.end(), 0);
  return first;
}

// Two arrays in a context with default options, and so with checkpoints.
class ResidentChurn {
 public:
  static absl::StatusOr<ResidentChurn> Open(client::Client& pool, const client::Kernel& kernel,
                                            const std::string& device, uint64_t elements) {
    ENCKE_ASSIGN(client::Context context,
                 pool.OpenContext({.require = {"device=" + device}, .no_port = true}));
    ENCKE_ASSIGN(client::DeviceArray in, context.Zeros<uint32_t>({elements}));
    ENCKE_ASSIGN(client::DeviceArray out, context.Zeros<uint32_t>({elements}));
    return ResidentChurn(std::move(context), kernel, std::move(in), std::move(out));
  }

  // Returns the seconds for that many launches, one call each, on this many groups.
  absl::StatusOr<double> Time(int32_t rounds, int launches, uint64_t groups) {
    ENCKE_ASSIGN(const client::DeviceArray used, in_.Slice(0, kChurnElements));
    std::vector<uint32_t> values = FirstValues();
    // The checked element is the last, so it takes the place of the last that is computed.
    std::swap(values.back(), values[groups * kChurnGroup - 1]);
    ENCKE_TRY(context_.Write(used, client::Array::View(values)).status());
    ENCKE_TRY(context_.Finish(After(kBusyTimeout)));
    const absl::Time start = Now();
    for (int launch = 0; launch < launches; ++launch, std::swap(in_, out_)) {
      client::Request request(kernel_);
      request.Grid({groups}).Block({kChurnGroup});
      ENCKE_TRY(
          context_.Launch(request.Arg("in", in_).Arg("out", out_).Arg("rounds", rounds)).status());
    }
    ENCKE_ASSIGN(const client::DeviceArray last, in_.Slice(groups * kChurnGroup - 1, 1));
    ENCKE_ASSIGN(const client::Array result, context_.Read(last, After(kBusyTimeout)));
    const double seconds = SecondsSince(start);
    ENCKE_ASSIGN(const std::span<const uint32_t> got, result.As<uint32_t>());
    ENCKE_TRY(CheckChurned(got[0], int64_t{rounds} * launches));
    return seconds;
  }

  uint64_t checkpoints() const { return context_.statistics().checkpoints; }

 private:
  ResidentChurn(client::Context context, client::Kernel kernel, client::DeviceArray in,
                client::DeviceArray out)
      : context_(std::move(context)),
        kernel_(std::move(kernel)),
        in_(std::move(in)),
        out_(std::move(out)) {}

  client::Context context_;
  client::Kernel kernel_;
  client::DeviceArray in_;
  client::DeviceArray out_;
};

class Churn {
 public:
  Churn(client::Client& pool, client::Kernel kernel, std::string device, int32_t rounds)
      : pool_(pool), kernel_(std::move(kernel)), device_(std::move(device)), rounds_(rounds) {}

  // Returns the seconds for that many launches, either as one job or as a job for each.
  absl::StatusOr<double> Time(int launches, bool one_job) {
    ENCKE_ASSIGN(client::Buffer buffer, pool_.Put(client::Array::Of(FirstValues())));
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
    return CheckChurned(got.back(), int64_t{rounds_} * launches);
  }

  client::Client& pool_;
  const client::Kernel kernel_;
  const std::string device_;
  const int32_t rounds_;
};

double ResidentMebibytes(const std::string& process) {
  std::ifstream statm("/proc/" + process + "/statm");
  double pages = 0;
  statm >> pages >> pages;
  return pages * static_cast<double>(getpagesize()) / kMiB;
}

// Launches that do almost nothing show the cost of a launch itself.
absl::Status MeasureTinyLaunches(const LocalPool& local, client::Client& pool,
                                 const client::Kernel& kernel, const std::string& device,
                                 int launches) {
  const std::string worker = absl::StrCat(local.worker("host").process().id());
  for (const uint64_t elements : {uint64_t{kChurnElements}, kResidentElements}) {
    ENCKE_ASSIGN(ResidentChurn churn, ResidentChurn::Open(pool, kernel, device, elements));
    absl::PrintF("  tiny launches on %s:", FormatBytes(2 * elements * sizeof(uint32_t)));
    double seconds = 0;
    std::string memory;
    for (int quarter = 0; quarter < 4; ++quarter) {
      ENCKE_ASSIGN(const double more, churn.Time(1, launches / 4, 1));
      seconds += more;
      absl::StrAppendFormat(&memory, " %.0f+%.0f", ResidentMebibytes("self"),
                            ResidentMebibytes(worker));
    }
    absl::PrintF(" %.1f us each; MiB in the client and the worker after each %d:%s\n",
                 1e6 * seconds / launches, launches / 4, memory);
  }
  return absl::OkStatus();
}

// The jobs are so far apart that the context believes that it has the device to itself.
absl::Status MeasureWait(client::Client& pool, const client::Kernel& kernel,
                         const std::string& device, ResidentChurn& busy, int32_t rounds, int jobs) {
  client::Request request(kernel);
  request.Grid({1}).Block({kChurnGroup}).Zeros("in", {kChurnGroup}).Like("out", "in");
  request.Arg("rounds", 1).Require("device=" + device).NoPort();
  std::vector<double> waits;
  for (int job = 0; job < jobs; ++job) {
    auto launches = std::async(
        std::launch::async, [&] { return busy.Time(rounds, 1300, kChurnElements / kChurnGroup); });
    absl::SleepFor(absl::Milliseconds(1100));
    ENCKE_ASSIGN(const client::Result result, pool.Run(request, After(kBusyTimeout)));
    ENCKE_TRY(result.Find("out").status());
    waits.push_back(result.job.times().wait());
    ENCKE_TRY(launches.get().status());
  }
  std::ranges::sort(waits);
  absl::PrintF("  a job waits %.1f ms behind the busy context\n", 1e3 * waits[waits.size() / 2]);
  return absl::OkStatus();
}

absl::Status Measure(client::Client& pool, const client::Kernel& kernel, const v1::Device& device,
                     bool cuda, Effort effort) {
  ENCKE_ASSIGN(const DirectLauncher direct, cuda ? DirectCuda(device.name(), kCudaChurn)
                                                 : DirectOpenCl(device.name(), kOpenClChurn));
  double estimate = 16;
  for (int trial = 0; trial < 8; ++trial) {
    ENCKE_ASSIGN(const double seconds, direct(static_cast<int32_t>(estimate), 20));
    estimate = std::clamp(estimate * kKernelSeconds * 20 / seconds, 1.0, kMostRounds);
  }
  const auto rounds = static_cast<int32_t>(estimate);
  constexpr uint64_t kGroups = kChurnElements / kChurnGroup;
  Churn churn(pool, kernel, device.id(), rounds);
  ENCKE_TRY(churn.Time(20, /*one_job=*/false).status());
  ENCKE_ASSIGN(ResidentChurn resident,
               ResidentChurn::Open(pool, kernel, device.id(), kResidentElements));
  ENCKE_TRY(resident.Time(rounds, 20, kGroups).status());
  std::array<std::vector<double>, 4> seconds;
  for (int repetition = 0; repetition < effort.repetitions; ++repetition) {
    ENCKE_ASSIGN(seconds[1].emplace_back(), resident.Time(rounds, effort.launches, kGroups));
    ENCKE_ASSIGN(seconds[0].emplace_back(), direct(rounds, effort.launches));
    ENCKE_ASSIGN(seconds[2].emplace_back(), churn.Time(effort.launches, /*one_job=*/true));
    ENCKE_ASSIGN(seconds[3].emplace_back(), churn.Time(effort.launches, /*one_job=*/false));
  }
  absl::PrintF("%s through %s, %d kernels in a chain\n", device.name(), cuda ? "CUDA" : "OpenCL",
               effort.launches);
  const std::array ways = {"launched directly", "a context of 64 MiB", "one job with Repeat",
                           "a job for each"};
  for (size_t way = 0; way < ways.size(); ++way) {
    // The ways take turns, since a host's speed drifts. A median would leave out the checkpoints.
    const double total = std::reduce(seconds[way].begin(), seconds[way].end());
    absl::PrintF("  %-20s %5.0f us each, %3.0f%% of the direct pace\n", ways[way],
                 1e6 * total / effort.repetitions / effort.launches,
                 100 * std::reduce(seconds[0].begin(), seconds[0].end()) / total);
  }
  absl::PrintF("  the context took %d checkpoints\n", resident.checkpoints());
  return MeasureWait(pool, kernel, device.id(), resident, rounds, (effort.repetitions + 2) / 3);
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
      const client::Kernel& kernel = cuda ? for_cuda : for_opencl;
      ENCKE_TRY(Measure(pool, kernel, device, cuda, effort));
      ENCKE_TRY(MeasureTinyLaunches(local, pool, kernel, device.id(), effort.tiny_launches));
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
  const absl::Status status =
      encke::bench::MeasureAll(quick ? Effort{1, 50, 400} : Effort{31, 500, 1'000'000});
  if (!status.ok()) encke::Log(status.message());
  return status.ok() ? 0 : 1;
}
