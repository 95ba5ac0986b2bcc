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
constexpr double kOverheadDeviation = 1;
constexpr double kRateDeviation = 3;
constexpr double kPriorNoise = 0.02;
constexpr double kPriorNoiseWeight = 1;
// A few repeats cannot tell high noise from an outlier, so each pair justifies only this much.
constexpr double kNoisePerPair = 0.1;
// Standard deviations of a feature's exponent beyond the observed range, where it may matter more.
constexpr double kUnseenExponent = 0.5;
constexpr double kUnseenCountedExponent = 0.1;
constexpr double kFartherExponent = 0.05;
// The correlation length of the local effect, in the logarithm of the work.
constexpr double kLocalLength = 3;
constexpr double kOutlierFreedom = 3;

// A hinge is smoothed a little, so that the trend has a gradient everywhere.
constexpr double kHingeSharpness = 20;

// The standard deviations of the three parts of the covariance.
enum Part { kSlopes, kLocal, kPerWorkload, kParts };
using Scales = std::array<double, kParts>;
constexpr Scales kPriorScales = {0.02, 0.05, 0.02};
constexpr double kScaleDeviation = 1.5;

// Launch overhead has jitter, so runs that are mostly overhead are noisier.
double NoiseFactor(double share) { return 1 + 3 * Square(1 - share); }

}  // namespace

class Curve::Fitter {
 public:
  Fitter(const ScalingModel& scaling, std::span<const Point> points, double overhead_seconds)
      : points_(points) {
    curve_.scaling_ = scaling;
    GroupRuns();
    FindSlopes();
    Initialise(overhead_seconds);
  }

  Curve Run() && {
    Linearise();
    ChooseScales();
    FitTrend();
    ReweightOutliers();
    ChooseScales();
    ReweightOutliers();
    FitTrend();
    Finish();
    return std::move(curve_);
  }

 private:
  struct Workload {
    size_t point;
    std::vector<double> runs;
    double log_work = 0;
    double log_seconds = 0;
    double inflation = 0;
  };

  const Size& SizeOf(const Workload& workload) const { return points_[workload.point].size; }
  Eigen::Index count() const { return std::ssize(workloads_); }

  // Reduces each workload's runs to a trimmed mean, and estimates the noise from the repeats.
  void GroupRuns() {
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
        (kPriorNoiseWeight * Square(kPriorNoise) + pairs * seen) / (kPriorNoiseWeight + pairs);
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
    const bool exact = counted && !points_[0].size.guessed;
    for (int feature = 0; feature < kFeatures; ++feature) {
      if (!counted && (feature == kOperations || feature == kTraffic)) continue;
      Slope slope{.feature = feature, .least = INFINITY, .most = -INFINITY};
      for (const Workload& workload : workloads_) {
        const double value = SizeOf(workload).logs[feature];
        slope.centre += value / count();
        slope.least = std::min(slope.least, value);
        slope.most = std::max(slope.most, value);
      }
      const double unseen = exact ? kUnseenCountedExponent : kUnseenExponent;
      const bool varied = slope.most > slope.least;
      const bool in_model = curve_.scaling_.exponents[feature] != 0;
      slope.extrapolation_variance =
          Square(kFartherExponent) +
          (in_model ? 0 : Square(unseen / (varied ? static_cast<double>(count()) : 1)));
      if (varied) free_.push_back(curve_.slopes_.size());
      curve_.slopes_.push_back(slope);
    }
  }

  void Initialise(double overhead_seconds) {
    const LinearFit line = LinearFit::Fit(curve_.scaling_, points_);
    const double fastest = std::ranges::min(workloads_, {}, &Workload::log_seconds).log_seconds;
    const Workload& largest = workloads_.back();
    prior_ = VectorXd::Zero(2 + std::ssize(free_));
    prior_[0] = std::min(std::log(overhead_seconds), fastest - 0.1);
    prior_[1] = largest.log_seconds - largest.log_work - std::log(2);
    parameters_ = prior_;
    if (line.rate > 0) parameters_[1] = std::log(line.rate) - line.log_origin;
    if (line.hinge) parameters_[0] = std::log(line.overhead);
    local_covariance_.resize(count(), count());
    for (Eigen::Index i = 0; i < count(); ++i) {
      for (Eigen::Index j = 0; j <= i; ++j) {
        local_covariance_(i, j) = local_covariance_(j, i) =
            std::exp((workloads_[j].log_work - workloads_[i].log_work) / kLocalLength);
      }
    }
    if (count() >= 4) FindInitialOutliers(line);
  }

  // A workload starts as an outlier if it is far off the line and its neighbours are not.
  void FindInitialOutliers(const LinearFit& line) {
    const auto off = [&](Eigen::Index i) {
      return workloads_[i].log_seconds - line.LogSeconds(workloads_[i].log_work);
    };
    const double tolerated = 25 * line.variance + Square(0.2);
    for (Eigen::Index i = 0; i < count(); ++i) {
      const Eigen::Index middle = std::clamp<Eigen::Index>(i, 1, count() - 2);
      const double near = Median({off(middle - 1), off(middle), off(middle + 1)});
      workloads_[i].inflation = std::max(0.0, Square(off(i) - near) - tolerated);
    }
  }

  // Linearises the trend around the current values of its parameters.
  void Linearise() {
    curve_.log_overhead_ = parameters_[0];
    curve_.log_rate_ = parameters_[1];
    for (size_t i = 0; i < free_.size(); ++i) curve_.slopes_[free_[i]].value = parameters_[2 + i];
    gradients_.resize(count(), parameters_.size());
    residuals_.resize(count());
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
      residuals_[i] = workload.log_seconds - trend.log_seconds;
      noises_[i] = curve_.noise_ * NoiseFactor(trend.share) / workload.runs.size();
    }
    residuals_ += gradients_.lazyProduct(parameters_ - prior_);
    const auto outer = [](const MatrixXd& columns) -> MatrixXd {
      return columns * columns.transpose();
    };
    trend_covariance_ =
        outer(gradients_.leftCols(2) * PriorVariances(scales_).head(2).cwiseSqrt().asDiagonal());
    slope_covariance_ = outer(gradients_.rightCols(std::ssize(free_)));
  }

  VectorXd PriorVariances(const Scales& scales) const {
    VectorXd variances = VectorXd::Constant(prior_.size(), Square(scales[kSlopes]));
    variances.head(2) << Square(kOverheadDeviation), Square(kRateDeviation);
    return variances;
  }

  // Takes the covariance's Cholesky factor. Returns the negative log posterior of `scales`.
  double Factorise(const Scales& scales) {
    MatrixXd covariance = trend_covariance_ + Square(scales[kSlopes]) * slope_covariance_ +
                          Square(scales[kLocal]) * local_covariance_;
    for (Eigen::Index i = 0; i < count(); ++i) {
      covariance(i, i) += Square(scales[kPerWorkload]) + noises_[i] + workloads_[i].inflation;
    }
    factor_.compute(covariance);
    weights_ = factor_.solve(residuals_);
    double cost = residuals_.dot(weights_) / 2 + factor_.matrixLLT().diagonal().array().log().sum();
    for (int part = 0; part < kParts; ++part) {
      cost += Square(std::log(scales[part] / kPriorScales[part]) / kScaleDeviation) / 2;
    }
    return cost;
  }

  // Gauss-Newton, with short steps since the trend bends sharply where work overtakes overhead.
  void FitTrend() {
    for (int step = 0; step < 8; ++step) {
      Linearise();
      Factorise(scales_);
      const VectorXd gradient = gradients_.transpose().lazyProduct(weights_);
      const VectorXd change = prior_ + PriorVariances(scales_).cwiseProduct(gradient) - parameters_;
      const double longest = change.cwiseAbs().maxCoeff();
      if (longest < 0.02) return;
      parameters_ += change * std::min(1.0, 1 / longest) * (step < 4 ? 1 : 0.5);
    }
    Linearise();
    Factorise(scales_);
  }

  void ChooseScales() {
    if (count() < 3) return;
    double least = Factorise(scales_);
    for (const int part : {kLocal, kPerWorkload, kSlopes}) {
      for (const double factor : {2.5, 1 / 2.5}) {
        int moves = 0;
        for (; moves < 3; ++moves) {
          Scales tried = scales_;
          tried[part] *= factor;
          const double cost = Factorise(tried);
          if (!(cost < least)) break;
          least = cost;
          scales_ = tried;
        }
        if (moves > 0) break;
      }
    }
    Factorise(scales_);
  }

  MatrixXd Inverse() const { return factor_.solve(MatrixXd::Identity(count(), count())); }

  // A workload with a large leave-one-out error gets the extra variance that Student's t implies.
  void ReweightOutliers() {
    if (count() < 4) return;
    const VectorXd precisions = Inverse().diagonal();
    for (Eigen::Index i = 0; i < count(); ++i) {
      const double loo_error = weights_[i] / precisions[i];
      const double expected = 1 / precisions[i] - workloads_[i].inflation;
      workloads_[i].inflation = std::max(0.0, Square(loo_error) / kOutlierFreedom - 2 * expected);
    }
  }

  void Finish() {
    curve_.local_variance_ = Square(scales_[kLocal]);
    curve_.workload_variance_ = Square(scales_[kPerWorkload]);
    const MatrixXd inverse = Inverse();
    const VectorXd local_effects = curve_.local_variance_ * local_covariance_.lazyProduct(weights_);
    std::vector<double> errors;
    for (Eigen::Index i = 0; i < count(); ++i) {
      const Workload& workload = workloads_[i];
      // An odd time that repeats is a property of the workload. A single odd run may be chance.
      const double variance = noises_[i] + (workload.runs.size() == 1 ? workload.inflation : 0);
      const LogTimeEstimate estimate = {workload.log_seconds - variance * weights_[i],
                                        std::max(0.0, variance - Square(variance) * inverse(i, i)),
                                        noises_[i] * workload.runs.size()};
      const Trend trend = curve_.TrendAt(SizeOf(workload), workload.log_work);
      const double loo_error = weights_[i] / inverse(i, i);
      curve_.fitted_.push_back({workload.log_work, SizeOf(workload).identity, local_effects[i],
                                estimate, workload.point, workload.log_seconds - trend.log_seconds,
                                loo_error, workload.inflation});
      errors.push_back(std::abs(std::expm1(loo_error)));
    }
    curve_.error_ = count() < 3 ? std::sqrt(curve_.noise_) : Median(std::move(errors));
    const VectorXd overhead = Square(kOverheadDeviation) * gradients_.col(0);
    const VectorXd rate = Square(kRateDeviation) * gradients_.col(1);
    curve_.overhead_variance_ =
        Square(kOverheadDeviation) - overhead.dot(inverse.lazyProduct(overhead));
    curve_.rate_variance_ = Square(kRateDeviation) - rate.dot(inverse.lazyProduct(rate));
    curve_.covariance_ = -overhead.dot(inverse.lazyProduct(rate));
  }

  std::span<const Point> points_;
  Curve curve_;
  std::vector<Workload> workloads_;
  // The indices of the slopes whose features vary, and which can therefore be estimated.
  std::vector<size_t> free_;
  Scales scales_ = kPriorScales;
  // The logarithms of the overhead and the rate, and then the free slopes.
  VectorXd prior_, parameters_;
  MatrixXd gradients_;
  // Covariances between the workloads. The last two are for a scale of 1.
  MatrixXd trend_covariance_, slope_covariance_, local_covariance_;
  VectorXd residuals_, noises_, weights_;
  Eigen::LLT<MatrixXd> factor_;
};

Curve Curve::Fit(const ScalingModel& scaling, std::span<const Point> points,
                 double overhead_seconds) {
  return Fitter(scaling, points, overhead_seconds).Run();
}

Curve::Trend Curve::TrendAt(const Size& size, double log_work) const {
  double above = log_rate_ + log_work - log_overhead_;
  for (const Slope& slope : slopes_) {
    // A feature that the scaling model does not use is not extrapolated.
    const double value = size.logs[slope.feature];
    const bool in_model = scaling_.exponents[slope.feature] != 0;
    above += slope.value *
             ((in_model ? value : std::clamp(value, slope.least, slope.most)) - slope.centre);
  }
  const double sharpness = scaling_.hinge ? kHingeSharpness : 1;
  const double lesser = std::exp(-sharpness * std::abs(above));
  return {log_overhead_ + std::max(above, 0.0) + std::log1p(lesser) / sharpness,
          (above > 0 ? 1 : lesser) / (1 + lesser)};
}

const Curve::WorkloadFit* Curve::Find(const Size& size) const {
  const auto fitted = std::ranges::find(fitted_, size.identity, &WorkloadFit::identity);
  return fitted == fitted_.end() ? nullptr : &*fitted;
}

LogTimeEstimate Curve::At(const Size& size, std::optional<double> residual) const {
  if (const WorkloadFit* fitted = Find(size)) return fitted->estimate;
  const double log_work = scaling_.LogWork(size);
  const Trend trend = TrendAt(size, log_work);
  LogTimeEstimate estimate = {trend.log_seconds, 0,
                              workload_variance_ + noise_ * NoiseFactor(trend.share)};

  // The local effect is a Markov process, so only the nearest workload on each side matters.
  const auto next = std::ranges::lower_bound(fitted_, log_work, {}, &WorkloadFit::log_work);
  const WorkloadFit& below = next == fitted_.begin() ? *next : next[-1];
  const WorkloadFit& above = next == fitted_.end() ? below : *next;
  const double to_below = std::exp(-std::abs(log_work - below.log_work) / kLocalLength);
  const double to_above = std::exp(-std::abs(log_work - above.log_work) / kLocalLength);
  double unexplained = 1 - Square(to_below);
  if (const double apart = 1 - Square(to_below * to_above); &below != &above && apart > 1e-9) {
    estimate.log_seconds += (below.local_effect * to_below * (1 - Square(to_above)) +
                             above.local_effect * to_above * (1 - Square(to_below))) /
                            apart;
    unexplained *= (1 - Square(to_above)) / apart;
  } else {
    estimate.log_seconds += below.local_effect * to_below;
  }
  if (residual) {
    // The residual replaces the local effect, but fades outside the range where it was validated.
    const double beyond = &below == &above ? std::abs(log_work - below.log_work) : 0;
    estimate.log_seconds =
        std::lerp(estimate.log_seconds, trend.log_seconds + *residual, std::exp(-beyond));
  }
  // Near a workload that has run, the errors of the trend and of the local effect cancel.
  const double trend_variance = Square(1 - trend.share) * overhead_variance_ +
                                Square(trend.share) * rate_variance_ +
                                2 * trend.share * (1 - trend.share) * covariance_;
  estimate.variance = unexplained * (local_variance_ + std::max(0.0, trend_variance)) +
                      std::min(below.estimate.variance, above.estimate.variance);
  for (const Slope& slope : slopes_) {
    const double value = size.logs[slope.feature];
    estimate.variance +=
        slope.extrapolation_variance * Square(value - std::clamp(value, slope.least, slope.most));
  }
  return estimate;
}

}  // namespace encke::predictors
