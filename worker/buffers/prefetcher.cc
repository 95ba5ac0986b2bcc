#include "worker/buffers/prefetcher.h"

#include "worker/buffers/job_buffers.h"

namespace encke::worker {

void Prefetcher::Begin(const Task& task) {
  InputList list = InputsOf(task);
  for (Input& input : list.inputs) {
    if (input.origin == Input::Origin::kPool) input.cache_name = input.array().buffer();
  }
  std::erase_if(list.inputs, [&](const Input& input) {
    return input.cache_name.empty() || context_.cache.Keeps(input.cache_name);
  });
  if (list.inputs.empty()) return;
  // Wake any prefetch that waits for this job's client, to ask again under the new assignment.
  context_.notifier.Notify();
  const auto prefetch = std::make_shared<Prefetch>();
  *prefetch->task.job().mutable_store_grants() = task.job().store_grants();
  for (const Input& input : list.inputs) {
    if (input.is_transient()) prefetch->transients.push_back(input.cache_name);
  }
  list.memory_timeout = absl::ZeroDuration();
  list.on_arrival = [this, prefetch](v1::Arrival arrival) {
    arrival.set_early(true);
    const std::lock_guard lock(mutex_);
    prefetch->arrivals.push_back(std::move(arrival));
  };
  const std::lock_guard lock(mutex_);
  if (!prefetches_.try_emplace(task.job_key, prefetch).second) return;
  const auto gather = [this, prefetch, list = std::move(list)] {
    if (const std::lock_guard check_lock(mutex_); prefetch->attempt_started) return;
    InputGatherer(context_, prefetch->task, list).Gather();
    if (prefetch->task.recalled()) Cancel(*prefetch);
  };
  threads_.Add(gather, prefetch->task.recall());
}

void Prefetcher::NoteAttemptStarted(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto found = prefetches_.find(key);
  if (found == prefetches_.end()) return;
  found->second->attempt_started = true;
  context_.notifier.Notify();
}

void Prefetcher::End(const std::string& key, v1::Report& report) {
  const std::lock_guard lock(mutex_);
  const auto ended = prefetches_.extract(key);
  if (ended.empty()) return;
  for (const v1::Arrival& arrival : ended.mapped()->arrivals) *report.add_arrivals() = arrival;
  Cancel(*ended.mapped());
}

void Prefetcher::CancelUnassigned() {
  const std::lock_guard lock(mutex_);
  std::erase_if(prefetches_, [this](const auto& entry) {
    if (context_.assignments.Find(entry.first) != nullptr) return false;
    Cancel(*entry.second);
    return true;
  });
}

void Prefetcher::Cancel(Prefetch& prefetch) {
  prefetch.task.Recall();
  for (const std::string& name : prefetch.transients) context_.cache.DropIfIdle(name);
}

}  // namespace encke::worker
