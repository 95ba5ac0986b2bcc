// Puts the pool's runs into the form that the search takes.
#pragma once

#include <optional>
#include <vector>

#include "broker/api/tuning_records.h"
#include "tuning/space.h"

namespace encke::broker {

// The USER/DIGEST/ of a model's key, which the kernel's models for all sizes and hardware share.
std::string KernelPrefixOf(const std::string& key);

// A copy, so that the search can run on another thread.
class SearchInput {
 public:
  // `claimed` are the indexes of configurations that are about to be tried.
  SearchInput(const TuningTable& table, const v1::Request& request, const TuningTarget& target,
              std::vector<uint32_t> claimed, uint64_t max_group_size);

  // The index of the configuration to try next. Unset if none is left.
  std::optional<uint32_t> Suggest(const tuning::Space& space) const;

 private:
  // With an index in place of each row.
  tuning::History own_;
  std::vector<tuning::History> others_;
  std::vector<uint32_t> excluded_;
  uint64_t max_group_size_;
  uint64_t seed_;
};

}  // namespace encke::broker
