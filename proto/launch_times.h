// How long a context's launches have taken lately. Its client and its worker each keep one, to
// bound how much work they queue at once.
#pragma once

#include <bit>
#include <cmath>
#include <optional>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "encke/v1/commands.pb.h"

namespace encke::schema {

class LaunchTimes {
 public:
  // Launches of one kernel share a key if their sizes are within a factor of two.
  static uint64_t KeyOf(const v1::Command::Launch& launch) {
    const v1::Workload& workload = launch.call().workload();
    return absl::Hash<std::tuple<absl::string_view, uint64_t, uint64_t, uint64_t, int>>()(
        {launch.kernel(), std::bit_width(workload.work_items()), workload.group_size(),
         std::bit_width(workload.bytes()), std::ilogb(workload.operations() + 1)});
  }

  // Unset if no such launch has been timed.
  std::optional<double> Find(uint64_t key) const {
    const auto found = seconds_.find(key);
    return found == seconds_.end() ? std::nullopt : std::optional(found->second);
  }

  void Note(uint64_t key, double seconds) {
    constexpr size_t kMaxKeys = 4096;
    if (seconds_.size() == kMaxKeys) seconds_.clear();
    seconds_[key] = seconds;
  }

 private:
  absl::flat_hash_map<uint64_t, double> seconds_;
};

// The time of the completion's launch at this position. 0 if it has none.
inline double LaunchSeconds(const v1::Completion& completion, int position) {
  if (position >= std::min(completion.launch_starts_size(), completion.launch_ends_size()))
    return 0;
  const uint64_t start_ns = completion.launch_starts(position);
  return static_cast<double>(std::max(completion.launch_ends(position), start_ns) - start_ns) *
         1e-9;
}

}  // namespace encke::schema
