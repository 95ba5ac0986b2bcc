#include "broker/placement/tuning_table.h"

#include "broker/changes.h"
#include "proto/schema.h"
#include "proto/tuning.h"

namespace encke::broker {

void TuningTable::Observe(const tuplespace::Change& change) {
  if (!Written(change) && !Gone(change)) return;
  const std::string& key = change.tuple->key();
  if (const auto old = models_.extract(key)) Count(old.mapped(), -1);
  if (Written(change)) Count(models_[key] = schema::Body<v1::TuningModel>(*change.tuple), 1);
}

void TuningTable::Count(const v1::TuningModel& model, int change) {
  for (const v1::TuningModel::Problem& problem : model.problems()) {
    if (!problem.has_best()) continue;
    std::map<std::string, int>& counts = tuned_kernels_[problem.first().kernel()];
    const std::string& kernel = problem.best().configuration().kernel();
    counts[kernel] += change;
    if (counts[kernel] == 0) counts.erase(kernel);
    if (counts.empty()) tuned_kernels_.erase(problem.first().kernel());
  }
}

std::vector<const v1::TuningModel*> TuningTable::WithPrefix(const std::string& prefix) const {
  std::vector<const v1::TuningModel*> found;
  for (auto next = models_.lower_bound(prefix);
       next != models_.end() && next->first.starts_with(prefix); ++next) {
    found.push_back(&next->second);
  }
  return found;
}

const v1::TuningModel::Problem* TuningTable::Find(const std::string& key, uint64_t problem) const {
  const auto found = models_.find(key);
  return found == models_.end() ? nullptr : schema::ProblemIn(found->second, problem);
}

std::vector<std::string> TuningTable::TunedKernelsOf(const std::string& first) const {
  std::vector<std::string> kernels;
  if (const auto found = tuned_kernels_.find(first); found != tuned_kernels_.end()) {
    for (const auto& [kernel, count] : found->second) kernels.push_back(kernel);
  }
  return kernels;
}

}  // namespace encke::broker
