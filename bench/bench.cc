#include "bench/bench.h"

#include <algorithm>
#include <deque>
#include <map>
#include <numeric>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "base/log.h"
#include "base/process.h"
#include "base/status.h"
#include "base/units.h"
#include "bench/echo.h"
#include "bench/local_pool.h"
#include "client/client.h"

namespace encke::bench {
namespace {

using client::Job;
using client::Result;

constexpr const char* kAddOne = R"(
__kernel void add_one(__global const int* a, __global int* c) {
  const size_t i = get_global_id(0);
  c[i] = a[i] + 1;
})";

constexpr size_t kSmallElements = 4 * kKiB / sizeof(int32_t);
constexpr size_t kBulkElements = 64 * kMiB / sizeof(int32_t);
// Jobs in flight when they are pipelined.
constexpr size_t kWindow = 256;
constexpr int kBulkWarmUps = 2;
constexpr absl::Duration kJobTimeout = absl::Minutes(2);

// Echoes, single jobs and pipelined jobs alternate, so that a change of load affects all three.
struct Effort {
  int rounds;
  int echoes_in_round;
  int singles_in_round;
  int pipelined_in_round;
  int detached;
  int bulk;
};
constexpr Effort kFullEffort{12, 600, 1000, 8000, 6000, 9};
constexpr Effort kQuickEffort{3, 200, 100, 500, 256, 3};

double Quantile(std::vector<double> values, double fraction) {
  std::ranges::sort(values);
  return values[static_cast<size_t>(fraction * static_cast<double>(values.size()))];
}

absl::Status CheckSucceeded(const Result& result) {
  if (result.succeeded()) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("job ", result.job.id(),
                                          " failed: ", result.job.failure().message(), "\n",
                                          result.job.failure().log()));
}

// The input of each job counts up from its own `first`, so that another job's result is wrong.
absl::Status CheckSums(std::span<const int32_t> sums, int32_t first, const Result& result) {
  for (size_t i = 0; i < sums.size(); ++i) {
    const int32_t expected = first + static_cast<int32_t>(i) + 1;
    if (sums[i] == expected) continue;
    return absl::InternalError(absl::StrCat("job ", result.job.id(), " on ", result.job.device(),
                                            " gave c[", i, "] = ", sums[i], ", not ", expected));
  }
  return absl::OkStatus();
}

absl::Status CheckSmall(const Result& result, int32_t first) {
  ENCKE_TRY(CheckSucceeded(result));
  const absl::StatusOr<std::span<const int32_t>> sums = result.Get<int32_t>("c");
  if (!sums.ok() || sums->size() != kSmallElements) {
    return absl::InternalError(
        absl::StrCat("job ", result.job.id(), " did not return ", kSmallElements, " integers"));
  }
  return CheckSums(*sums, first, result);
}

class Workload {
 public:
  Workload(client::Client pool, client::Kernel kernel)
      : pool_(std::move(pool)), kernel_(std::move(kernel)) {}

  // Appends each job's time to `seconds`.
  absl::Status OneAtATime(int count, std::vector<double>& seconds) {
    for (int i = 0; i < count; ++i) {
      const client::Request request = NextSmall();
      const absl::Time start = Now();
      ENCKE_ASSIGN(const Result result, pool_.Run(request, start + kJobTimeout));
      seconds.push_back(SecondsSince(start));
      ENCKE_TRY(CheckSmall(result, first_));
      ++singles_by_device_[result.job.device()];
    }
    return absl::OkStatus();
  }

  // Returns the total time in seconds.
  absl::StatusOr<double> Pipelined(int count, bool detached) {
    struct InFlight {
      Job job;
      int32_t first;
      bool awaits_acknowledgement;
    };
    std::deque<InFlight> window;
    const absl::Time start = Now();
    while (count > 0 || !window.empty()) {
      for (; count > 0 && window.size() < kWindow; --count) {
        client::Request request = NextSmall();
        if (detached) request.Detach();
        ENCKE_ASSIGN(Job job, pool_.Submit(request, After(kJobTimeout)));
        window.push_back({std::move(job), first_, detached});
      }
      const InFlight oldest = std::move(window.front());
      window.pop_front();
      ENCKE_ASSIGN(const Result result, oldest.job.Wait(After(kJobTimeout)));
      if (oldest.awaits_acknowledgement) {
        ENCKE_ASSIGN(Job followed, pool_.Follow(oldest.job.id(), {}, After(kJobTimeout)));
        window.push_back({std::move(followed), oldest.first, false});
      } else {
        ENCKE_TRY(CheckSmall(result, oldest.first));
      }
    }
    return SecondsSince(start);
  }

  // Returns the median time, after untimed jobs that fill the memory pools.
  absl::StatusOr<double> Bulk(int count, std::span<int32_t> a, std::span<int32_t> c) {
    std::vector<double> seconds;
    for (int i = -kBulkWarmUps; i < count; ++i) {
      std::iota(a.begin(), a.end(), ++first_);
      client::Request request = RequestFor(client::Array::View(a), a.size());
      request.Out(client::Output::Into("c", c));
      const absl::Time start = Now();
      ENCKE_ASSIGN(const Result result, pool_.Run(request, start + kJobTimeout));
      if (i >= 0) seconds.push_back(SecondsSince(start));
      ENCKE_TRY(CheckSucceeded(result));
      ENCKE_TRY(CheckSums(c, first_, result));
    }
    return Quantile(seconds, 0.5);
  }

  const std::string& BusiestDevice() const {
    return std::ranges::max_element(singles_by_device_, {},
                                    [](const auto& entry) { return entry.second; })
        ->first;
  }

 private:
  client::Request RequestFor(client::Array a, size_t elements) const {
    client::Request request(kernel_);
    request.Global({elements}).Arg("a", std::move(a)).Zeros("c", {elements});
    return request;
  }

  client::Request NextSmall() {
    std::vector<int32_t> a(kSmallElements);
    std::iota(a.begin(), a.end(), ++first_);
    return RequestFor(client::Array::Of(std::move(a)), kSmallElements);
  }

  client::Client pool_;
  client::Kernel kernel_;
  // The first element of the latest input.
  int32_t first_ = 0;
  std::map<std::string, int> singles_by_device_;
};

absl::StatusOr<Report> Measure(Workload& workload, const rpc::Address& echo, const Effort& effort) {
  // Warm up, so that the kernel is built on every device that pipelined jobs reach.
  std::vector<double> singles;
  ENCKE_TRY(workload.OneAtATime(1, singles));
  ENCKE_TRY(workload.Pipelined(effort.pipelined_in_round, false).status());
  ENCKE_TRY(workload.OneAtATime(effort.singles_in_round, singles));
  singles.clear();

  std::vector<double> echoes;
  double pipelined_seconds = 0;
  for (int round = 0; round < effort.rounds; ++round) {
    ENCKE_ASSIGN(const std::vector<double> trips, TimeEcho(echo, effort.echoes_in_round));
    echoes.insert(echoes.end(), trips.begin(), trips.end());
    ENCKE_TRY(workload.OneAtATime(effort.singles_in_round, singles));
    ENCKE_ASSIGN(const double seconds, workload.Pipelined(effort.pipelined_in_round, false));
    pipelined_seconds += seconds;
  }
  std::vector<int32_t> a(kBulkElements);
  std::vector<int32_t> c(kBulkElements);
  ENCKE_ASSIGN(const double bulk_seconds, workload.Bulk(effort.bulk, a, c));
  ENCKE_ASSIGN(const auto shared_a, client::SharedArray<int32_t>::Zeros(kBulkElements));
  ENCKE_ASSIGN(const auto shared_c, client::SharedArray<int32_t>::Zeros(kBulkElements));
  ENCKE_ASSIGN(const double shared_seconds, workload.Bulk(effort.bulk, shared_a, shared_c));
  ENCKE_ASSIGN(const double detached_seconds, workload.Pipelined(effort.detached, true));

  Report report{.p50_us = 1e6 * Quantile(singles, 0.5),
                .p99_us = 1e6 * Quantile(singles, 0.99),
                .jobs_per_s = effort.rounds * effort.pipelined_in_round / pipelined_seconds,
                .detached_jobs_per_s = effort.detached / detached_seconds,
                .bulk_ms = 1e3 * bulk_seconds,
                .shared_bulk_ms = 1e3 * shared_seconds,
                .echo_us = 1e6 * Quantile(echoes, 0.5),
                .device = workload.BusiestDevice()};
  report.p50_round_trips = report.p50_us / report.echo_us;
  report.round_trips_per_job = 1e6 / report.jobs_per_s / report.echo_us;
  return report;
}

absl::StatusOr<rpc::Address> FirstAddress(const std::string& list) {
  ENCKE_ASSIGN(const std::vector<rpc::Address> addresses, rpc::ParseAddresses(list, true));
  return addresses.front();
}

}  // namespace

absl::StatusOr<Report> Run(const Options& options) {
  const std::filesystem::path program =
      options.program.empty() ? InstallPrefix() / "bin/encke" : options.program;
  client::Options connection{options.brokers, options.insecure, options.tcp_only, options.token};
  std::optional<LocalPool> own_pool;
  if (options.brokers.empty()) {
    ENCKE_ASSIGN(LocalPool started, LocalPool::Start({.program = program,
                                                      .tcp = options.tcp || options.tcp_only,
                                                      .tcp_only = options.tcp_only}));
    ENCKE_TRY(own_pool.emplace(std::move(started)).StartWorker("bench"));
    connection = own_pool->client_options();
  }
  ENCKE_ASSIGN(client::Client pool, client::Client::Connect(connection));
  ENCKE_ASSIGN(client::Kernel kernel, pool.Load({.path = "add_one.cl", .text = kAddOne}));
  Workload workload(std::move(pool), std::move(kernel));

  ENCKE_ASSIGN(const rpc::Address broker, FirstAddress(connection.brokers));
  ENCKE_ASSIGN(const ScratchFolder folder, ScratchFolder::Create());
  const std::string listen =
      broker.is_tcp() ? "127.0.0.1:0" : "unix:" + (folder.path() / "socket").string();
  ENCKE_ASSIGN(const Daemon echo_server, Daemon::Start({program, {"bench", "--serve-echo", listen}},
                                                       folder.path() / "echo.log"));
  ENCKE_ASSIGN(const std::string bound, echo_server.AwaitAddress());
  ENCKE_ASSIGN(const rpc::Address echo, FirstAddress(bound));
  return Measure(workload, echo, options.quick ? kQuickEffort : kFullEffort);
}

absl::Status ServeEcho(const std::string& address) {
  ENCKE_ASSIGN(const rpc::Address parsed, FirstAddress(address));
  return ServeEcho(parsed,
                   [](const rpc::Address& bound) { Log("listening on ", bound.ToString()); });
}

}  // namespace encke::bench
