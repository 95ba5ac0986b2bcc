#include "broker/placement/exploration.h"

#include <algorithm>
#include <cmath>

#include "broker/placement/straggler_threshold.h"

namespace encke::broker {
namespace {

// A device is too risky if its doubtful finish is beyond this many times the safest, and this much.
constexpr double kRiskFactor = 4;
constexpr double kHarmlessSeconds = 0.01;
// A trial may cost this much, or as much as the job.
constexpr double kSmallLossSeconds = 2;
// A kernel is expected to be run this many times as much again as it has been, up to a limit.
constexpr double kFuture = 4;
constexpr double kMostFutureJobs = 1000;
// A trial must promise this part of each later job's time.
constexpr double kWorthwhileGain = 0.05;
// Past a kernel's first jobs, a trial that only may pay costs at most this part of its time so far.
// One is likely to pay if its predicted time saves this part.
constexpr uint64_t kFirstJobs = 16;
constexpr double kSpeculationShare = 0.1;
constexpr double kLikelyGain = 0.3;
// Devices that lose share this part of the kernel's time, and wait at least this many jobs.
constexpr double kRetryShare = 0.02;
constexpr uint64_t kRunsBetweenRetries = 32;

constexpr char kSafer[] =
    "the earliest finish, allowing for doubt: one that is predicted sooner may also be far slower";
constexpr char kIdle[] = "it is idle, and predicted to finish sooner than the safer choice";
constexpr char kUncertain[] = "a trial: it is idle and may be faster, and little would be lost";
constexpr char kUnbuilt[] = "a trial: it should be faster once it has built this kernel";
constexpr char kImproved[] = "a trial: its last run was far faster than predicted";
constexpr char kForgotten[] = "a trial: it has lost for a long time, and may have changed";

double Normal(double deviations) { return std::erfc(-deviations / std::sqrt(2.0)) / 2; }

// The mean of max(0, limit - time), for a log-normal time.
double ExpectedSaving(double limit, const predictors::Prediction& time) {
  if (limit <= 0) return 0;
  const double deviation = std::max(time.uncertainty, 1e-6);
  const double margin = std::log(limit / time.seconds) / deviation;
  return limit * Normal(margin) -
         time.seconds * std::exp(deviation * deviation / 2) * Normal(margin - deviation);
}

// How late it may finish for want of knowing the device. A spread that has been measured is no such
// risk: it evens out over many jobs, and a straggler gets a second attempt.
double DoubtfulFinish(const CostEstimate& estimate) {
  if (!estimate.run.measured()) return estimate.late_finish();
  const double high =
      estimate.run.seconds * std::exp(predictors::kNinetyPercent * estimate.run.uncertainty);
  return estimate.finish() + std::min(high, estimate.run.high) - estimate.run.seconds;
}

class Trials {
 public:
  Trials(const CostEstimate& best, const DevicePool& pool, const SchedulingClass& job_class,
         const Work& work, size_t rivals)
      : best_(best),
        pool_(pool),
        past_(pool.PastOf(job_class.kernels)),
        shape_uses_(1 + kFuture * pool.models()
                                      .Find(best.way->kernel)
                                      ->RunsWithShape(work.extents[best.way->variant].shape)),
        rivals_(static_cast<double>(rivals)) {}

  // Sets the quote's exception, and returns the seconds that a trial should save in the long run.
  // Unset if there is no reason for one.
  std::optional<double> Weigh(CostEstimate& estimate) const {
    if (estimate.lacks_input) return std::nullopt;
    // A trial that goes badly is overtaken by a second attempt on the best device.
    const double worst_loss =
        LateSeconds({estimate.transfer, estimate.build(), INFINITY}, best_.late_finish(),
                    pool_.models().UsualBuildSeconds(estimate.device->spec));
    // A chain would go there and come back, so its data moves twice.
    const bool moves_data = estimate.remote_bytes > best_.remote_bytes;
    const double loss = std::min(estimate.mean_finish() - best_.mean_finish(), worst_loss) +
                        (moves_data ? estimate.transfer : 0);
    const double risk = std::min(DoubtfulFinish(estimate) - best_.finish(), worst_loss);
    const bool affordable =
        risk <= std::max({kSmallLossSeconds, best_.finish(), kRetryShare * past_.seconds});
    const v1::Model* model = pool_.models().Find(estimate.way->kernel, estimate.device->spec);
    const DevicePool::Try* last =
        pool_.LastTry(estimate.way->kernel, estimate.way->variant, *estimate.device);
    // A job that left no run behind failed there.
    const bool fruitful = last == nullptr || (model != nullptr && model->runs() != last->own_runs);
    const double to_beat = Recurring(best_) + best_.run.seconds - Recurring(estimate);
    const double least_gain = kWorthwhileGain * (Recurring(best_) + best_.run.seconds);

    const bool likely = estimate.run.seconds < (1 - kLikelyGain) * to_beat;
    const bool allowed =
        fruitful && affordable && !moves_data &&
        (likely || past_.runs < kFirstJobs || loss < kSpeculationShare * past_.seconds);
    if (const double gain = ExpectedSaving(to_beat, estimate.run);
        allowed && gain > least_gain && gain * FutureJobs() > loss) {
      estimate.exception = to_beat - estimate.run.high > least_gain ? kUnbuilt : kUncertain;
      return gain * FutureJobs() - loss;
    }
    if (fruitful && model != nullptr) {
      const v1::Model::Run& run = *model->sample().rbegin();
      const double hoped = estimate.run.seconds * run.seconds() / run.predicted_seconds();
      const double hoped_loss = loss - (estimate.run.seconds - hoped);
      if (hoped < (1 - kLikelyGain) * estimate.run.seconds && to_beat - hoped > least_gain &&
          (to_beat - hoped) * FutureJobs() > hoped_loss) {
        estimate.exception = kImproved;
        return 0;
      }
    }
    // Nothing in a model can prevent this for good, since the loss has a bound that is not its own.
    if (!IsDue(last, affordable ? loss : worst_loss)) return std::nullopt;
    estimate.exception = kForgotten;
    return -loss;
  }

 private:
  // What each such job costs beside its run, once the kernel is built.
  double Recurring(const CostEstimate& estimate) const {
    return estimate.transfer + estimate.setup.shape / shape_uses_;
  }

  // Counted in jobs of this size, so that one large job among small ones promises little.
  double FutureJobs() const {
    const double past =
        std::min(static_cast<double>(past_.runs), past_.seconds / best_.run.seconds);
    return std::min(kFuture * past, kMostFutureJobs);
  }

  bool IsDue(const DevicePool::Try* last, double loss) const {
    if (last != nullptr) return IsDueSince(last->past, loss);
    // Stored history may be of far larger jobs, beside which all of today's would count as small.
    const DevicePool::Past* first = pool_.PastAtFirstTry(best_.way->kernel);
    return IsDueSince({}, loss) || (first != nullptr && IsDueSince(*first, loss));
  }

  // Not with one of the kernel's small jobs, which would say nothing of those that matter.
  bool IsDueSince(DevicePool::Past then, double loss) const {
    // Models that have been dropped since take their runs with them.
    const bool dropped = then.runs > past_.runs || then.seconds > past_.seconds;
    if (dropped) then = {};
    const uint64_t runs = past_.runs - then.runs;
    const double seconds = past_.seconds - then.seconds;
    return runs >= kRunsBetweenRetries && kRetryShare * seconds >= loss * rivals_ &&
           (dropped || best_.run.high >= seconds / static_cast<double>(runs) / 2);
  }

  const CostEstimate& best_;
  const DevicePool& pool_;
  const DevicePool::Past past_;
  const double shape_uses_;
  const double rivals_;
};

}  // namespace

CostEstimate Select(std::span<const CostEstimate> estimates, size_t choices, const DevicePool& pool,
                    const SchedulingClass& job_class, const Work& work,
                    absl::FunctionRef<bool(const PoolDevice&)> idle) {
  if (estimates.size() == 1) return estimates[0];
  const double limit =
      kRiskFactor * DoubtfulFinish(std::ranges::min(estimates, {}, DoubtfulFinish)) +
      kHarmlessSeconds;
  CostEstimate best = std::ranges::min(estimates, {}, [&](const CostEstimate& estimate) {
    return std::pair(DoubtfulFinish(estimate) > limit, estimate.mean_finish());
  });
  if (std::ranges::min(estimates, {}, &CostEstimate::finish).finish() < best.finish()) {
    best.exception = kSafer;
    // Caution is no reason to queue while a device stands idle.
    for (const CostEstimate& estimate : idle(*best.device) ? estimates.first(0) : estimates) {
      if (estimate.finish() >= best.finish() || estimate.lacks_input || !idle(*estimate.device))
        continue;
      best = estimate;
      best.exception = kIdle;
    }
  }
  if (!best.run.measured()) return best;

  const Trials trials(best, pool, job_class, work, choices - 1);
  CostEstimate chosen = best;
  std::optional<double> most;
  for (CostEstimate estimate : estimates) {
    if (estimate == best || !idle(*estimate.device)) continue;
    if (const std::optional<double> worth = trials.Weigh(estimate); worth > most) {
      chosen = estimate;
      most = worth;
    }
  }
  return chosen;
}

}  // namespace encke::broker
