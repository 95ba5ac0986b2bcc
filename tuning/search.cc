#include "tuning/search.h"

#include <Eigen/Dense>
#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>
#include <random>

#include "absl/strings/numbers.h"

namespace encke::tuning {
namespace {

using Eigen::ArrayXf;
using Eigen::Index;
using Eigen::MatrixXf;
using Eigen::VectorXf;

// These bound the time of a suggestion, whatever the size of the space and of the history.
constexpr size_t kMaxCandidates = 4096;
constexpr size_t kMaxOwnRuns = 96;
constexpr size_t kMaxOtherRuns = 48;
constexpr size_t kMaxOtherDevices = 5;
constexpr Index kMaxFeatures = 48;
// With nothing to go by, so many runs are chosen at random.
constexpr size_t kRandomRuns = 8;
constexpr int kFitSteps = 8;
// As fractions of the variance of a device's scores.
constexpr float kNoise = 0.02F;

// The distance between two configurations is a weighted sum over features.
struct Feature {
  size_t parameter;
  // For each of the parameter's values.
  std::vector<float> of_value;
  // Two different values are 1 apart, however far their numbers are.
  bool is_nominal;
};

// From 0 for the least to 1 for the greatest, in equal steps.
std::vector<float> Ranks(const std::vector<double>& numbers) {
  std::vector<double> sorted = numbers;
  std::ranges::sort(sorted);
  sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());
  std::vector<float> ranks;
  ranks.reserve(numbers.size());
  for (const double number : numbers) {
    ranks.push_back(static_cast<float>(std::ranges::lower_bound(sorted, number) - sorted.begin()) /
                    static_cast<float>(std::max<size_t>(sorted.size() - 1, 1)));
  }
  return ranks;
}

// Numbers act through their order. Whole numbers also act through their alignment, since vectors,
// warps and cache lines come in powers of two.
std::vector<Feature> FeaturesOf(const ConfigurationTable& table) {
  std::vector<Feature> features;
  std::vector<Feature> alignments;
  for (size_t parameter = 0; parameter < table.values.size(); ++parameter) {
    const std::vector<std::string>& values = table.values[parameter];
    if (values.size() < 2) continue;
    std::vector<double> numbers(values.size());
    std::vector<double> zero_bits(values.size());
    bool is_nominal = false;
    for (size_t i = 0; i < values.size(); ++i) {
      is_nominal |= !absl::SimpleAtod(values[i], &numbers[i]) || !std::isfinite(numbers[i]);
      if (uint64_t whole = 0; absl::SimpleAtoi(values[i], &whole) && whole > 0) {
        zero_bits[i] = std::countr_zero(whole);
      }
    }
    if (is_nominal) std::iota(numbers.begin(), numbers.end(), 0);
    features.push_back({parameter, Ranks(numbers), is_nominal});
    if (!is_nominal && values.size() > 2 && Ranks(zero_bits) != features.back().of_value) {
      alignments.push_back({parameter, Ranks(zero_bits), false});
    }
  }
  features.insert(features.end(), alignments.begin(), alignments.end());
  if (std::ssize(features) > kMaxFeatures) features.resize(kMaxFeatures);
  return features;
}

class Covariance {
 public:
  explicit Covariance(const ConfigurationTable& table)
      : table_(table),
        features_(FeaturesOf(table)),
        // Two random configurations then have a correlation of about a third.
        usual_weight_(3 / static_cast<float>(std::max<size_t>(features_.size(), 1))),
        weights_(ArrayXf::Constant(std::ssize(features_), usual_weight_)) {}

  // A row for each configuration, and a column for each feature.
  MatrixXf PointsOf(std::span<const size_t> rows) const {
    MatrixXf points(rows.size(), features_.size());
    for (Index column = 0; column < points.cols(); ++column) {
      const Feature& feature = features_[column];
      for (Index i = 0; i < points.rows(); ++i) {
        points(i, column) =
            feature.of_value[table_.cells[rows[i] * table_.values.size() + feature.parameter]];
      }
    }
    return points;
  }

  auto Gaps(const MatrixXf& points, float from, Index column) const {
    // Nominal values are at least 2^-17 apart.
    const float scale = features_[column].is_nominal ? 1 << 20 : 1;
    return ((points.col(column).array() - from).abs() * scale).min(1.0F);
  }

  MatrixXf Between(const MatrixXf& many, const MatrixXf& few) const {
    MatrixXf result(many.rows(), few.rows());
    ArrayXf distance(many.rows());
    for (Index j = 0; j < few.rows(); ++j) {
      distance.setZero();
      for (Index column = 0; column < many.cols(); ++column) {
        distance += weights_[column] * Gaps(many, few(j, column), column);
      }
      result.col(j) = (-distance).exp();
    }
    return result;
  }

  struct Sample {
    MatrixXf points;
    VectorXf scores;
  };
  // Climbs the marginal likelihood of all the devices' runs, with a log-normal prior on each
  // weight.
  void Fit(std::span<const Sample> samples) {
    for (int step = 0; step < kFitSteps; ++step) {
      ArrayXf slope = -(weights_ / usual_weight_).log();
      for (const auto& [points, scores] : samples) {
        const MatrixXf prior = Between(points, points);
        const MatrixXf identity = MatrixXf::Identity(prior.rows(), prior.cols());
        const MatrixXf inverse = (prior + kNoise * identity).llt().solve(identity);
        const VectorXf fitted = inverse * scores;
        const MatrixXf pull = (inverse - fitted * fitted.transpose()).cwiseProduct(prior);
        for (Index column = 0; column < points.cols(); ++column) {
          for (Index j = 0; j < points.rows(); ++j) {
            slope[column] += weights_[column] / 2 *
                             (pull.col(j).array() * Gaps(points, points(j, column), column)).sum();
          }
        }
      }
      weights_ *= (slope.max(-2).min(2) / static_cast<float>(step + 3)).exp();
    }
  }

 private:
  const ConfigurationTable& table_;
  const std::vector<Feature> features_;
  const float usual_weight_;
  ArrayXf weights_;
};

VectorXf Standardised(VectorXf values) {
  values.array() -= values.mean();
  return values / std::max(values.norm() / std::sqrt(static_cast<float>(values.size())), 1e-6F);
}

// Scores are the ranks of speeds, so that no outlier dominates, and a failure is simply the
// slowest. Of a long history, the latest runs and the fastest of the rest are kept.
Covariance::Sample SampleOf(History history, size_t most, const Covariance& covariance) {
  const auto speed = [](const Observation& one) {
    return one.time ? 1 / std::max(*one.time, 1e-12) : 0;
  };
  if (history.size() > most) {
    const auto latest = history.end() - static_cast<ptrdiff_t>(most / 2);
    std::ranges::stable_sort(history.begin(), latest, std::less(), speed);
    history.erase(history.begin(), history.end() - static_cast<ptrdiff_t>(most));
  }
  std::vector<size_t> rows;
  std::vector<double> speeds;
  for (const Observation& one : history) {
    rows.push_back(one.row);
    speeds.push_back(speed(one));
  }
  const std::vector<float> ranks = Ranks(speeds);
  return {covariance.PointsOf(rows), Standardised(VectorXf::Map(ranks.data(), std::ssize(ranks)))};
}

// A random subset, and those that differ in one parameter from some device's fastest.
std::vector<size_t> CandidatesAmong(const ConfigurationTable& table,
                                    std::span<const size_t> untried, std::span<const size_t> bests,
                                    std::mt19937_64& random) {
  if (untried.size() <= kMaxCandidates) return {untried.begin(), untried.end()};
  const size_t width = table.values.size();
  const auto is_near = [&](size_t row, size_t best) {
    size_t differences = 0;
    for (size_t i = 0; i < width && differences < 2; ++i) {
      differences += table.cells[row * width + i] != table.cells[best * width + i] ? 1 : 0;
    }
    return differences < 2;
  };
  std::vector<size_t> candidates;
  for (const size_t row : untried) {
    if (candidates.size() == kMaxCandidates / 4) break;
    if (std::ranges::any_of(bests, std::bind_front(is_near, row))) candidates.push_back(row);
  }
  while (candidates.size() < kMaxCandidates)
    candidates.push_back(untried[random() % untried.size()]);
  return candidates;
}

ArrayXf ExpectedImprovement(const ArrayXf& margin, const ArrayXf& deviation) {
  const ArrayXf z = margin / deviation;
  const ArrayXf below =
      z.unaryExpr([](float x) { return std::erfc(-x / std::numbers::sqrt2_v<float>) / 2; });
  return margin * below +
         deviation * (-z.square() / 2).exp() / std::sqrt(2 * std::numbers::pi_v<float>);
}

}  // namespace

size_t Suggest(const ConfigurationTable& table, std::span<const size_t> untried, const History& own,
               std::span<const History> others, uint64_t seed) {
  std::mt19937_64 random(seed * 1'000'003 + own.size());
  Covariance covariance(table);
  std::vector<Covariance::Sample> samples;
  std::vector<size_t> bests;
  const auto add = [&](const History& history, size_t most) {
    samples.push_back(SampleOf(history, most, covariance));
    const auto time = [](const Observation& one) { return one.time.value_or(INFINITY); };
    bests.push_back(std::ranges::min(history, {}, time).row);
  };
  for (auto other = others.rbegin(); other != others.rend(); ++other) {
    if (other->size() >= 2 && samples.size() < kMaxOtherDevices) add(*other, kMaxOtherRuns);
  }
  const auto sources = std::ssize(samples);
  if (sources == 0 && own.size() < kRandomRuns) return untried[random() % untried.size()];
  // First comes each other device's fastest.
  for (const size_t row : bests) {
    if (std::ranges::find(untried, row) != untried.end()) return row;
  }
  if (!own.empty()) add(own, kMaxOwnRuns);
  covariance.Fit(samples);

  const std::vector<size_t> candidates = CandidatesAmong(table, untried, bests, random);
  const MatrixXf unseen = covariance.PointsOf(candidates);
  const MatrixXf seen = own.empty() ? MatrixXf(0, unseen.cols()) : samples.back().points;
  // What each other device predicts. This device's scores are taken to be a weighted sum of those,
  // with weights that its own runs reveal, plus a part of its own.
  MatrixXf unseen_priors(unseen.rows(), sources);
  MatrixXf seen_priors(seen.rows(), sources);
  for (Index source = 0; source < sources; ++source) {
    const auto& [points, scores] = samples[source];
    MatrixXf prior = covariance.Between(points, points);
    prior.diagonal().array() += kNoise;
    const VectorXf fitted = prior.llt().solve(scores);
    unseen_priors.col(source) = covariance.Between(unseen, points) * fitted;
    seen_priors.col(source) = covariance.Between(seen, points) * fitted;
  }
  const float share = 1.0F / static_cast<float>(std::max<Index>(sources, 1));
  // Before any run, the weights are equal and come to a half, give or take a half.
  const float trust = 0.5F * share;
  ArrayXf mean = trust * unseen_priors.rowwise().sum();
  Index best = 0;
  if (own.empty()) {
    mean.maxCoeff(&best);
    return candidates[best];
  }
  const VectorXf& scores = samples.back().scores;
  const float doubt = 0.25F * share;
  // The 1 stands for an unknown constant.
  MatrixXf prior =
      (covariance.Between(seen, seen) + doubt * seen_priors * seen_priors.transpose()).array() + 1;
  prior.diagonal().array() += kNoise;
  const MatrixXf cross =
      (covariance.Between(unseen, seen) + doubt * unseen_priors * seen_priors.transpose()).array() +
      1;
  const Eigen::LLT<MatrixXf> factor(prior);
  mean += (cross * factor.solve(scores - trust * seen_priors.rowwise().sum())).array();
  const ArrayXf variance =
      2 + doubt * unseen_priors.rowwise().squaredNorm().array() -
      factor.matrixL().solve(cross.transpose()).colwise().squaredNorm().transpose().array();
  ExpectedImprovement(mean - scores.maxCoeff(), variance.max(1e-6F).sqrt()).maxCoeff(&best);
  return candidates[best];
}

}  // namespace encke::tuning
