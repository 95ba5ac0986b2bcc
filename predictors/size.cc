#include "predictors/size.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"

namespace encke::predictors {
namespace {

constexpr double kNominalOperationsPerItem = 20;
// PoCL compiles a separate version of a kernel for grids at least this wide.
constexpr uint64_t kWideLaunch = 65535;

double LogOf(double value) { return value > 1 ? std::log(value) : 0; }

// Shape hashes are stored, so absl::Hash, which differs between processes, will not do.
uint64_t Mix(uint64_t state, uint64_t value) {
  state = (state ^ value) * 0x9e3779b97f4a7c15;
  return state ^ (state >> 29);
}

}  // namespace

std::string FeatureName(int feature) {
  constexpr std::array kNames = {"work_items", "group_size", "bytes", "operations", "traffic"};
  return feature < kFirstScalar ? kNames[feature] : absl::StrCat("int", feature - kFirstScalar + 1);
}

uint64_t IdentityOf(const v1::Workload& workload) {
  uint64_t state = Mix(Mix(Mix(1, workload.work_items()), workload.group_size()), workload.bytes());
  for (const int64_t scalar : workload.scalars()) state = Mix(state, scalar);
  return state;
}

uint32_t ShapeOf(const v1::Workload& workload) {
  const bool chosen = workload.group_size() == 0;
  return Mix(Mix(1, workload.group_size()),
             chosen ? workload.work_items() : workload.work_items() >= kWideLaunch);
}

Size Size::Of(const v1::Workload& workload) {
  Size size{.identity = IdentityOf(workload),
            .work_items = std::max(1.0, static_cast<double>(workload.work_items())),
            .counted = workload.operations() > 0,
            .guessed = workload.guessed()};
  const auto bytes = static_cast<double>(workload.bytes());
  size.operations =
      size.counted ? workload.operations() : size.work_items * kNominalOperationsPerItem;
  size.traffic_bytes = size.counted ? workload.traffic_bytes() : bytes;
  size.logs[kWorkItems] = LogOf(size.work_items);
  size.logs[kGroupSize] = LogOf(static_cast<double>(workload.group_size()));
  size.logs[kBytes] = LogOf(bytes);
  size.logs[kOperations] = LogOf(size.operations);
  size.logs[kTraffic] = LogOf(size.traffic_bytes);
  for (int i = 0; i < std::min(workload.scalars_size(), kFeatures - kFirstScalar); ++i) {
    size.logs[kFirstScalar + i] = LogOf(std::abs(static_cast<double>(workload.scalars(i))));
  }
  return size;
}

}  // namespace encke::predictors
