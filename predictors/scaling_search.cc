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
constexpr double kFactorPrice = 1.5;
constexpr double kDivisorPrice = 3;
// A square root often merely approximates a product of other features.
constexpr double kRootPrice = 6;
constexpr double kPaddingPrice = 5;
constexpr double kHardFloorPrice = 4;
constexpr int kPaddings = 4;

double Price(const ScalingModel& scaling, const ScalingModel& usual) {
  double price = scaling == usual ? -kFactorPrice : 0;
  if (scaling.hard_floor) price += kHardFloorPrice;
  if (scaling.padding > 0) price += kPaddingPrice;
  for (const double exponent : scaling.exponents) {
    price += std::abs(exponent) * (exponent < 0 ? kDivisorPrice : kFactorPrice);
    if (exponent != std::round(exponent)) price += kRootPrice;
  }
  return price;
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
std::vector<int> OpenFeatures(const std::vector<std::vector<Point>>& devices, bool counted) {
  const auto in_step = [&](int feature, int other) {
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
  std::vector<int> open;
  for (const int feature : order) {
    if (!in_step(feature, -1) &&
        std::ranges::none_of(open, [&](int other) { return in_step(feature, other); })) {
      open.push_back(feature);
    }
  }
  return open;
}

// A beam search, in which each step adds a factor.
class Search {
 public:
  struct Scored {
    ScalingModel scaling;
    double score = INFINITY;
  };

  Search(const std::vector<std::vector<Point>>& devices, bool counted, bool hard_floor)
      : devices_(devices),
        open_(OpenFeatures(devices_, counted)),
        usual_(ScalingModel::Usual(counted)) {
    usual_.hard_floor = hard_floor;
  }

  Scored Run() {
    if (open_.empty()) return {usual_};
    size_t points = 0;
    for (const auto& device : devices_) points += device.size();
    const size_t width = std::max<size_t>(3, kPointsPerStep / (points * open_.size()));
    // The default factor stays if its feature never varies, since no run then contradicts it.
    ScalingModel root = usual_;
    for (const int feature : open_) root.exponents[feature] = 0;
    std::vector<Scored> beam;
    Try(root, beam);
    Try(usual_, beam);
    for (int step = 0, idle = 0; step < kMaxFactors && idle < 2; ++step) {
      const double before = best_.score;
      beam = Extend(beam, {1, -1});
      std::ranges::stable_sort(beam, {}, &Scored::score);
      beam.resize(std::min(beam.size(), width));
      idle = best_.score < before ? 0 : idle + 1;
    }
    const Scored whole = best_;
    Extend({whole}, {0.5, -0.5});
    for (const int feature : open_) Pad(whole.scaling, feature);
    return best_;
  }

 private:
  std::vector<Scored> Extend(const std::vector<Scored>& beam, std::array<double, 2> changes) {
    std::vector<Scored> next;
    for (const Scored& parent : beam) {
      for (const int feature : open_) {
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
  void Pad(ScalingModel scaling, int feature) {
    if (feature < kFirstScalar) return;
    double least = INFINITY, most = 0;
    for (const auto& points : devices_) {
      for (const Point& point : points) {
        least = std::min(least, point.size.logs[feature]);
        most = std::max(most, point.size.logs[feature]);
      }
    }
    scaling.exponents[feature] = std::max(scaling.exponents[feature], 1.0);
    scaling.padded = feature;
    double step = (most - least) / (kPaddings - 1);
    for (int i = 0; i < kPaddings; ++i) {
      scaling.padding = std::exp(least + i * step);
      Score(scaling);
    }
    for (int i = 0; i < 4 && best_.scaling.padding > 0 && best_.scaling.padded == feature; ++i) {
      const double centre = best_.scaling.padding;
      step /= 2;
      for (const double sign : {1, -1}) {
        scaling.padding = centre * std::exp(sign * step);
        Score(scaling);
      }
    }
  }

  void Try(const ScalingModel& scaling, std::vector<Scored>& tried) {
    if (seen_.insert(scaling.exponents).second) tried.push_back(Score(scaling));
  }

  Scored Score(const ScalingModel& scaling) {
    Scored scored{scaling, Price(scaling, usual_)};
    for (const auto& points : devices_) scored.score += Line::Fit(scaling, points).misfit;
    if (scored.score < best_.score) best_ = scored;
    return scored;
  }

  const std::vector<std::vector<Point>>& devices_;
  const std::vector<int> open_;
  ScalingModel usual_;
  std::set<Features> seen_;
  Scored best_{usual_};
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
  return std::ranges::min(Search(thinned, counted, /*hard_floor=*/false).Run(),
                          Search(thinned, counted, /*hard_floor=*/true).Run(), {},
                          &Search::Scored::score)
      .scaling;
}

}  // namespace encke::predictors
