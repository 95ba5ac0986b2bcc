#include "predictors/residuals.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <numeric>

namespace encke::predictors {
namespace {

using Eigen::ArrayXd;
using Eigen::ArrayXXd;
using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;

// Fewer workloads than this cannot determine so many hyperparameters.
constexpr size_t kLeastObservations = 32;
// The cost of a fit is cubic in the number of observations, and that of a prediction is linear.
constexpr size_t kMaxObservations = 384;
constexpr size_t kMaxGroups = 32;
constexpr int kTuningSteps = 20;
// The prior: a length scale is this many standard deviations of its input, the three variances are
// equal, and the logarithm of each hyperparameter has this standard deviation.
constexpr double kPriorLength = 2;
constexpr double kHyperparameterDeviation = 3;
// A lower bound on the prior of each variance.
constexpr double kLeastVariance = 0.005 * 0.005;
// The prior variance of a group's level, since its trend was fitted without the other groups' data.
constexpr double kLevelVariance = 0.1 * 0.1;

enum Hyperparameter { kSharedPart, kOwnPart, kNoisePart, kFirstInput };

double InputOf(const Size& size, double log_work, int input) {
  return input < kFeatures ? size.logs[input] : log_work;
}

}  // namespace

class ResidualModel::Fitter {
 public:
  Fitter(const ScalingModel& scaling, std::span<const Group> groups) {
    model_.scaling_ = scaling;
    ChooseObservations(groups);
    FindAxes();
  }

  bool HasEnough() const {
    return observations_.size() >= kLeastObservations && HasSeveralDirections();
  }

  // Maximises the marginal likelihood by Rprop, which needs only the signs of the gradient.
  Hyperparameters Tune() {
    Hyperparameters prior{};
    std::fill_n(prior.begin(), kFirstInput,
                std::log(kLeastVariance + residuals_.squaredNorm() / count() / 3));
    std::fill(prior.begin() + kFirstInput, prior.end(), -2 * std::log(kPriorLength));
    Hyperparameters tuned = prior, steps{}, before{};
    steps.fill(0.5);
    for (int step = 0; step < kTuningSteps; ++step) {
      Solve(tuned);
      const Hyperparameters gradient = Gradient(tuned);
      for (size_t i = 0; i < tuned.size(); ++i) {
        const double slope = gradient[i] - (tuned[i] - prior[i]) / Square(kHyperparameterDeviation);
        if (slope * before[i] != 0) steps[i] *= slope * before[i] > 0 ? 1.2 : 0.5;
        if (slope != 0) tuned[i] += std::copysign(steps[i], slope);
        before[i] = slope;
      }
    }
    return tuned;
  }

  std::optional<ResidualModel> Finish(const Hyperparameters& hyperparameters) && {
    Solve(hyperparameters);
    double errors = 0, curves_errors = 0;
    for (Index i = 0; i < count(); ++i) {
      if (observations_[i].fitted->inflation > 0) continue;
      errors += std::abs(weights_[i] / inverse_(i, i));
      curves_errors += std::abs(observations_[i].fitted->loo_error);
    }
    if (!(errors < curves_errors)) return std::nullopt;
    model_.weights_.assign(weights_.begin(), weights_.end());
    model_.coordinates_.assign(coordinates_.data(), coordinates_.data() + coordinates_.size());
    for (Block& block : model_.blocks_) {
      block.level = kLevelVariance * weights_.segment(block.first, block.count).sum();
    }
    return std::move(model_);
  }

 private:
  struct Observation {
    const Curve::WorkloadFit* fitted;
    const Size* size;

    double Input(int input) const { return InputOf(*size, fitted->log_work, input); }
  };

  Index count() const { return std::ssize(observations_); }

  // The largest groups get equal quotas of observations, and pass on what they do not use.
  void ChooseObservations(std::span<const Group> groups) {
    const auto size_of = [&](size_t group) { return groups[group].curve->workloads().size(); };
    std::vector<size_t> order(groups.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), size_of);
    model_.blocks_.resize(groups.size());
    for (size_t left = std::min(order.size(), kMaxGroups); left > 0; --left) {
      const Group& group = groups[order[left - 1]];
      const std::vector<Curve::WorkloadFit>& workloads = group.curve->workloads();
      const size_t taken =
          std::min(workloads.size(), (kMaxObservations - observations_.size()) / left);
      model_.blocks_[order[left - 1]] = {static_cast<int>(count()), static_cast<int>(taken)};
      for (size_t i = 0; i < taken; ++i) {
        const Curve::WorkloadFit& fitted = workloads[(2 * i + 1) * workloads.size() / (2 * taken)];
        observations_.push_back({&fitted, &group.points[fitted.point].size});
      }
    }
    residuals_.resize(count());
    for (Index i = 0; i < count(); ++i) residuals_[i] = observations_[i].fitted->residual;
  }

  void FindAxes() {
    const bool counted =
        std::ranges::all_of(observations_, [](const auto& one) { return one.size->counted; });
    standardised_.resize(count(), kInputs);
    for (int input = 0; input < kInputs && count() > 0; ++input) {
      if (!counted && (input == kOperations || input == kTraffic)) continue;
      ArrayXd values(count());
      for (Index i = 0; i < count(); ++i) values[i] = observations_[i].Input(input);
      const double centre = values.mean();
      const double deviation = std::sqrt((values - centre).square().mean());
      if (deviation < 1e-6) continue;
      standardised_.col(std::ssize(model_.axes_)) = (values - centre) / deviation;
      model_.axes_.push_back({input, centre, deviation});
    }
    standardised_.conservativeResize(count(), std::ssize(model_.axes_));
  }

  // If all inputs are collinear, there is only one size, and the curves' local effect covers it.
  bool HasSeveralDirections() const {
    constexpr double kCollinear = 0.99;
    for (Index axis = 1; axis < standardised_.cols(); ++axis) {
      if (std::abs((standardised_.col(axis) * standardised_.col(0)).mean()) < kCollinear)
        return true;
    }
    return false;
  }

  // The correlation function is Matérn 3/2: (1 + r) exp(-r), with sqrt(3) folded into the scales.
  void Solve(const Hyperparameters& hyperparameters) {
    model_.shared_ = std::exp(hyperparameters[kSharedPart]);
    model_.own_ = std::exp(hyperparameters[kOwnPart]);
    coordinates_ = standardised_;
    for (Index i = 0; Axis & axis : model_.axes_) {
      const double scale = std::sqrt(3 * std::exp(hyperparameters[kFirstInput + axis.input]));
      coordinates_.col(i++) *= scale;
      axis.scale = scale / axis.deviation;
    }
    decays_.resize(count(), count());
    correlations_.resize(count(), count());
    for (Index i = 0; i < count(); ++i) {
      ArrayXd distances = ArrayXd::Zero(count());
      for (Index axis = 0; axis < coordinates_.cols(); ++axis) {
        distances += (coordinates_.col(axis) - coordinates_(i, axis)).square();
      }
      distances = distances.sqrt();
      decays_.col(i) = (-distances).exp();
      correlations_.col(i) = (1 + distances) * decays_.col(i);
    }
    MatrixXd covariance = model_.shared_ * correlations_;
    for (const auto& [first, size, level] : model_.blocks_) {
      covariance.block(first, first, size, size).array() +=
          model_.own_ * correlations_.block(first, first, size, size) + kLevelVariance;
    }
    for (Index i = 0; i < count(); ++i) {
      covariance(i, i) +=
          std::exp(hyperparameters[kNoisePart]) + observations_[i].fitted->inflation;
    }
    inverse_ = covariance.llt().solve(MatrixXd::Identity(count(), count()));
    weights_ = inverse_.lazyProduct(residuals_);
  }

  // The gradient of the log marginal likelihood. Call Solve first.
  Hyperparameters Gradient(const Hyperparameters& hyperparameters) const {
    // The derivatives with respect to each entry of the covariance.
    const ArrayXXd derivatives = (weights_.lazyProduct(weights_.transpose()) - inverse_) / 2;
    Hyperparameters gradient{};
    gradient[kSharedPart] = model_.shared_ * (derivatives * correlations_).sum();
    gradient[kNoisePart] = std::exp(hyperparameters[kNoisePart]) * derivatives.matrix().trace();
    ArrayXXd variances = ArrayXXd::Constant(count(), count(), model_.shared_);
    for (const auto& [first, size, level] : model_.blocks_) {
      variances.block(first, first, size, size) += model_.own_;
      gradient[kOwnPart] +=
          model_.own_ * (derivatives * correlations_).block(first, first, size, size).sum();
    }
    // The derivatives with respect to each squared distance.
    const ArrayXXd slopes = derivatives * variances * decays_ / -2;
    for (Index axis = 0; axis < coordinates_.cols(); ++axis) {
      double& sum = gradient[kFirstInput + model_.axes_[axis].input];
      for (Index i = 0; i < count(); ++i) {
        sum += (slopes.col(i) * (coordinates_.col(axis) - coordinates_(i, axis)).square()).sum();
      }
    }
    return gradient;
  }

  ResidualModel model_;
  std::vector<Observation> observations_;
  // A row for each observation, and a column for each axis.
  ArrayXXd standardised_, coordinates_;
  // A row and a column for each observation.
  ArrayXXd decays_, correlations_;
  MatrixXd inverse_;
  VectorXd residuals_, weights_;
};

absl::Duration ResidualModel::Effort(size_t workloads, bool tune) {
  if (workloads < kLeastObservations) return absl::ZeroDuration();
  const auto count = static_cast<double>(std::min(workloads, kMaxObservations));
  return absl::Nanoseconds(Square(count) * (20 + count / 3)) * (tune ? 1 + kTuningSteps : 1);
}

std::optional<ResidualModel> ResidualModel::Fit(const ScalingModel& scaling,
                                                std::span<const Group> groups,
                                                std::optional<Hyperparameters>& hyperparameters) {
  Fitter fitter(scaling, groups);
  if (!fitter.HasEnough()) return std::nullopt;
  if (!hyperparameters) hyperparameters = fitter.Tune();
  return std::move(fitter).Finish(*hyperparameters);
}

std::optional<double> ResidualModel::At(size_t group, const Size& size) const {
  const Block& block = blocks_[group];
  if (block.count == 0) return std::nullopt;
  // The fixed maximum size keeps these arrays on the stack.
  using Column = Eigen::Array<double, Eigen::Dynamic, 1, Eigen::ColMajor, kMaxObservations>;
  const Index count = std::ssize(weights_);
  const double log_work = scaling_.LogWork(size);
  Column distances = Column::Zero(count);
  for (const double* coordinates = coordinates_.data(); const Axis& axis : axes_) {
    const double own = (InputOf(size, log_work, axis.input) - axis.centre) * axis.scale;
    distances += (ArrayXd::Map(coordinates, count) - own).square();
    coordinates += count;
  }
  distances = distances.sqrt();
  const Column terms = (1 + distances) * (-distances).exp() * ArrayXd::Map(weights_.data(), count);
  return block.level + shared_ * terms.sum() + own_ * terms.segment(block.first, block.count).sum();
}

}  // namespace encke::predictors
