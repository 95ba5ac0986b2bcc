#include <unistd.h>

#include <deque>
#include <fstream>

#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "base/process.h"
#include "base/status.h"
#include "base/units.h"
#include "bench/local_pool.h"
#include "bench/scale/scale.h"

namespace encke::bench {
namespace {

constexpr const char* kIncrement = R"(
__kernel void increment(__global const int* a, __global int* c) {
  c[get_global_id(0)] = a[get_global_id(0)] + 1;
})";
constexpr size_t kPayloadElements = 16;
constexpr size_t kInFlight = 1024;
constexpr absl::Duration kTimeout = absl::Minutes(2);

class MeasuredPool {
 public:
  static absl::StatusOr<MeasuredPool> Start() {
    ENCKE_ASSIGN(LocalPool local, LocalPool::Start({.program = InstallPrefix() / "bin/encke"}));
    ENCKE_ASSIGN(client::Client pool, client::Client::Connect(local.client_options()));
    ENCKE_ASSIGN(client::Kernel kernel, pool.Load({.path = "increment.cl", .text = kIncrement}));
    return MeasuredPool{std::move(local), std::move(pool), std::move(kernel)};
  }

  // Returns once the broker has acknowledged them all or, if `to_the_end`, they have been fetched.
  absl::Status Submit(size_t count, bool to_the_end) {
    const std::vector<int32_t> a(kPayloadElements, 1);
    client::Request request(kernel);
    request.Global({a.size()}).Arg("a", client::Array::View(a)).Like("c", "a").Detach();
    request.Out(client::Output("c"));
    std::deque<std::pair<client::Job, bool>> window;
    while (count > 0 || !window.empty()) {
      for (; count > 0 && window.size() < kInFlight; --count) {
        ENCKE_ASSIGN(client::Job job, pool.Submit(request, After(kTimeout)));
        window.emplace_back(std::move(job), /*followed=*/false);
      }
      const auto [job, followed] = std::move(window.front());
      window.pop_front();
      ENCKE_ASSIGN(const client::Result result, job.Wait(After(kTimeout)));
      if (followed && !result.succeeded()) return absl::InternalError(result.job.DebugString());
      if (followed || !to_the_end) continue;
      ENCKE_ASSIGN(client::Job again,
                   pool.Follow(job.id(), {client::Output("c")}, After(kTimeout)));
      window.emplace_back(std::move(again), /*followed=*/true);
    }
    return absl::OkStatus();
  }

  uint64_t MemoryBytes() const {
    uint64_t pages = 0;
    uint64_t resident_pages = 0;
    std::ifstream(absl::StrCat("/proc/", local.broker().process().id(), "/statm")) >> pages >>
        resident_pages;
    return resident_pages * getpagesize();
  }

  // The size of the broker's state folder, plus the worker's, which does not grow.
  uint64_t DiskBytes() const {
    uint64_t bytes = 0;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(local.folder())) {
      std::error_code gone;
      const uint64_t size = entry.file_size(gone);
      if (!gone) bytes += size;
    }
    return bytes;
  }

  LocalPool local;
  client::Client pool;
  client::Kernel kernel;
};

}  // namespace

absl::Status MeasureWaitingJobs(size_t jobs) {
  ENCKE_ASSIGN(MeasuredPool pool, MeasuredPool::Start());
  const uint64_t before = pool.MemoryBytes();
  ENCKE_TRY(pool.Submit(jobs, /*to_the_end=*/false));
  const uint64_t payload = kPayloadElements * sizeof(int32_t);
  absl::PrintF("%d waiting jobs: %d bytes of the broker's memory each, beyond a payload of %d\n",
               jobs, (pool.MemoryBytes() - before) / jobs - payload, payload);
  const absl::Time start = Now();
  ENCKE_TRY(pool.local.RestartBroker());
  absl::PrintF("A new broker listens after %.1f s\n", SecondsSince(start));
  return absl::OkStatus();
}

absl::Status MeasureFinishedJobs(size_t jobs) {
  constexpr size_t kSamples = 5;
  ENCKE_ASSIGN(MeasuredPool pool, MeasuredPool::Start());
  ENCKE_TRY(pool.local.StartWorker("one"));
  for (size_t sample = 1; sample <= kSamples; ++sample) {
    ENCKE_TRY(pool.Submit(jobs / kSamples, /*to_the_end=*/true));
    absl::PrintF("%d finished jobs: %s of memory, %s of disk\n", jobs / kSamples * sample,
                 FormatBytes(pool.MemoryBytes()), FormatBytes(pool.DiskBytes()));
  }
  return absl::OkStatus();
}

}  // namespace encke::bench
