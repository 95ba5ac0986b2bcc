#include "predictors/scaling_search.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace encke::predictors {
namespace {

// These limits keep a search to a few milliseconds.
constexpr size_t kMaxSearchedDevices = 8;
constexpr size_t kMaxSearchedPoints = 24;
constexpr size_t kPointsPerStep = 6000;
constexpr int kMaxFactors = 6;

// The log likelihood that a model must gain to justify each term.
constexpr double kFactorPenalty = 1.5;
constexpr double kDivisorPenalty = 3;
// A square root often merely approximates a product of other features.
constexpr double kRootPenalty = 6;
constexpr double kAddendPenalty = 5;
constexpr double kHingePenalty = 4;
constexpr int kAddendTrials = 4;

double Penalty(const ScalingModel& scaling, const ScalingModel& initial) {
  double penalty = scaling == initial ? -kFactorPenalty : 0;
  if (scaling.hinge) penalty += kHingePenalty;
  if (scaling.addend > 0) penalty += kAddendPenalty;
  for (const double exponent : scaling.exponents) {
    penalty += std::abs(exponent) * (exponent < 0 ? kDivisorPenalty : kFactorPenalty);
    if (exponent != std::round(exponent)) penalty += kRootPenalty;
  }
  return penalty;
}

// Keeps a bounded number of runs: the latest of each workload, and then repeats if there is room.
std::vector<Point> Thin(const std::vector<Point>& points) {
  std::vector<Point> thinned;
  std::vector<Point> repeats;
  std::set<uint64_t> seen;
  for (auto point = points.rbegin(); point != points.rend(); ++point) {
    (seen.insert(point->size.identity).second ? thinned : repeats).push_back(*point);
  }
  if (thinned.size() < 2) return {};
  if (thinned.size() <= kMaxSearchedPoints) {
    repeats.resize(std::min({repeats.size(), thinned.size(), kMaxSearchedPoints - thinned.size()}));
    thinned.insert(thinned.end(), repeats.begin(), repeats.end());
    return thinned;
  }
  std::ranges::sort(thinned, {}, &Point::log_seconds);
  std::vector<Point> spread;
  spread.reserve(kMaxSearchedPoints);
  for (size_t i = 0; i < kMaxSearchedPoints; ++i) {
    spread.push_back(thinned[i * (thinned.size() - 1) / (kMaxSearchedPoints - 1)]);
  }
  return spread;
}

// The features that vary on some device. Of several collinear features, only the first is kept.
std::vector<int> VaryingFeatures(const std::vector<std::vector<Point>>& devices, bool counted) {
  const auto collinear = [&](int feature, int other) {
    return std::ranges::all_of(devices, [&](const std::vector<Point>& points) {
      return std::ranges::all_of(points, [&](const Point& point) {
        const auto moved = [&](int i) { return point.size.logs[i] - points[0].size.logs[i]; };
        return std::abs(moved(feature) - (other < 0 ? 0 : moved(other))) < 1e-6;
      });
    });
  };
  std::vector<int> order = {kWorkItems, kBytes, kGroupSize};
  if (counted) order = {kOperations, kWorkItems, kTraffic, kBytes, kGroupSize};
  for (int feature = kFirstScalar; feature < kFeatures; ++feature) order.push_back(feature);
  std::vector<int> varying;
  for (const int feature : order) {
    if (!collinear(feature, -1) &&
        std::ranges::none_of(varying, [&](int other) { return collinear(feature, other); })) {
      varying.push_back(feature);
    }
  }
  return varying;
}

// A beam search, in which each step adds a factor.
class Search {
 public:
  struct Scored {
    ScalingModel scaling;
    double score = INFINITY;
  };

  Search(const std::vector<std::vector<Point>>& devices, bool counted, bool hinge)
      : devices_(devices),
        varying_(VaryingFeatures(devices_, counted)),
        default_(ScalingModel::Default(counted)) {
    default_.hinge = hinge;
  }

  Scored Run() {
    if (varying_.empty()) return {default_};
    size_t points = 0;
    for (const auto& device : devices_) points += device.size();
    const size_t width = std::max<size_t>(3, kPointsPerStep / (points * varying_.size()));
    // The default factor stays if its feature never varies, since no run then contradicts it.
    ScalingModel root = default_;
    for (const int feature : varying_) root.exponents[feature] = 0;
    std::vector<Scored> beam;
    Try(root, beam);
    Try(default_, beam);
    for (int step = 0, idle = 0; step < kMaxFactors && idle < 2; ++step) {
      const double before = best_.score;
      beam = Extend(beam, {1, -1});
      std::ranges::stable_sort(beam, {}, &Scored::score);
      beam.resize(std::min(beam.size(), width));
      idle = best_.score < before ? 0 : idle + 1;
    }
    const Scored whole = best_;
    Extend({whole}, {0.5, -0.5});
    for (const int feature : varying_) TryAddends(whole.scaling, feature);
    return best_;
  }

 private:
  std::vector<Scored> Extend(const std::vector<Scored>& beam, std::array<double, 2> changes) {
    std::vector<Scored> next;
    for (const Scored& parent : beam) {
      for (const int feature : varying_) {
        for (const double change : changes) {
          ScalingModel scaling = parent.scaling;
          scaling.exponents[feature] += change;
          if (scaling.exponents[feature] >= -1) Try(scaling, next);
        }
      }
    }
    return next;
  }

  // Tries addends across the feature's range, and then refines one that helps by bisection.
  void TryAddends(ScalingModel scaling, int feature) {
    if (feature < kFirstScalar) return;
    double least = INFINITY, most = 0;
    for (const auto& points : devices_) {
      for (const Point& point : points) {
        least = std::min(least, point.size.logs[feature]);
        most = std::max(most, point.size.logs[feature]);
      }
    }
    scaling.exponents[feature] = std::max(scaling.exponents[feature], 1.0);
    scaling.addend_to = feature;
    double step = (most - least) / (kAddendTrials - 1);
    for (int i = 0; i < kAddendTrials; ++i) {
      scaling.addend = std::exp(least + i * step);
      Score(scaling);
    }
    for (int i = 0; i < 4 && best_.scaling.addend > 0 && best_.scaling.addend_to == feature; ++i) {
      const double centre = best_.scaling.addend;
      step /= 2;
      for (const double sign : {1, -1}) {
        scaling.addend = centre * std::exp(sign * step);
        Score(scaling);
      }
    }
  }

  void Try(const ScalingModel& scaling, std::vector<Scored>& tried) {
    if (seen_.insert(scaling.exponents).second) tried.push_back(Score(scaling));
  }

  Scored Score(const ScalingModel& scaling) {
    Scored scored{scaling, Penalty(scaling, default_)};
    for (const auto& points : devices_) scored.score += LinearFit::Fit(scaling, points).loss;
    if (scored.score < best_.score) best_ = scored;
    return scored;
  }

  const std::vector<std::vector<Point>>& devices_;
  const std::vector<int> varying_;
  ScalingModel default_;
  std::set<Features> seen_;
  Scored best_{default_};
};

}  // namespace

ScalingModel ChooseScalingModel(std::span<const std::vector<Point>> devices) {
  std::vector<std::vector<Point>> thinned;
  for (const std::vector<Point>& points : devices) {
    if (std::vector<Point> kept = Thin(points); !kept.empty()) thinned.push_back(std::move(kept));
  }
  std::ranges::stable_sort(thinned, std::greater(), &std::vector<Point>::size);
  thinned.resize(std::min(thinned.size(), kMaxSearchedDevices));
  const bool counted = std::ranges::all_of(devices, AllCounted);
  return std::ranges::min(Search(thinned, counted, /*hinge=*/false).Run(),
                          Search(thinned, counted, /*hinge=*/true).Run(), {},
                          &Search::Scored::score)
      .scaling;
}

}  // namespace encke::predictors
