#include "predictors/cross_device.h"

#include <algorithm>
#include <cmath>

namespace encke::predictors {
namespace {

using Source = DeviceSpec::Source;

// Deviations of the logarithm of the ratio between two devices' times: from what their calibrations
// give, and from one kernel to the next.
constexpr double kCalibratedDeviation = 0.7;
constexpr double kKernelDeviation = 0.4;
// So many kernels say as much of how ratios vary as what was believed before them.
constexpr double kCautiousKernels = 3;
// Ratios within this of each other agree.
constexpr double kAgreement = 0.1;

// Bounds the work, in a pool of very many kinds of device.
constexpr size_t kMaxWitnesses = 32;

std::span<const Profile::Entry> Witnesses(const Profile& profile) {
  return {profile.entries.data(), std::min(profile.entries.size(), kMaxWitnesses)};
}

struct Comparison {
  double ratio;
  // The weights for the ratio's value, for its steadiness, and for what it says of this workload.
  double likeness;
  double weight;
  double relevance;
};

struct Testimony {
  LogTimeEstimate belief;
  double unsteadiness;
};

// Between the mean and the median.
double Centre(const std::vector<Comparison>& comparisons) {
  double centre = 0;
  for (int round = 0; round < 4; ++round) {
    double sum = 0, total = 0;
    for (const Comparison& one : comparisons) {
      const double weight =
          round == 0 ? one.likeness : one.likeness / (kAgreement + std::abs(one.ratio - centre));
      sum += weight * one.ratio;
      total += weight;
    }
    centre = sum / total;
  }
  return centre;
}

// `prior` is the variance of a ratio of 0, and `usual` the deviation between kernels.
Testimony Weigh(const std::vector<Comparison>& comparisons, double prior, double usual) {
  if (comparisons.empty()) return {{0, prior + Square(usual)}, std::sqrt(prior)};
  const double centre = Centre(comparisons);
  double deviations = 0, kernels = 0, relevance = 0;
  double near_deviations = 0, likeness = 0, likest = 0;
  for (const Comparison& one : comparisons) {
    deviations += one.weight * std::abs(one.ratio - centre);
    kernels += one.weight;
    relevance += one.weight * one.relevance;
    near_deviations += one.likeness * std::abs(one.ratio - centre);
    likeness += one.likeness;
    likest = std::max(likest, one.likeness);
  }
  // From what is usual, to all the kernels, to the nearest: each as far as there are enough of
  // them.
  const double overall = (deviations + kCautiousKernels * usual) / (kernels + kCautiousKernels);
  const double near = std::min(kernels, likeness / likest);
  const double variance =
      Square(std::lerp(overall, near_deviations / likeness, near / (near + kCautiousKernels)));
  const double precision = relevance / variance;
  const double trust = precision / (precision + 1 / prior);
  return {{trust * centre, variance + 1 / (precision + 1 / prior)},
          (deviations + usual) / (kernels + 1)};
}

struct Resemblance {
  double likeness = 0;
  double relevance = 0;
};

// Workloads resemble each other if their times, work-items and bytes are within a factor of e, and
// the witnesses compare in them as alike as in any two kernels.
Resemblance Compare(const Profile& profile, const Profile& other, const DeviceSpec& target) {
  double sum = 0, squares = 0, count = 0;
  for (const Profile::Entry& entry : Witnesses(profile)) {
    const Profile::Entry* same = entry.spec == &target ? nullptr : other.On(entry.spec);
    if (same == nullptr) continue;
    const double difference = entry.belief.log_seconds - same->belief.log_seconds;
    sum += difference;
    squares += Square(difference);
    ++count;
  }
  if (count == 0) return {};
  const double level = sum / count;
  double distance = Square(level) + (squares / count - Square(level)) / Square(kKernelDeviation);
  for (const Feature feature : {kWorkItems, kBytes}) {
    distance += Square(profile.size.logs[feature] - other.size.logs[feature]);
  }
  // A short run is mostly the cost of the launch, and says little of a long one.
  return {1 / (1 + distance), 1 / (1 + Square(level))};
}

}  // namespace

const Profile::Entry* Profile::On(const DeviceSpec* spec) const {
  const auto found = std::ranges::find(entries, spec, &Entry::spec);
  return found == entries.end() ? nullptr : &*found;
}

std::optional<LogTimeEstimate> Infer(const Profile& profile, const DeviceSpec& target,
                                     std::span<const Profile* const> others) {
  std::vector<std::pair<const Profile*, Resemblance>> peers;
  for (const Profile* other : others) {
    if (other->On(&target) != nullptr) peers.emplace_back(other, Compare(profile, *other, target));
  }
  // The more there are to choose from, the more the nearest count.
  const double sharpness = std::log1p(static_cast<double>(peers.size())) / 2;
  for (auto& [peer, resemblance] : peers) {
    resemblance.likeness = std::pow(resemblance.likeness, sharpness);
  }
  const double log_estimate = target.Estimate(profile.size).log_seconds;
  double sum = 0, doubts = 0, total = 0;
  std::vector<Comparison> comparisons;
  for (const Profile::Entry& witness : Witnesses(profile)) {
    if (witness.spec == &target) continue;
    const Source source = std::min(witness.spec->source, target.source);
    const double rated = source == Source::kKind ? 0 : 1;
    comparisons.clear();
    for (const auto& [peer, resemblance] : peers) {
      const Profile::Entry* from = peer->On(witness.spec);
      if (from == nullptr) continue;
      const Profile::Entry& to = *peer->On(&target);
      comparisons.push_back({to.belief.log_seconds - from->belief.log_seconds -
                                 rated * (to.log_estimate - from->log_estimate),
                             resemblance.likeness, peer->weight, resemblance.relevance});
    }
    const Testimony testimony =
        Weigh(comparisons,
              source == Source::kCalibration ? Square(kCalibratedDeviation) : kUnmeasuredDoubt,
              kKernelDeviation);
    // Witnesses err together, so the steadiest should outweigh any number of poor ones.
    double weight = 1 / Square(Square(Square(testimony.unsteadiness) + witness.belief.doubt));
    // Most kernels compare steadily between a CPU and a GPU, but the few that do not are far off.
    if (witness.spec->kind != target.kind) weight /= 16;
    sum += weight * (witness.belief.log_seconds + testimony.belief.log_seconds +
                     rated * (log_estimate - witness.log_estimate));
    doubts += weight * (testimony.belief.doubt + witness.belief.doubt);
    total += weight;
  }
  if (total == 0) return std::nullopt;
  return LogTimeEstimate{sum / total, doubts / total};
}

std::optional<LogTimeEstimate> BiasOf(const DeviceSpec& target,
                                      std::span<const Profile* const> others) {
  std::vector<Comparison> comparisons;
  for (const Profile* other : others) {
    const Profile::Entry* entry = other->On(&target);
    if (entry == nullptr || !other->size.counted || other->size.guessed) continue;
    const double share = 1 - target.rates.launch_seconds() / std::exp(entry->log_estimate);
    if (share < 0.5) continue;
    comparisons.push_back({entry->belief.log_seconds - entry->log_estimate, share * other->weight,
                           other->weight, share});
  }
  if (comparisons.empty()) return std::nullopt;
  const double prior =
      target.source == Source::kCalibration ? Square(kCalibratedDeviation) : kUnmeasuredDoubt;
  return Weigh(comparisons, prior, kCalibratedDeviation).belief;
}

}  // namespace encke::predictors
