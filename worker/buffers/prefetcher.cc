#include "worker/buffers/prefetcher.h"

#include "worker/buffers/job_buffers.h"

namespace encke::worker {

void Prefetcher::Begin(const std::string& key, const v1::JobAssignment& assignment) {
  InputList manifest = InputsToPrefetch(key, assignment);
  std::erase_if(manifest.loads,
                [&](const Input& load) { return path_.cache.Keeps(load.cache_name); });
  if (manifest.loads.empty()) return;
  // One that is waiting for a client must ask again, under this assignment.
  path_.notifier.Notify();
  const auto early = std::make_shared<Early>();
  *early->task->job().mutable_store_grants() = assignment.store_grants();
  for (const Input& load : manifest.loads) {
    if (load.is_transient()) early->transients.push_back(load.cache_name);
  }
  manifest.memory_timeout = absl::ZeroDuration();
  manifest.on_arrival = [this, early](v1::Arrival arrival) {
    arrival.set_early(true);
    const std::lock_guard lock(mutex_);
    early->arrivals.push_back(std::move(arrival));
  };
  const std::lock_guard lock(mutex_);
  if (!jobs_.try_emplace(key, early).second) return;
  const auto gather = [this, early, manifest = std::move(manifest)] {
    if (const std::lock_guard look(mutex_); early->overtaken) return;
    InputGatherer(path_, *early->task, manifest).Gather();
    if (early->task->recalled()) Stop(*early);
  };
  threads_.Add(gather, early->task->recall());
}

void Prefetcher::Overtake(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto found = jobs_.find(key);
  if (found == jobs_.end()) return;
  found->second->overtaken = true;
  path_.notifier.Notify();
}

void Prefetcher::End(const std::string& key, v1::Report& report) {
  const std::lock_guard lock(mutex_);
  const auto ended = jobs_.extract(key);
  if (ended.empty()) return;
  for (const v1::Arrival& arrival : ended.mapped()->arrivals) *report.add_arrivals() = arrival;
  Stop(*ended.mapped());
}

void Prefetcher::Reconsider() {
  const std::lock_guard lock(mutex_);
  std::erase_if(jobs_, [this](const auto& entry) {
    if (path_.assignments.Find(entry.first) != nullptr) return false;
    Stop(*entry.second);
    return true;
  });
}

void Prefetcher::Stop(const Early& early) {
  early.task->Recall();
  for (const std::string& name : early.transients) path_.cache.DropIfIdle(name);
}

}  // namespace encke::worker
