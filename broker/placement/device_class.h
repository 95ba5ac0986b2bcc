// Devices so alike that one verdict on a job holds for all, in the order in which they come free.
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

// In what a cohort's members may differ, of all that a job can ask about.
struct ClassVariation {
  struct Range {
    uint64_t least = UINT64_MAX;
    uint64_t most = 0;

    void Include(uint64_t bytes) { *this = {std::min(least, bytes), std::max(most, bytes)}; }
    // Whether members may fall on different sides of it.
    bool Straddles(double bound) const {
      return least != most && static_cast<double>(least) <= bound &&
             bound <= static_cast<double>(most);
    }
  };

  Range memory_bytes;
  Range buffer_budget_bytes;
  // Of each runtime's largest buffer.
  std::vector<Range> max_buffer_bytes;
  // In lower case.
  std::set<std::string> labels;
};

// By a time, and then by id.
using Ranking = absl::btree_map<std::pair<absl::Time, absl::string_view>, const PoolDevice*>;

class DeviceClass {
 public:
  // A decision records this many candidates, so in a cohort no larger every member is weighed.
  static constexpr size_t kShortlist = 16;

  // Equal for the devices of a cohort. An FPGA is alone in its own, since what it holds matters.
  static std::string KeyOf(const v1::Device& device, bool drained);

  explicit DeviceClass(v1::Device first) : first_(std::move(first)) {}

  // A member's advertisement and free_at stay as they are until it is removed.
  void Add(const PoolDevice& device);
  void Remove(const std::string& id) { members_.erase(id); }
  // Around a change to a member's free_at.
  void Unrank(const PoolDevice& device);
  void Rank(const PoolDevice& device);

  bool large() const { return members_.size() > kShortlist; }
  size_t size() const { return members_.size(); }
  // By id.
  const absl::btree_map<absl::string_view, const PoolDevice*>& members() const { return members_; }
  // Of all that have been members.
  const ClassVariation& variation() const { return variation_; }

  // Gives the members, beginning with those that should be free soonest: the idle ones, and then
  // outwards from `now`, since a job that has overrun is expected to overrun by as much again.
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
