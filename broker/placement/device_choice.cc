#include "broker/placement/device_choice.h"

#include <algorithm>
#include <cmath>

#include "broker/placement/straggler_threshold.h"
#include "broker/placement/trial_budget.h"

namespace encke::broker {
namespace {

// A device is too risky if its worst case exceeds the safest one's by this factor plus this margin.
constexpr double kRiskFactor = 4;
constexpr double kHarmlessSeconds = 0.01;
// A trial may always risk this much, or the job's own time if that is more.
constexpr double kSmallLossSeconds = 2;
// A kernel's future runs are assumed to be this multiple of its past runs, up to a limit.
constexpr double kFutureFactor = 4;
constexpr double kMostFutureJobs = 1000;
// A trial must be expected to save this fraction of each later job's time.
constexpr double kWorthwhileGain = 0.05;
// A trial is likely to pay if its predicted time saves kLikelyGain. After a kernel's first jobs,
// any other trial may cost at most kTrialShare of the kernel's total time so far.
constexpr uint64_t kFirstJobs = 16;
constexpr double kLikelyGain = 0.3;
// Slower devices are measured again now and then: all together for at most kRepeatedTrialShare of
// the kernel's total time, and each at most once in this many jobs.
constexpr uint64_t kRunsBetweenTrials = 32;

constexpr char kSafer[] =
    "the earliest finish, allowing for doubt: one that is predicted sooner may also be far slower";
constexpr char kIdle[] = "it is idle, and predicted to finish sooner than the safer choice";
constexpr char kUncertain[] = "a trial: it is idle and may be faster, and little would be lost";
constexpr char kUnbuilt[] = "a trial: it should be faster once it has built this kernel";
constexpr char kImproved[] = "a trial: its last run was far faster than predicted";
constexpr char kRepeatedTrial[] = "a trial: it has lost for a long time, and may have changed";

double NormalCdf(double deviations) { return std::erfc(-deviations / std::sqrt(2.0)) / 2; }

// The mean of max(0, limit - time), for a log-normal time.
double ExpectedSaving(double limit, const predictors::Prediction& time) {
  if (limit <= 0) return 0;
  const double deviation = std::max(time.uncertainty, 1e-6);
  const double margin = std::log(limit / time.seconds) / deviation;
  return limit * NormalCdf(margin) -
         time.seconds * std::exp(deviation * deviation / 2) * NormalCdf(margin - deviation);
}

// How late the job may finish, given how little is known of the device. Measured variance does not
// count: it averages out over many jobs, and a straggler gets a speculative attempt.
double WorstCaseFinish(const CostEstimate& estimate) {
  if (!estimate.run.measured()) return estimate.high_finish();
  const double high =
      estimate.run.seconds * std::exp(predictors::kNinetyPercent * estimate.run.uncertainty);
  return estimate.finish() + std::min(high, estimate.run.high) - estimate.run.seconds;
}

class TrialEvaluator {
 public:
  TrialEvaluator(const CostEstimate& best, const DevicePool& pool, const JobToPlace& job,
                 size_t other_candidates)
      : best_(best),
        pool_(pool),
        totals_(pool.TotalsOf(job.job_class.kernels)),
        other_candidates_(static_cast<double>(other_candidates)) {
    const uint32_t shape = job.work.extents[best.variant->index].shape;
    if (const predictors::KernelModel* model = pool.models().Find(best.kernel())) {
      shape_uses_ += kFutureFactor * model->RunsWithShape(shape);
    }
  }

  // Returns the seconds that a trial of this device should save in the long run, and sets the
  // estimate's special_reason. Unset if there is no reason for a trial.
  std::optional<double> ValueOf(CostEstimate& estimate) const {
    if (estimate.lacks_input) return std::nullopt;
    // The loss is bounded, since a speculative attempt on the best device overtakes a bad trial.
    const double worst_loss =
        StragglerThreshold(estimate.transfer, estimate.build(), best_.high_finish(),
                           pool_.models().UsualBuildSeconds(estimate.device->spec));
    // A chain of jobs would move to the tried device and back, so its data moves twice.
    const bool moves_data = estimate.remote_bytes > best_.remote_bytes;
    const double loss = std::min(estimate.mean_finish() - best_.mean_finish(), worst_loss) +
                        (moves_data ? estimate.transfer : 0);
    const double risk = std::min(WorstCaseFinish(estimate) - best_.finish(), worst_loss);
    const bool affordable = risk <= std::max({kSmallLossSeconds, best_.finish(),
                                              kRepeatedTrialShare * totals_.seconds});
    const v1::Model* model = pool_.models().Find(estimate.variant->kernel, estimate.device->spec);
    const auto* last =
        pool_.HistoryOf(estimate.variant->kernel).Last(*estimate.device, estimate.variant->index);
    // If the device's last job added no run to its model, that job failed.
    const bool no_failure =
        last == nullptr || (model != nullptr && model->runs() != last->own_runs);
    const double to_beat = RecurringSeconds(best_) + best_.run.seconds - RecurringSeconds(estimate);
    const double least_gain = kWorthwhileGain * (RecurringSeconds(best_) + best_.run.seconds);

    const bool likely = estimate.run.seconds < (1 - kLikelyGain) * to_beat;
    const bool allowed =
        no_failure && affordable && !moves_data &&
        (likely || totals_.runs < kFirstJobs || loss < kTrialShare * totals_.seconds);
    if (const double gain = ExpectedSaving(to_beat, estimate.run);
        allowed && gain > least_gain && gain * FutureJobs() > loss) {
      estimate.special_reason = to_beat - estimate.run.high > least_gain ? kUnbuilt : kUncertain;
      return gain * FutureJobs() - loss;
    }
    if (no_failure && model != nullptr) {
      const v1::Model::Run& run = *model->sample().rbegin();
      const double improved = estimate.run.seconds * run.seconds() / run.predicted_seconds();
      const double improved_loss = loss - (estimate.run.seconds - improved);
      if (improved < (1 - kLikelyGain) * estimate.run.seconds && to_beat - improved > least_gain &&
          (to_beat - improved) * FutureJobs() > improved_loss) {
        estimate.special_reason = kImproved;
        return 0;
      }
    }
    // worst_loss does not depend on the predicted run, so no model excludes a device permanently.
    if (!IsDue(last, affordable ? loss : worst_loss)) return std::nullopt;
    estimate.special_reason = kRepeatedTrial;
    return -loss;
  }

 private:
  // What each similar job would cost apart from its run, once the kernel is built.
  double RecurringSeconds(const CostEstimate& estimate) const {
    return estimate.transfer + estimate.setup.shape / shape_uses_;
  }

  // Counted in jobs of this size, so that one large job among small ones promises little.
  double FutureJobs() const {
    const double past_jobs =
        std::min(static_cast<double>(totals_.runs), totals_.seconds / best_.run.seconds);
    return std::min(kFutureFactor * past_jobs, kMostFutureJobs);
  }

  bool IsDue(const KernelHistory::Assignment* last, double loss) const {
    if (last != nullptr) return IsDueSince(last->totals, loss);
    // Stored history may be of far larger jobs, beside which all of this term's would seem small.
    return IsDueSince({}, loss) || IsDueSince(pool_.HistoryOf(best_.variant->kernel).first, loss);
  }

  // A job that is small for its kernel gets no repeated trial: it says little of the large ones.
  bool IsDueSince(RunTotals then, double loss) const {
    // The totals fall when a model is dropped.
    const bool dropped = then.runs > totals_.runs || then.seconds > totals_.seconds;
    if (dropped) then = {};
    const uint64_t runs = totals_.runs - then.runs;
    const double seconds = totals_.seconds - then.seconds;
    return runs >= kRunsBetweenTrials &&
           kRepeatedTrialShare * seconds >= loss * other_candidates_ &&
           (dropped || best_.run.high >= seconds / static_cast<double>(runs) / 2);
  }

  const CostEstimate& best_;
  const DevicePool& pool_;
  const RunTotals totals_;
  const double other_candidates_;
  // How many jobs are expected to share the build for this shape of launch.
  double shape_uses_ = 1;
};

}  // namespace

CostEstimate ChooseDevice(std::span<const CostEstimate> estimates, size_t choices,
                          const DevicePool& pool, const JobToPlace& job,
                          absl::FunctionRef<bool(const PoolDevice&)> idle) {
  if (estimates.size() == 1) return estimates[0];
  const double limit =
      kRiskFactor * WorstCaseFinish(std::ranges::min(estimates, {}, WorstCaseFinish)) +
      kHarmlessSeconds;
  CostEstimate best = std::ranges::min(estimates, {}, [&](const CostEstimate& estimate) {
    return std::pair(WorstCaseFinish(estimate) > limit, estimate.mean_finish());
  });
  if (std::ranges::min(estimates, {}, &CostEstimate::finish).finish() < best.finish()) {
    best.special_reason = kSafer;
    // Caution is no reason to queue while a device stands idle.
    for (const CostEstimate& estimate : idle(*best.device) ? estimates.first(0) : estimates) {
      if (estimate.finish() >= best.finish() || estimate.lacks_input || !idle(*estimate.device))
        continue;
      best = estimate;
      best.special_reason = kIdle;
    }
  }
  if (!best.run.measured()) return best;

  const TrialEvaluator trials(best, pool, job, choices - 1);
  CostEstimate chosen = best;
  std::optional<double> most;
  for (CostEstimate estimate : estimates) {
    if (estimate == best || !idle(*estimate.device)) continue;
    if (const std::optional<double> worth = trials.ValueOf(estimate); worth > most) {
      chosen = estimate;
      most = worth;
    }
  }
  return chosen;
}

}  // namespace encke::broker
