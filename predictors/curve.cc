#include "predictors/curve.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <map>

namespace encke::predictors {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

constexpr size_t kMaxWorkloads = 64;
constexpr size_t kLatestRuns = 9;

// Prior standard deviations, on the logarithmic scale.
constexpr double kFloorDeviation = 1;
constexpr double kRateDeviation = 3;
constexpr double kUsualNoise = 0.02;
constexpr double kUsualNoiseWeight = 1;
// A few repeats cannot tell high noise from an outlier, so each pair justifies only this much.
constexpr double kNoisePerPair = 0.1;
// Standard deviations of a feature's exponent beyond the observed range, where it may matter more.
constexpr double kUnseenExponent = 0.5;
constexpr double kUnseenCountedExponent = 0.1;
constexpr double kFartherExponent = 0.05;
// The correlation length of the local effect, in the logarithm of the work.
constexpr double kDriftLength = 3;
constexpr double kOutlierFreedom = 3;

// A hinge is smoothed a little, so that the trend has a gradient everywhere.
constexpr double kHardSharpness = 20;

// The standard deviations of the three parts of the covariance.
enum Part { kExponents, kDrift, kQuirk, kParts };
using Scales = std::array<double, kParts>;
constexpr Scales kUsualScales = {0.02, 0.05, 0.02};
constexpr double kScaleDeviation = 1.5;

// Launch overhead has jitter, so runs that are mostly overhead are noisier.
double Unsteadiness(double share) { return 1 + 3 * Square(1 - share); }

}  // namespace

class Curve::Fitter {
 public:
  Fitter(const ScalingModel& scaling, std::span<const Point> points, double floor_seconds)
      : points_(points) {
    curve_.scaling_ = scaling;
    Gather();
    FindSlopes();
    Start(floor_seconds);
  }

  Curve Run() && {
    Linearise();
    ChooseScales();
    Settle();
    Distrust();
    ChooseScales();
    Distrust();
    Settle();
    Finish();
    return std::move(curve_);
  }

 private:
  struct Workload {
    size_t point;
    std::vector<double> runs;
    double log_work = 0;
    double log_seconds = 0;
    double excess = 0;
  };

  const Size& SizeOf(const Workload& workload) const { return points_[workload.point].size; }
  Eigen::Index count() const { return std::ssize(workloads_); }

  // Reduces each workload's runs to a trimmed mean, and estimates the noise from the repeats.
  void Gather() {
    std::map<uint64_t, size_t> places;
    std::vector<double> steps;
    for (size_t i = points_.size(); i-- > 0;) {
      if (workloads_.size() == kMaxWorkloads && !places.contains(points_[i].size.identity))
        continue;
      const auto [place, added] = places.try_emplace(points_[i].size.identity, workloads_.size());
      if (added) workloads_.push_back({i, {}, curve_.scaling_.LogWork(points_[i].size)});
      std::vector<double>& runs = workloads_[place->second].runs;
      if (!added) steps.push_back(runs.back() - points_[i].log_seconds);
      if (runs.size() < kLatestRuns) runs.push_back(points_[i].log_seconds);
    }
    const auto pairs = static_cast<double>(steps.size());
    const double seen =
        steps.empty() ? 0
                      : Square(std::min(DeviationOfPairs(std::move(steps)), kNoisePerPair * pairs));
    curve_.noise_ =
        (kUsualNoiseWeight * Square(kUsualNoise) + pairs * seen) / (kUsualNoiseWeight + pairs);
    for (Workload& workload : workloads_) {
      const double median = Median(workload.runs);
      std::erase_if(workload.runs,
                    [&](double run) { return Square(run - median) > 9 * curve_.noise_; });
      for (const double run : workload.runs) workload.log_seconds += run / workload.runs.size();
    }
    std::ranges::stable_sort(workloads_, {}, &Workload::log_work);
  }

  void FindSlopes() {
    const bool counted = AllCounted(points_);
    const bool sure = counted && !points_[0].size.guessed;
    for (int feature = 0; feature < kFeatures; ++feature) {
      if (!counted && (feature == kOperations || feature == kTraffic)) continue;
      Slope slope{.feature = feature, .least = INFINITY, .most = -INFINITY};
      for (const Workload& workload : workloads_) {
        const double value = SizeOf(workload).logs[feature];
        slope.centre += value / count();
        slope.least = std::min(slope.least, value);
        slope.most = std::max(slope.most, value);
      }
      const double unseen = sure ? kUnseenCountedExponent : kUnseenExponent;
      const bool varied = slope.most > slope.least;
      const bool in_law = curve_.scaling_.exponents[feature] != 0;
      slope.doubt = Square(kFartherExponent) +
                    (in_law ? 0 : Square(unseen / (varied ? static_cast<double>(count()) : 1)));
      if (varied) free_.push_back(curve_.slopes_.size());
      curve_.slopes_.push_back(slope);
    }
  }

  void Start(double floor_seconds) {
    const Line line = Line::Fit(curve_.scaling_, points_);
    const double fastest = std::ranges::min(workloads_, {}, &Workload::log_seconds).log_seconds;
    const Workload& largest = workloads_.back();
    prior_ = VectorXd::Zero(2 + std::ssize(free_));
    prior_[0] = std::min(std::log(floor_seconds), fastest - 0.1);
    prior_[1] = largest.log_seconds - largest.log_work - std::log(2);
    parameters_ = prior_;
    if (line.rate > 0) parameters_[1] = std::log(line.rate) - line.log_origin;
    if (line.hard_floor) parameters_[0] = std::log(line.floor);
    drifts_.resize(count(), count());
    for (Eigen::Index i = 0; i < count(); ++i) {
      for (Eigen::Index j = 0; j <= i; ++j) {
        drifts_(i, j) = drifts_(j, i) =
            std::exp((workloads_[j].log_work - workloads_[i].log_work) / kDriftLength);
      }
    }
    if (count() >= 4) Suspect(line);
  }

  // A workload starts as an outlier if it is far off the line and its neighbours are not.
  void Suspect(const Line& line) {
    const auto off = [&](Eigen::Index i) {
      return workloads_[i].log_seconds - line.LogSeconds(workloads_[i].log_work);
    };
    const double tolerated = 25 * line.variance + Square(0.2);
    for (Eigen::Index i = 0; i < count(); ++i) {
      const Eigen::Index middle = std::clamp<Eigen::Index>(i, 1, count() - 2);
      const double near = Median({off(middle - 1), off(middle), off(middle + 1)});
      workloads_[i].excess = std::max(0.0, Square(off(i) - near) - tolerated);
    }
  }

  void Adopt() {
    curve_.log_floor_ = parameters_[0];
    curve_.log_rate_ = parameters_[1];
    for (size_t i = 0; i < free_.size(); ++i) curve_.slopes_[free_[i]].value = parameters_[2 + i];
  }

  // Linearises the trend around the current values of its parameters.
  void Linearise() {
    Adopt();
    gradients_.resize(count(), parameters_.size());
    misses_.resize(count());
    noises_.resize(count());
    for (Eigen::Index i = 0; i < count(); ++i) {
      const Workload& workload = workloads_[i];
      const Trend trend = curve_.TrendAt(SizeOf(workload), workload.log_work);
      gradients_(i, 0) = 1 - trend.share;
      gradients_(i, 1) = trend.share;
      for (size_t j = 0; j < free_.size(); ++j) {
        const Slope& slope = curve_.slopes_[free_[j]];
        gradients_(i, 2 + j) = trend.share * (SizeOf(workload).logs[slope.feature] - slope.centre);
      }
      misses_[i] = workload.log_seconds - trend.log_seconds;
      noises_[i] = curve_.noise_ * Unsteadiness(trend.share) / workload.runs.size();
    }
    misses_ += gradients_.lazyProduct(parameters_ - prior_);
    const auto outer = [](const MatrixXd& columns) -> MatrixXd {
      return columns * columns.transpose();
    };
    trends_ =
        outer(gradients_.leftCols(2) * PriorVariances(scales_).head(2).cwiseSqrt().asDiagonal());
    exponents_ = outer(gradients_.rightCols(std::ssize(free_)));
  }

  VectorXd PriorVariances(const Scales& scales) const {
    VectorXd variances = VectorXd::Constant(prior_.size(), Square(scales[kExponents]));
    variances.head(2) << Square(kFloorDeviation), Square(kRateDeviation);
    return variances;
  }

  // Takes the covariance's Cholesky factor. Returns the negative log posterior of `scales`.
  double Factor(const Scales& scales) {
    MatrixXd covariance =
        trends_ + Square(scales[kExponents]) * exponents_ + Square(scales[kDrift]) * drifts_;
    for (Eigen::Index i = 0; i < count(); ++i) {
      covariance(i, i) += Square(scales[kQuirk]) + noises_[i] + workloads_[i].excess;
    }
    factor_.compute(covariance);
    weights_ = factor_.solve(misses_);
    double cost = misses_.dot(weights_) / 2 + factor_.matrixLLT().diagonal().array().log().sum();
    for (int part = 0; part < kParts; ++part) {
      cost += Square(std::log(scales[part] / kUsualScales[part]) / kScaleDeviation) / 2;
    }
    return cost;
  }

  // Gauss-Newton, with short steps since the trend bends sharply where work overtakes overhead.
  void Settle() {
    for (int step = 0; step < 8; ++step) {
      Linearise();
      Factor(scales_);
      const VectorXd pulls = gradients_.transpose().lazyProduct(weights_);
      const VectorXd change = prior_ + PriorVariances(scales_).cwiseProduct(pulls) - parameters_;
      const double longest = change.cwiseAbs().maxCoeff();
      if (longest < 0.02) return;
      parameters_ += change * std::min(1.0, 1 / longest) * (step < 4 ? 1 : 0.5);
    }
    Linearise();
    Factor(scales_);
  }

  void ChooseScales() {
    if (count() < 3) return;
    double least = Factor(scales_);
    for (const int part : {kDrift, kQuirk, kExponents}) {
      for (const double factor : {2.5, 1 / 2.5}) {
        int moves = 0;
        for (; moves < 3; ++moves) {
          Scales tried = scales_;
          tried[part] *= factor;
          const double cost = Factor(tried);
          if (!(cost < least)) break;
          least = cost;
          scales_ = tried;
        }
        if (moves > 0) break;
      }
    }
    Factor(scales_);
  }

  MatrixXd Inverse() const { return factor_.solve(MatrixXd::Identity(count(), count())); }

  // A workload with a large leave-one-out error gets the extra variance that Student's t implies.
  void Distrust() {
    if (count() < 4) return;
    const VectorXd precisions = Inverse().diagonal();
    for (Eigen::Index i = 0; i < count(); ++i) {
      const double miss = weights_[i] / precisions[i];
      const double expected = 1 / precisions[i] - workloads_[i].excess;
      workloads_[i].excess = std::max(0.0, Square(miss) / kOutlierFreedom - 2 * expected);
    }
  }

  void Finish() {
    curve_.drift_ = Square(scales_[kDrift]);
    curve_.quirk_ = Square(scales_[kQuirk]);
    const MatrixXd inverse = Inverse();
    const VectorXd drifts = curve_.drift_ * drifts_.lazyProduct(weights_);
    std::vector<double> errors;
    for (Eigen::Index i = 0; i < count(); ++i) {
      const Workload& workload = workloads_[i];
      // An odd time that repeats is a property of the workload. A single odd run may be chance.
      const double chance = noises_[i] + (workload.runs.size() == 1 ? workload.excess : 0);
      const LogTimeEstimate belief = {workload.log_seconds - chance * weights_[i],
                                      std::max(0.0, chance - Square(chance) * inverse(i, i)),
                                      noises_[i] * workload.runs.size()};
      const Trend trend = curve_.TrendAt(SizeOf(workload), workload.log_work);
      const double miss = weights_[i] / inverse(i, i);
      curve_.knots_.push_back({workload.log_work, SizeOf(workload).identity, drifts[i], belief,
                               workload.point, workload.log_seconds - trend.log_seconds, miss,
                               workload.excess});
      errors.push_back(std::abs(std::expm1(miss)));
    }
    curve_.error_ = count() < 3 ? std::sqrt(curve_.noise_) : Median(std::move(errors));
    const VectorXd floor = Square(kFloorDeviation) * gradients_.col(0);
    const VectorXd rate = Square(kRateDeviation) * gradients_.col(1);
    curve_.floor_variance_ = Square(kFloorDeviation) - floor.dot(inverse.lazyProduct(floor));
    curve_.rate_variance_ = Square(kRateDeviation) - rate.dot(inverse.lazyProduct(rate));
    curve_.covariance_ = -floor.dot(inverse.lazyProduct(rate));
  }

  std::span<const Point> points_;
  Curve curve_;
  std::vector<Workload> workloads_;
  // The indices of the slopes whose features vary, and which can therefore be estimated.
  std::vector<size_t> free_;
  Scales scales_ = kUsualScales;
  // The logarithms of the overhead and the rate, and then the free slopes.
  VectorXd prior_, parameters_;
  MatrixXd gradients_;
  // Covariances between the workloads. The last two are for a scale of 1.
  MatrixXd trends_, exponents_, drifts_;
  VectorXd misses_, noises_, weights_;
  Eigen::LLT<MatrixXd> factor_;
};

Curve Curve::Fit(const ScalingModel& scaling, std::span<const Point> points, double floor_seconds) {
  return Fitter(scaling, points, floor_seconds).Run();
}

Curve::Trend Curve::TrendAt(const Size& size, double log_work) const {
  double above = log_rate_ + log_work - log_floor_;
  for (const Slope& slope : slopes_) {
    // A feature that the scaling model does not use is not extrapolated.
    const double value = size.logs[slope.feature];
    const bool in_law = scaling_.exponents[slope.feature] != 0;
    above += slope.value *
             ((in_law ? value : std::clamp(value, slope.least, slope.most)) - slope.centre);
  }
  const double sharpness = scaling_.hard_floor ? kHardSharpness : 1;
  const double lesser = std::exp(-sharpness * std::abs(above));
  return {log_floor_ + std::max(above, 0.0) + std::log1p(lesser) / sharpness,
          (above > 0 ? 1 : lesser) / (1 + lesser)};
}

const Curve::Knot* Curve::Find(const Size& size) const {
  const auto knot = std::ranges::find(knots_, size.identity, &Knot::identity);
  return knot == knots_.end() ? nullptr : &*knot;
}

LogTimeEstimate Curve::At(const Size& size, std::optional<double> residual) const {
  if (const Knot* knot = Find(size)) return knot->belief;
  const double log_work = scaling_.LogWork(size);
  const Trend trend = TrendAt(size, log_work);
  LogTimeEstimate belief = {trend.log_seconds, 0, quirk_ + noise_ * Unsteadiness(trend.share)};

  // The local effect is a Markov process, so only the nearest workload on each side matters.
  const auto next = std::ranges::lower_bound(knots_, log_work, {}, &Knot::log_work);
  const Knot& below = next == knots_.begin() ? *next : next[-1];
  const Knot& above = next == knots_.end() ? below : *next;
  const double to_below = std::exp(-std::abs(log_work - below.log_work) / kDriftLength);
  const double to_above = std::exp(-std::abs(log_work - above.log_work) / kDriftLength);
  double forgotten = 1 - Square(to_below);
  if (const double apart = 1 - Square(to_below * to_above); &below != &above && apart > 1e-9) {
    belief.log_seconds += (below.drift * to_below * (1 - Square(to_above)) +
                           above.drift * to_above * (1 - Square(to_below))) /
                          apart;
    forgotten *= (1 - Square(to_above)) / apart;
  } else {
    belief.log_seconds += below.drift * to_below;
  }
  if (residual) {
    // The residual replaces the local effect, but fades outside the range where it was validated.
    const double beyond = &below == &above ? std::abs(log_work - below.log_work) : 0;
    belief.log_seconds =
        std::lerp(belief.log_seconds, trend.log_seconds + *residual, std::exp(-beyond));
  }
  // Near a workload that has run, the errors of the trend and of the local effect cancel.
  const double trend_doubt = Square(1 - trend.share) * floor_variance_ +
                             Square(trend.share) * rate_variance_ +
                             2 * trend.share * (1 - trend.share) * covariance_;
  belief.doubt = forgotten * (drift_ + std::max(0.0, trend_doubt)) +
                 std::min(below.belief.doubt, above.belief.doubt);
  for (const Slope& slope : slopes_) {
    const double value = size.logs[slope.feature];
    belief.doubt += slope.doubt * Square(value - std::clamp(value, slope.least, slope.most));
  }
  return belief;
}

}  // namespace encke::predictors
