#include "broker/placement/device_class.h"

#include <algorithm>
#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "broker/placement/device_pool.h"

namespace encke::broker {
namespace {

// Hosts of one make report slightly different sizes. Those within an eighth or so stay together.
uint64_t Coarsely(uint64_t bytes) {
  const int dropped = std::max<int>(std::bit_width(bytes), 4) - 4;
  return bytes >> dropped << dropped;
}

void Widen(Variety::Range& range, uint64_t bytes) {
  range = {std::min(range.least, bytes), std::max(range.most, bytes)};
}

void AddUnsharedLabels(const v1::Device& one, const v1::Device& other, Variety& variety) {
  for (const auto& [label, value] : one.labels()) {
    const auto found = other.labels().find(label);
    if (found == other.labels().end() || found->second != value) {
      variety.labels.insert(absl::AsciiStrToLower(label));
    }
  }
}

}  // namespace

std::string Cohort::KeyOf(const v1::Device& device, bool drained) {
  if (device.kind() == v1::Device::FPGA) return "fpga " + device.id();
  v1::Device common;
  common.set_kind(device.kind());
  common.set_name(device.name());
  common.set_state(device.state());
  common.set_state_reason(device.state_reason());
  common.set_compute_units(device.compute_units());
  common.set_memory_bytes(Coarsely(device.memory_bytes()));
  common.set_buffer_budget_bytes(Coarsely(device.buffer_budget_bytes()));
  *common.mutable_runtimes() = device.runtimes();
  for (v1::Runtime& runtime : *common.mutable_runtimes()) {
    runtime.set_max_buffer_bytes(Coarsely(runtime.max_buffer_bytes()));
  }
  return absl::StrCat(drained ? "drained " : "open ", common.SerializeAsString());
}

Cohort::Cohort(const v1::Device& first)
    : first_(first),
      variety_{.memory_bytes = {first.memory_bytes(), first.memory_bytes()},
               .buffer_budget_bytes = {first.buffer_budget_bytes(), first.buffer_budget_bytes()}} {
  for (const v1::Runtime& runtime : first.runtimes()) {
    variety_.max_buffer_bytes.push_back({runtime.max_buffer_bytes(), runtime.max_buffer_bytes()});
  }
}

void Cohort::Add(const PoolDevice& device) {
  const v1::Device& advert = device.advert;
  members_.emplace(advert.id(), &device);
  Rank(device);
  Widen(variety_.memory_bytes, advert.memory_bytes());
  Widen(variety_.buffer_budget_bytes, advert.buffer_budget_bytes());
  for (int i = 0; i < advert.runtimes_size(); ++i) {
    Widen(variety_.max_buffer_bytes[i], advert.runtimes(i).max_buffer_bytes());
  }
  AddUnsharedLabels(advert, first_, variety_);
  AddUnsharedLabels(first_, advert, variety_);
}

void Cohort::Remove(const PoolDevice& device) {
  members_.erase(device.advert.id());
  Unrank(device);
}

void Cohort::Unrank(const PoolDevice& device) {
  ranking_.erase({device.free_at, device.advert.id()});
}

void Cohort::Rank(const PoolDevice& device) {
  ranking_.try_emplace({device.free_at, device.advert.id()}, &device);
}

Cohort::Soonest::Soonest(const Cohort& cohort, absl::Time now)
    : ranking_(cohort.ranking_),
      now_(now),
      idle_(ranking_.begin()),
      first_busy_(ranking_.lower_bound({absl::FromUnixSeconds(INT64_MIN / 2), ""})),
      overdue_end_(ranking_.lower_bound({now, ""})),
      due_(overdue_end_) {}

const PoolDevice* Cohort::Soonest::Next() {
  if (idle_ != first_busy_) return idle_++->second;
  const bool any_overdue = overdue_end_ != first_busy_;
  if (due_ == ranking_.end()) return any_overdue ? (--overdue_end_)->second : nullptr;
  if (any_overdue && now_ - std::prev(overdue_end_)->first.first < due_->first.first - now_) {
    return (--overdue_end_)->second;
  }
  return due_++->second;
}

}  // namespace encke::broker
