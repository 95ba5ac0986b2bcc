#include "bench/chain.h"

#include <cmath>
#include <random>

#include "base/clock.h"
#include "base/process.h"
#include "base/status.h"
#include "bench/local_pool.h"

namespace encke::bench {
namespace {

using Grid = std::vector<float>;

constexpr size_t kSide = 1024;
constexpr absl::Duration kChainTimeout = absl::Minutes(10);

constexpr const char* kSmooth = R"(
__kernel void smooth(__global const float* in, __global float* out) {
  const size_t x = get_global_id(0), y = get_global_id(1), side = get_global_size(0);
  const size_t i = y * side + x;
  const bool border = x == 0 || y == 0 || x == side - 1 || y == side - 1;
  out[i] = border ? in[i] : 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - side] + in[i + side]);
})";

Grid Smoothed(Grid in, int steps) {
  Grid out = in;
  for (int step = 0; step < steps; ++step, in.swap(out)) {
    for (size_t y = 1; y < kSide - 1; ++y) {
      for (size_t i = y * kSide + 1; i < (y + 1) * kSide - 1; ++i) {
        out[i] = 0.2F * (in[i] + in[i - 1] + in[i + 1] + in[i - kSide] + in[i + kSide]);
      }
    }
  }
  return in;
}

class Stencil {
 public:
  Stencil(client::Client pool, client::Kernel kernel)
      : pool_(std::move(pool)), kernel_(std::move(kernel)) {}

  // Builds the kernel on a worker beforehand, so that placement may choose either worker.
  absl::Status WarmUp(const client::Array& start, const std::string& worker) {
    ENCKE_ASSIGN(const auto result, pool_.Run(Step(start).Require("worker=" + worker), deadline_));
    return result.Find("out").status();
  }

  // The reference: each step's result comes back to the client, and goes out again.
  absl::StatusOr<client::Array> RoundTrips(const client::Array& start, int steps) {
    client::Array grid = start;
    for (int step = 0; step < steps; ++step) {
      ENCKE_ASSIGN(const client::Result result, pool_.Run(Step(grid), deadline_));
      ENCKE_ASSIGN(grid, result.Find("out"));
      jobs_.push_back(result.job.id());
    }
    return grid;
  }

  absl::StatusOr<client::Array> Chain(const client::Array& start, int steps) {
    ENCKE_ASSIGN(client::Buffer grid, Put(start));
    for (int step = 0; step < steps; ++step) {
      ENCKE_ASSIGN(const client::Job job, pool_.Submit(Step(grid).Keep("out"), deadline_));
      ENCKE_ASSIGN(grid, job.Kept("out"));
      jobs_.push_back(job.id());
    }
    return pool_.Get(grid, std::nullopt, {.deadline = deadline_});
  }

  absl::StatusOr<client::Array> Loop(const client::Array& start, int steps) {
    ENCKE_ASSIGN(const client::Buffer grid, Put(start));
    client::Request loop = Step(grid);
    loop.Repeat(steps).Swap("in", "out").Out(client::Output("in"));
    ENCKE_ASSIGN(const client::Result result, pool_.Run(loop, deadline_));
    jobs_.push_back(result.job.id());
    return result.Find("in");
  }

  // The bytes moved since the last call, according to the jobs' recorded decisions.
  absl::StatusOr<uint64_t> TakeMovedBytes() {
    uint64_t moved_bytes = std::exchange(put_bytes_, 0);
    for (const std::string& id : std::exchange(jobs_, {})) {
      ENCKE_ASSIGN(const v1::Explanation explanation, pool_.Explain(id));
      // A job that went straight to its device took its grid along, and no rail has counted that.
      if (!explanation.job().reservation().empty()) moved_bytes += kSide * kSide * sizeof(float);
      for (const v1::Decision& decision : explanation.decisions()) {
        for (const v1::Arrival& arrival : decision.arrivals()) {
          for (const auto& rail : arrival.traffic().rails()) moved_bytes += rail.bytes();
        }
      }
    }
    return moved_bytes;
  }

 private:
  template <typename Input>
  client::Request Step(const Input& in) const {
    client::Request request(kernel_);
    request.Global({kSide, kSide}).Arg("in", in).Like("out", "in");
    return request;
  }

  absl::StatusOr<client::Buffer> Put(const client::Array& array) {
    put_bytes_ += array.size_bytes();
    return pool_.Put(array, {.move = {.deadline = deadline_}});
  }

  client::Client pool_;
  client::Kernel kernel_;
  const absl::Time deadline_ = After(kChainTimeout);
  std::vector<std::string> jobs_;
  uint64_t put_bytes_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<ChainRun>> RunChain(const Options& options) {
  if (!options.brokers.empty())
    return Invalid("--chain starts a pool of its own; leave out --broker");
  ENCKE_ASSIGN(LocalPool local,
               LocalPool::Start({.program = options.program.empty() ? InstallPrefix() / "bin/encke"
                                                                    : options.program,
                                 .tcp = options.tcp || options.tcp_only,
                                 .tcp_only = options.tcp_only}));
  ENCKE_ASSIGN(client::Client pool, client::Client::Connect(local.client_options()));
  ENCKE_ASSIGN(client::Kernel kernel, pool.Load({.path = "smooth.cl", .text = kSmooth}));
  Stencil stencil(std::move(pool), std::move(kernel));

  Grid first(kSide * kSide);
  std::mt19937 random(1);
  for (float& cell : first) cell = std::uniform_real_distribution<float>(0, 1)(random);
  const client::Array start = client::Array::View(first);
  for (const char* worker : {"one", "two"}) {
    ENCKE_TRY(local.StartWorker(worker));
    ENCKE_TRY(stencil.WarmUp(start, worker));
  }
  const int steps = options.quick ? 20 : 1000;
  const Grid expected = Smoothed(first, steps);

  std::vector<ChainRun> runs;
  for (const auto& [way, run] : {std::pair("round_trips", &Stencil::RoundTrips),
                                 {"chain", &Stencil::Chain},
                                 {"loop", &Stencil::Loop}}) {
    const absl::Time begun = Now();
    ENCKE_ASSIGN(const client::Array last, (stencil.*run)(start, steps));
    const double seconds = SecondsSince(begun);
    ENCKE_ASSIGN(const std::span<const float> cells, last.As<float>());
    if (!std::ranges::equal(cells, expected,
                            [](float a, float b) { return std::abs(a - b) < 1e-4; })) {
      return absl::InternalError(absl::StrCat("the result of ", way, " is wrong"));
    }
    ENCKE_ASSIGN(const uint64_t moved_bytes, stencil.TakeMovedBytes());
    runs.push_back({way, steps, seconds,
                    static_cast<double>(moved_bytes) / static_cast<double>(start.size_bytes())});
  }
  return runs;
}

}  // namespace encke::bench
