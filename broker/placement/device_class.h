// A group of devices so alike that a job's eligibility is evaluated once for all of them.
#pragma once

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/time/time.h"
#include "encke/v1/device.pb.h"

namespace encke::broker {

struct PoolDevice;

// How the members of a device class differ, in the properties that a job can select on.
struct ClassVariation {
  struct Range {
    uint64_t least = UINT64_MAX;
    uint64_t most = 0;

    void Include(uint64_t bytes) { *this = {std::min(least, bytes), std::max(most, bytes)}; }
    // Whether members may fall on different sides of the bound.
    bool Straddles(double bound) const {
      return least != most && static_cast<double>(least) <= bound &&
             bound <= static_cast<double>(most);
    }
  };

  Range memory_bytes;
  Range buffer_budget_bytes;
  // One for each runtime.
  std::vector<Range> max_buffer_bytes;
  // The names of the labels on which members differ, in lower case.
  std::set<std::string> labels;
};

// Devices in order of some time, and then of id.
using Ranking = absl::btree_map<std::pair<absl::Time, absl::string_view>, const PoolDevice*>;

class DeviceClass {
 public:
  // A decision records this many candidates, so a class no larger is evaluated member by member.
  static constexpr size_t kShortlist = 16;

  // Equal for the members of a class. Each FPGA is alone, since its configuration matters.
  static std::string KeyOf(const v1::Device& device, bool drained);

  explicit DeviceClass(v1::Device first) : first_(std::move(first)) {}

  // A member's description must not change until it is removed.
  void Add(const PoolDevice& device);
  void Remove(const std::string& id) { members_.erase(id); }
  // The members by free_at. DevicePool keeps it up to date.
  Ranking& ranking() { return ranking_; }

  bool large() const { return members_.size() > kShortlist; }
  size_t size() const { return members_.size(); }
  // By id.
  const absl::btree_map<absl::string_view, const PoolDevice*>& members() const { return members_; }
  // Covers every device that has ever been a member.
  const ClassVariation& variation() const { return variation_; }

  // Gives the members in the order in which they should come free: the idle ones, and then by the
  // distance of free_at from `now`, since an overdue job is expected to overrun by as much again.
  class SoonestFreeIterator {
   public:
    SoonestFreeIterator(const DeviceClass& device_class, absl::Time now);
    // Null after the last.
    const PoolDevice* Next();

   private:
    const Ranking& ranking_;
    absl::Time now_;
    Ranking::const_iterator idle_, first_busy_, overdue_end_, due_;
  };

 private:
  v1::Device first_;
  ClassVariation variation_;
  absl::btree_map<absl::string_view, const PoolDevice*> members_;
  Ranking ranking_;
};

}  // namespace encke::broker
