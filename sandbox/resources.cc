#include "sandbox/resources.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <fstream>
#include <mutex>

namespace encke::sandbox {
namespace {

#ifdef ENCKE_SANITIZED
constexpr bool kLimitsMemory = false;
#else
constexpr bool kLimitsMemory = true;
#endif

constexpr std::chrono::milliseconds kWatchEvery(20);

// Excludes memory that is shared or mapped from files.
uint64_t OwnResidentBytes() {
  uint64_t size = 0;
  uint64_t resident = 0;
  uint64_t shared = 0;
  std::ifstream("/proc/self/statm") >> size >> resident >> shared;
  return (resident - shared) * getpagesize();
}

}  // namespace

void LimitMemory(uint64_t bytes) {
  rlimit limit{};
  if (!kLimitsMemory || getrlimit(RLIMIT_DATA, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_max, bytes);
  setrlimit(RLIMIT_DATA, &limit);
}

std::jthread WatchGrowth(uint64_t bytes) {
  return std::jthread([maximum = OwnResidentBytes() + bytes](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    while (!never.wait_for(lock, stop, kWatchEvery, [&] { return stop.stop_requested(); })) {
      if (OwnResidentBytes() > maximum) std::_Exit(kOutOfMemory);
    }
  });
}

void VolunteerForOomKiller() { std::ofstream("/proc/self/oom_score_adj") << 1000; }

}  // namespace encke::sandbox
