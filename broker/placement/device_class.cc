#include "broker/placement/device_class.h"

#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "broker/placement/device_pool.h"

namespace encke::broker {
namespace {

// Like hosts report slightly different sizes, so sizes are rounded down by up to an eighth.
uint64_t CoarseSize(uint64_t bytes) {
  const int dropped = std::max<int>(std::bit_width(bytes), 4) - 4;
  return bytes >> dropped << dropped;
}

void AddUnsharedLabels(const v1::Device& one, const v1::Device& other, ClassVariation& variation) {
  for (const auto& [label, value] : one.labels()) {
    const auto found = other.labels().find(label);
    if (found == other.labels().end() || found->second != value) {
      variation.labels.insert(absl::AsciiStrToLower(label));
    }
  }
}

}  // namespace

std::string DeviceClass::KeyOf(const v1::Device& device, bool drained) {
  if (device.kind() == v1::Device::FPGA) return "fpga " + device.id();
  v1::Device common;
  common.set_kind(device.kind());
  common.set_name(device.name());
  common.set_state(device.state());
  common.set_state_reason(device.state_reason());
  common.set_exclusive(device.exclusive());
  common.set_compute_units(device.compute_units());
  common.set_memory_bytes(CoarseSize(device.memory_bytes()));
  common.set_buffer_budget_bytes(CoarseSize(device.buffer_budget_bytes()));
  *common.mutable_runtimes() = device.runtimes();
  for (v1::Runtime& runtime : *common.mutable_runtimes()) {
    runtime.set_max_buffer_bytes(CoarseSize(runtime.max_buffer_bytes()));
  }
  return absl::StrCat(drained ? "drained " : "open ", common.SerializeAsString());
}

void DeviceClass::Add(const PoolDevice& device) {
  const v1::Device& description = device.description;
  members_.emplace(description.id(), &device);
  variation_.memory_bytes.Include(description.memory_bytes());
  variation_.buffer_budget_bytes.Include(description.buffer_budget_bytes());
  variation_.max_buffer_bytes.resize(description.runtimes_size());
  for (int i = 0; i < description.runtimes_size(); ++i) {
    variation_.max_buffer_bytes[i].Include(description.runtimes(i).max_buffer_bytes());
  }
  AddUnsharedLabels(description, first_, variation_);
  AddUnsharedLabels(first_, description, variation_);
}

DeviceClass::SoonestFreeIterator::SoonestFreeIterator(const DeviceClass& device_class,
                                                      absl::Time now)
    : ranking_(device_class.ranking_),
      now_(now),
      idle_(ranking_.begin()),
      first_busy_(ranking_.lower_bound({absl::FromUnixSeconds(INT64_MIN / 2), ""})),
      overdue_end_(ranking_.lower_bound({now, ""})),
      due_(overdue_end_) {}

const PoolDevice* DeviceClass::SoonestFreeIterator::Next() {
  if (idle_ != first_busy_) return idle_++->second;
  const bool any_overdue = overdue_end_ != first_busy_;
  if (due_ == ranking_.end()) return any_overdue ? (--overdue_end_)->second : nullptr;
  if (any_overdue && now_ - std::prev(overdue_end_)->first.first < due_->first.first - now_) {
    return (--overdue_end_)->second;
  }
  return due_++->second;
}

}  // namespace encke::broker
