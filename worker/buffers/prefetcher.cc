#include "worker/buffers/prefetcher.h"

#include "worker/buffers/job_buffers.h"

namespace encke::worker {

void Prefetcher::Begin(const std::string& key, const v1::Assignment& assignment) {
  Manifest manifest = InputsToPrefetch(key, assignment);
  std::erase_if(manifest.loads,
                [&](const Load& load) { return path_.shelf.Keeps(load.shelf_name); });
  if (manifest.loads.empty()) return;
  // One that is waiting for a client must ask again, under this assignment.
  path_.bell.Ring();
  const auto early = std::make_shared<Early>();
  *early->task->assignment.mutable_store_grants() = assignment.store_grants();
  for (const Load& load : manifest.loads) {
    if (load.is_parcel()) early->parcels.push_back(load.shelf_name);
  }
  manifest.memory_patience = absl::ZeroDuration();
  manifest.on_arrival = [this, early](v1::Arrival arrival) {
    arrival.set_early(true);
    const std::lock_guard lock(mutex_);
    early->arrivals.push_back(std::move(arrival));
  };
  const std::lock_guard lock(mutex_);
  if (!jobs_.try_emplace(key, early).second) return;
  crew_.Add(early->task, [this, early, manifest = std::move(manifest)]() mutable {
    if (const std::lock_guard look(mutex_); early->overtaken) return;
    Cargo(path_, *early->task, std::move(manifest)).Gather();
    if (early->task->recalled()) Stop(*early);
  });
}

void Prefetcher::Overtake(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto found = jobs_.find(key);
  if (found == jobs_.end()) return;
  found->second->overtaken = true;
  path_.bell.Ring();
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
    if (path_.holdings.Find(entry.first) != nullptr) return false;
    Stop(*entry.second);
    return true;
  });
}

void Prefetcher::Stop(const Early& early) {
  early.task->Recall();
  for (const std::string& name : early.parcels) path_.shelf.DropIfIdle(name);
}

}  // namespace encke::worker
