#include "predictors/cross_device.h"

#include <algorithm>
#include <cmath>

namespace encke::predictors {
namespace {

using Source = DeviceSpec::Source;

// Standard deviations of the log ratio between two devices' times: around the ratio that their
// calibrations give, and between kernels.
constexpr double kCalibratedDeviation = 0.7;
constexpr double kKernelDeviation = 0.4;
// The prior on the spread of the ratios weighs as much as this many kernels.
constexpr double kPriorKernels = 3;
// The robust mean gives log ratios within about this distance nearly equal weights.
constexpr double kAgreement = 0.1;

// Bounds the computation in a pool with very many kinds of device.
constexpr size_t kMaxReferences = 32;

std::span<const Profile::Entry> References(const Profile& profile) {
  return {profile.entries.data(), std::min(profile.entries.size(), kMaxReferences)};
}

double RatioPrior(Source source) {
  return source == Source::kCalibration ? Square(kCalibratedDeviation) : kUncalibratedVariance;
}

struct Comparison {
  double ratio;
  // The weights of this ratio in the mean, in the dispersion, and in the mean's precision.
  double similarity;
  double weight;
  double relevance;
};

struct RatioEstimate {
  LogTimeEstimate estimate;
  double dispersion;
};

// A few rounds of reweighting move the weighted mean towards the weighted median.
double RobustMean(const std::vector<Comparison>& comparisons) {
  double centre = 0;
  for (int round = 0; round < 4; ++round) {
    double sum = 0, total = 0;
    for (const Comparison& one : comparisons) {
      const double weight = round == 0
                                ? one.similarity
                                : one.similarity / (kAgreement + std::abs(one.ratio - centre));
      sum += weight * one.ratio;
      total += weight;
    }
    centre = sum / total;
  }
  return centre;
}

// The log ratio's prior has mean 0 and variance `prior`. `usual` is its deviation between kernels.
RatioEstimate EstimateRatio(const std::vector<Comparison>& comparisons, double prior,
                            double usual) {
  if (comparisons.empty()) return {{0, prior + Square(usual)}, std::sqrt(prior)};
  const double centre = RobustMean(comparisons);
  double deviations = 0, kernels = 0, relevance = 0;
  double near_deviations = 0, similarity = 0, max_similarity = 0;
  for (const Comparison& one : comparisons) {
    deviations += one.weight * std::abs(one.ratio - centre);
    kernels += one.weight;
    relevance += one.weight * one.relevance;
    near_deviations += one.similarity * std::abs(one.ratio - centre);
    similarity += one.similarity;
    max_similarity = std::max(max_similarity, one.similarity);
  }
  // The spread is shrunk in two stages, each according to the amount of data: that of the most
  // similar kernels towards that of all kernels, and that of all kernels towards `usual`.
  const double overall = (deviations + kPriorKernels * usual) / (kernels + kPriorKernels);
  const double near = std::min(kernels, similarity / max_similarity);
  const double variance =
      Square(std::lerp(overall, near_deviations / similarity, near / (near + kPriorKernels)));
  const double precision = relevance / variance;
  const double shrinkage = precision / (precision + 1 / prior);
  return {{shrinkage * centre, variance + 1 / (precision + 1 / prior)},
          (deviations + usual) / (kernels + 1)};
}

struct Match {
  double similarity = 0;
  double relevance = 0;
};

// Two workloads are similar if their times, work-items and bytes are within a factor of e, and the
// ratios between the references differ no more than is usual between kernels.
Match Compare(const Profile& profile, const Profile& other, const DeviceSpec& target) {
  double sum = 0, squares = 0, count = 0;
  for (const Profile::Entry& entry : References(profile)) {
    const Profile::Entry* same = entry.spec == &target ? nullptr : other.On(entry.spec);
    if (same == nullptr) continue;
    const double difference = entry.estimate.log_seconds - same->estimate.log_seconds;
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
  // A short run is mostly launch overhead, and says little about a long one.
  return {1 / (1 + distance), 1 / (1 + Square(level))};
}

}  // namespace

const Profile::Entry* Profile::On(const DeviceSpec* spec) const {
  const auto found = std::ranges::find(entries, spec, &Entry::spec);
  return found == entries.end() ? nullptr : &*found;
}

std::optional<LogTimeEstimate> InferAcrossDevices(const Profile& profile, const DeviceSpec& target,
                                                  std::span<const Profile* const> others) {
  std::vector<std::pair<const Profile*, Match>> peers;
  for (const Profile* other : others) {
    if (other->On(&target) != nullptr) peers.emplace_back(other, Compare(profile, *other, target));
  }
  // The more profiles there are to choose from, the more weight goes to the most similar.
  const double sharpness = std::log1p(static_cast<double>(peers.size())) / 2;
  for (auto& [peer, match] : peers) {
    match.similarity = std::pow(match.similarity, sharpness);
  }
  const double log_roofline = target.Roofline(profile.size).log_seconds;
  double sum = 0, variances = 0, total = 0;
  std::vector<Comparison> comparisons;
  for (const Profile::Entry& reference : References(profile)) {
    if (reference.spec == &target) continue;
    const Source source = std::min(reference.spec->source, target.source);
    const double has_rates = source == Source::kKind ? 0 : 1;
    comparisons.clear();
    for (const auto& [peer, match] : peers) {
      const Profile::Entry* from = peer->On(reference.spec);
      if (from == nullptr) continue;
      const Profile::Entry& to = *peer->On(&target);
      comparisons.push_back({to.estimate.log_seconds - from->estimate.log_seconds -
                                 has_rates * (to.log_roofline - from->log_roofline),
                             match.similarity, peer->weight, match.relevance});
    }
    const RatioEstimate ratio = EstimateRatio(comparisons, RatioPrior(source), kKernelDeviation);
    // The references' errors are correlated, so the best one should outweigh many poor ones.
    double weight = 1 / Square(Square(Square(ratio.dispersion) + reference.estimate.variance));
    // The ratio of CPU to GPU is consistent for most kernels, but the exceptions are far off.
    if (reference.spec->kind != target.kind) weight /= 16;
    sum += weight * (reference.estimate.log_seconds + ratio.estimate.log_seconds +
                     has_rates * (log_roofline - reference.log_roofline));
    variances += weight * (ratio.estimate.variance + reference.estimate.variance);
    total += weight;
  }
  if (total == 0) return std::nullopt;
  return LogTimeEstimate{sum / total, variances / total};
}

std::optional<LogTimeEstimate> BiasOf(const DeviceSpec& target,
                                      std::span<const Profile* const> others) {
  std::vector<Comparison> comparisons;
  for (const Profile* other : others) {
    const Profile::Entry* entry = other->On(&target);
    if (entry == nullptr || !other->size.counted || other->size.guessed) continue;
    const double share = 1 - target.rates.launch_seconds() / std::exp(entry->log_roofline);
    if (share < 0.5) continue;
    comparisons.push_back({entry->estimate.log_seconds - entry->log_roofline, share * other->weight,
                           other->weight, share});
  }
  if (comparisons.empty()) return std::nullopt;
  return EstimateRatio(comparisons, RatioPrior(target.source), kCalibratedDeviation).estimate;
}

}  // namespace encke::predictors
