// The kernels that wait for a fit on another thread. Each kernel is queued at most once.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace encke::predictors {

// Most urgent first. kAwaited: a prediction or a query has had to do without the fit. kNewRuns: the
// kernel has run again. kUnused: its model was stored or imported, and may never be needed.
enum class FitPriority { kAwaited, kNewRuns, kUnused };

class FitQueue {
 public:
  // A kernel that is already queued keeps its place, unless the new priority is more urgent.
  void Add(const std::string& kernel, FitPriority priority) {
    const auto known = places_.find(kernel);
    if (known != places_.end() && known->second.first <= priority) return;
    Remove(kernel);
    order_[places_[kernel] = {priority, ++added_}] = kernel;
  }

  void Remove(const std::string& kernel) {
    if (const auto place = places_.extract(kernel)) order_.erase(place.mapped());
  }

  // Whether any kernel is queued with at least this priority.
  bool Has(FitPriority least) const {
    return !order_.empty() && order_.begin()->first.first <= least;
  }

  std::optional<std::string> Take(FitPriority least) {
    if (!Has(least)) return std::nullopt;
    std::string kernel = order_.begin()->second;
    Remove(kernel);
    return kernel;
  }

 private:
  using Place = std::pair<FitPriority, uint64_t>;

  std::map<Place, std::string> order_;
  absl::flat_hash_map<std::string, Place> places_;
  uint64_t added_ = 0;
};

}  // namespace encke::predictors
