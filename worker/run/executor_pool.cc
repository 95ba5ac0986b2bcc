#include "worker/run/executor_pool.h"

#include <algorithm>

#include "base/ids.h"
#include "base/status.h"
#include "proto/runtimes.h"
#include "worker/executors/builtin_kernels.h"

namespace encke::worker {
namespace {

// The position of the device's runtime for that API, or 0 if it has none.
int RuntimeIndex(const v1::Device& device, v1::Api api) {
  const v1::Runtime* runtime = schema::RuntimeFor(device, api);
  for (int index = 0; index < device.runtimes_size(); ++index) {
    if (&device.runtimes(index) == runtime) return index;
  }
  return 0;
}

}  // namespace

absl::StatusOr<ExecutorProcess*> ExecutorPool::Acquire(const Key& key) {
  for (auto other = executors_.begin(); other != executors_.end();) {
    const auto& [other_key, executor] = *other++;
    if (other_key == key) continue;
    // An executor can make room only by freeing its own memory, so the others must have freed
    // theirs.
    if (schema::ServesOneProcess(device_.device) ||
        (executor->holds_memory() && !executor->Spill())) {
      Stop(other_key);
    }
  }
  if (const auto found = executors_.find(key); found != executors_.end()) {
    if (!found->second->needs_replacing()) return found->second.get();
    executors_.erase(found);
  }
  if (executors_.size() >= kMaxExecutors) {
    const auto last_used = [](const auto& entry) { return entry.second->last_used(); };
    Stop(std::ranges::min_element(executors_, {}, last_used)->first);
  }
  const ExecutorLauncher& launcher = device_.launchers[RuntimeIndex(device_.device, key.first)];
  ENCKE_ASSIGN(auto started, ExecutorProcess::Start(launcher, caches_ / Digest(key.second)));
  return (executors_[key] = std::move(started)).get();
}

absl::Status ExecutorPool::RunProbe(v1::Api api, Task& task) {
  if (schema::ServesOneProcess(device_.device)) StopAll();
  const int runtime = RuntimeIndex(device_.device, api);
  // A user's folder is named by a digest, so it never has this name.
  ENCKE_ASSIGN(const auto executor,
               ExecutorProcess::Start(device_.launchers[runtime], caches_ / "probe"));
  return Probe(*executor, device_.device.runtimes(runtime), task);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a reference could be to the erased key.
void ExecutorPool::Stop(Key key) {
  executors_.erase(key);
  on_stop_();
}

void ExecutorPool::StopAll() {
  while (!executors_.empty()) Stop(executors_.begin()->first);
}

absl::Time ExecutorPool::StopIdle(absl::Duration idle) {
  absl::Time next = absl::InfiniteFuture();
  for (auto entry = executors_.begin(); entry != executors_.end();) {
    const auto& [key, executor] = *entry++;
    if (const absl::Time due = executor->last_used() + idle; due > Now()) {
      next = std::min(next, due);
    } else {
      Stop(key);
    }
  }
  return next;
}

void ExecutorPool::SpillAll() {
  for (const auto& [key, executor] : executors_) {
    if (executor->holds_memory()) executor->Spill();
  }
}

void ExecutorPool::Forget(const std::vector<std::string>& names) {
  for (const auto& [key, executor] : executors_) executor->Forget(names);
}

}  // namespace encke::worker
