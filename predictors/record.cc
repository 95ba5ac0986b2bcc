#include "predictors/record.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <optional>
#include <span>

#include "absl/strings/str_cat.h"
#include "predictors/size.h"

namespace encke::predictors {
namespace {

constexpr int kMaxRunsInBucket = 16;
constexpr int kMaxShapes = 256;
constexpr size_t kMaxNameBytes = 1024;
// Some clocks give 0 for a short kernel.
constexpr double kLeastSeconds = 1e-9;
constexpr double kMostSeconds = 1e9;

// A run that is stopped for being late has usually done only a small part of its work.
constexpr double kUnfinishedFactor = 8;

constexpr double kMissRate = 0.1;
constexpr double kFirstWideningStep = 1.5;
constexpr double kWideningStep = 0.25;
constexpr double kLeastWidening = -1;
constexpr double kMostWidening = 3;

// Workloads share a bucket if each of their sizes and arguments has the same number of bits.
uint64_t BucketOf(const v1::Workload& workload) {
  uint64_t bucket = 0;
  const auto add = [&](uint64_t value) { bucket = bucket * 67 + std::bit_width(value); };
  for (const uint64_t size : {workload.work_items(), workload.group_size(), workload.bytes()}) {
    add(size);
  }
  for (const int64_t scalar : workload.scalars()) add(scalar < 0 ? ~scalar : scalar);
  return bucket;
}

// Evicts from the fullest bucket, so that a flood of one size does not displace the others. Its
// oldest few runs stay, since they show whether the speed has changed since the other sizes ran.
void EvictRun(v1::Model& model) {
  const int count = model.sample_size();
  std::array<uint64_t, kMaxSampledRuns + 1> all{};
  const std::span buckets = std::span(all).first(count);
  for (int i = 0; i < count; ++i) buckets[i] = BucketOf(model.sample(i).workload());
  uint64_t fullest = buckets.back();
  auto most = std::ranges::count(buckets, fullest);
  if (most <= kMaxRunsInBucket) {
    if (count <= kMaxSampledRuns) return;
    for (int i = count - 1; i >= 0; --i) {
      const auto runs = std::ranges::count(buckets, buckets[i]);
      if (runs >= most) std::tie(fullest, most) = std::pair(buckets[i], runs);
    }
  }
  auto spared = most / 4;
  const auto evicted = std::ranges::find_if(
      buckets, [&](uint64_t bucket) { return bucket == fullest && spared-- == 0; });
  model.mutable_sample()->DeleteSubrange(evicted - buckets.begin(), 1);
}

bool IsTime(double seconds) { return seconds >= 0 && seconds <= kMostSeconds; }

bool IsCount(double count) { return count >= 0 && std::isfinite(count); }

bool IsValidRun(const v1::Model::Run& run) {
  return run.seconds() >= kLeastSeconds && IsTime(run.seconds()) &&
         IsCount(run.predicted_seconds()) && IsValidWorkload(run.workload());
}

}  // namespace

bool IsValidWorkload(const v1::Workload& workload) {
  return IsCount(workload.operations()) && IsCount(workload.traffic_bytes()) &&
         workload.scalars_size() <= kMaxScalars;
}

void Record(v1::Model& model, const v1::Workload& workload, double seconds,
            const v1::Estimate& estimate, bool unfinished) {
  seconds = std::clamp(seconds, 0.0, kMostSeconds);
  v1::Model::Run& run = *model.add_sample();
  v1::Workload& kept = *run.mutable_workload() = workload;
  kept.clear_launches();
  kept.mutable_scalars()->Truncate(std::min(kept.scalars_size(), kMaxScalars));
  run.set_seconds(std::max(seconds / Launches(workload), kLeastSeconds));
  run.set_predicted_seconds(estimate.seconds() / Launches(workload));
  run.set_unfinished(unfinished);
  EvictRun(model);
  model.set_runs(model.runs() + 1);
  model.set_total_seconds(model.total_seconds() + seconds);

  // Adapt the interval's width so that, in the long run, kMissRate of the runs fall outside it.
  if (!estimate.measured()) return;
  const double missed = seconds < estimate.low() || seconds > estimate.high() ? 1 : 0;
  const double step = std::max(kWideningStep, kFirstWideningStep / std::sqrt(model.runs()));
  model.set_widening(
      std::clamp(model.widening() + step * (missed - kMissRate), kLeastWidening, kMostWidening));
}

double LikelyLogSeconds(const v1::Model& model, const v1::Model::Run& run) {
  if (!run.unfinished()) return std::log(run.seconds());
  const uint64_t workload = IdentityOf(run.workload());
  std::optional<double> finished;
  for (const v1::Model::Run& other : model.sample()) {
    if (!other.unfinished() && IdentityOf(other.workload()) == workload) finished = other.seconds();
  }
  return std::log(finished ? std::max(run.seconds(), *finished)
                           : kUnfinishedFactor * run.seconds());
}

absl::Status CheckModel(const v1::Model& model) {
  const auto is_name = [](const std::string& name) {
    return !name.empty() && name.size() <= kMaxNameBytes;
  };
  if (!is_name(model.kernel()) || !is_name(model.device()) || !is_name(model.hardware()) ||
      model.kernel_name().size() > kMaxNameBytes) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a model names a kernel, a device and its hardware, in at most ", kMaxNameBytes, " bytes"));
  }
  if (model.sample().empty() || model.sample_size() > kMaxSampledRuns ||
      model.shapes_size() > kMaxShapes || std::cmp_less(model.runs(), model.sample_size())) {
    return absl::InvalidArgumentError(
        absl::StrCat("a model samples from 1 to ", kMaxSampledRuns, " of its runs"));
  }
  const std::array times = {model.build_seconds(), model.reload_seconds(),
                            model.shape_build_seconds(), model.reconfigure_seconds()};
  if (!std::ranges::all_of(model.sample(), IsValidRun) || !std::ranges::all_of(times, IsTime) ||
      !(model.total_seconds() >= 0 && std::isfinite(model.total_seconds())) ||
      !(model.widening() >= kLeastWidening && model.widening() <= kMostWidening)) {
    return absl::InvalidArgumentError("a model's times and counts are positive and finite");
  }
  return absl::OkStatus();
}

}  // namespace encke::predictors
