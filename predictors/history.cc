#include "predictors/history.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "predictors/nominal.h"

namespace encke::predictors {
namespace {

constexpr int kMaxEntries = 32;
constexpr int kMaxSamples = 5;

bool Same(const v1::Workload& a, const v1::Workload& b) {
  return a.work_items() == b.work_items() && a.group_size() == b.group_size() &&
         a.bytes() == b.bytes() && std::ranges::equal(a.scalars(), b.scalars());
}

// The lower median: noise only ever makes a run slower.
double Typical(const v1::Model::Entry& entry) {
  std::array<double, kMaxSamples> samples{};
  const int count = std::min(entry.seconds_size(), kMaxSamples);
  std::copy_n(entry.seconds().begin(), count, samples.begin());
  const auto middle = samples.begin() + (count - 1) / 2;
  std::nth_element(samples.begin(), middle, samples.begin() + count);
  return *middle;
}

double LogDistance(double a, double b) {
  return std::abs(std::log((std::abs(a) + 1) / (std::abs(b) + 1)));
}

// Any integer argument may be a size or a loop count, so each counts like the launch's size.
double Distance(const v1::Workload& a, const v1::Workload& b) {
  double distance = LogDistance(NominalOperations(a), NominalOperations(b));
  for (int i = 0; i < std::min(a.scalars_size(), b.scalars_size()); ++i) {
    distance += LogDistance(static_cast<double>(a.scalars(i)), static_cast<double>(b.scalars(i)));
  }
  return distance;
}

}  // namespace

void Record(v1::Model& model, const v1::Workload& workload, double run_seconds,
            double build_seconds) {
  auto& entries = *model.mutable_entries();
  const auto known = std::ranges::find_if(
      entries, [&](const v1::Model::Entry& entry) { return Same(entry.workload(), workload); });
  if (known != entries.end()) {
    const auto pointer = entries.pointer_begin() + (known - entries.begin());
    std::rotate(pointer, pointer + 1, entries.pointer_end());
  } else {
    if (entries.size() >= kMaxEntries) entries.erase(entries.begin());
    *entries.Add()->mutable_workload() = workload;
  }
  auto& seconds = *entries.rbegin()->mutable_seconds();
  if (seconds.size() >= kMaxSamples) seconds.erase(seconds.begin());
  seconds.Add(run_seconds);

  model.set_runs(model.runs() + 1);
  model.set_total_seconds(model.total_seconds() + run_seconds);
  model.set_build_seconds(std::max(model.build_seconds(), build_seconds));
}

std::optional<Recollection> Recall(const v1::Model& model, const v1::Workload& workload) {
  const auto& entries = model.entries();
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
    if (!entry->seconds().empty() && Same(entry->workload(), workload)) {
      return Recollection{.seconds = Typical(*entry), .exact = true};
    }
  }
  const v1::Model::Entry* nearest = nullptr;
  double least = 0;
  for (const v1::Model::Entry& entry : entries) {
    const double distance = Distance(entry.workload(), workload);
    if (!entry.seconds().empty() && (nearest == nullptr || distance <= least)) {
      nearest = &entry;
      least = distance;
    }
  }
  if (nearest == nullptr) return std::nullopt;
  // The cost of a launch does not grow with its size.
  const double seconds = Typical(*nearest);
  const double fixed = std::min(seconds, kLaunchSeconds);
  const double scale = NominalOperations(workload) / NominalOperations(nearest->workload());
  const double scaled = fixed + (seconds - fixed) * scale;
  return Recollection{.seconds = scaled, .exact = false};
}

}  // namespace encke::predictors
