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
  const double deviation = std::max(time.doubt, 1e-6);
  const double margin = std::log(limit / time.seconds) / deviation;
  return limit * Normal(margin) -
         time.seconds * std::exp(deviation * deviation / 2) * Normal(margin - deviation);
}

// How late it may finish for want of knowing the device. A spread that has been measured is no such
// risk: it evens out over many jobs, and a straggler gets a second attempt.
double DoubtfulFinish(const Quote& quote) {
  if (!quote.run.measured()) return quote.late_finish();
  const double high = quote.run.seconds * std::exp(predictors::kNinetyPercent * quote.run.doubt);
  return quote.finish() + std::min(high, quote.run.high) - quote.run.seconds;
}

class Trials {
 public:
  Trials(const Quote& best, const Pool& pool, const Demand& demand, const Work& work, size_t rivals)
      : best_(best),
        pool_(pool),
        past_(pool.PastOf(demand.kernels)),
        shape_uses_(1 + kFuture * pool.knowledge()
                                      .Find(best.way->kernel)
                                      ->RunsWithShape(work.extents[best.way->variant].shape)),
        rivals_(static_cast<double>(rivals)) {}

  // Sets the quote's exception, and returns the seconds that a trial should save in the long run.
  // Unset if there is no reason for one.
  std::optional<double> Weigh(Quote& quote) const {
    if (quote.lacks_input) return std::nullopt;
    // A trial that goes badly is overtaken by a second attempt on the best device.
    const double worst_loss =
        LateSeconds({quote.transfer, quote.build(), INFINITY}, best_.late_finish(),
                    pool_.knowledge().UsualBuildSeconds(quote.device->machine));
    // A chain would go there and come back, so its data moves twice.
    const bool moves_data = quote.remote_bytes > best_.remote_bytes;
    const double loss = std::min(quote.mean_finish() - best_.mean_finish(), worst_loss) +
                        (moves_data ? quote.transfer : 0);
    const double risk = std::min(DoubtfulFinish(quote) - best_.finish(), worst_loss);
    const bool affordable =
        risk <= std::max({kSmallLossSeconds, best_.finish(), kRetryShare * past_.seconds});
    const v1::Model* model = pool_.knowledge().Find(quote.way->kernel, quote.device->machine);
    const Pool::Try* last = pool_.LastTry(quote.way->kernel, quote.way->variant, *quote.device);
    // A job that left no run behind failed there.
    const bool fruitful = last == nullptr || (model != nullptr && model->runs() != last->own_runs);
    const double to_beat = Recurring(best_) + best_.run.seconds - Recurring(quote);
    const double least_gain = kWorthwhileGain * (Recurring(best_) + best_.run.seconds);

    const bool likely = quote.run.seconds < (1 - kLikelyGain) * to_beat;
    const bool allowed =
        fruitful && affordable && !moves_data &&
        (likely || past_.runs < kFirstJobs || loss < kSpeculationShare * past_.seconds);
    if (const double gain = ExpectedSaving(to_beat, quote.run);
        allowed && gain > least_gain && gain * FutureJobs() > loss) {
      quote.exception = to_beat - quote.run.high > least_gain ? kUnbuilt : kUncertain;
      return gain * FutureJobs() - loss;
    }
    if (fruitful && model != nullptr) {
      const v1::Model::Run& run = *model->sample().rbegin();
      const double hoped = quote.run.seconds * run.seconds() / run.predicted_seconds();
      const double hoped_loss = loss - (quote.run.seconds - hoped);
      if (hoped < (1 - kLikelyGain) * quote.run.seconds && to_beat - hoped > least_gain &&
          (to_beat - hoped) * FutureJobs() > hoped_loss) {
        quote.exception = kImproved;
        return 0;
      }
    }
    // Nothing in a model can prevent this for good, since the loss has a bound that is not its own.
    if (!IsDue(last, affordable ? loss : worst_loss)) return std::nullopt;
    quote.exception = kForgotten;
    return -loss;
  }

 private:
  // What each such job costs beside its run, once the kernel is built.
  double Recurring(const Quote& quote) const {
    return quote.transfer + quote.setup.shape / shape_uses_;
  }

  // Counted in jobs of this size, so that one large job among small ones promises little.
  double FutureJobs() const {
    const double past =
        std::min(static_cast<double>(past_.runs), past_.seconds / best_.run.seconds);
    return std::min(kFuture * past, kMostFutureJobs);
  }

  bool IsDue(const Pool::Try* last, double loss) const {
    if (last != nullptr) return IsDueSince(last->past, loss);
    // Stored history may be of far larger jobs, beside which all of today's would count as small.
    const Pool::Past* first = pool_.PastAtFirstTry(best_.way->kernel);
    return IsDueSince({}, loss) || (first != nullptr && IsDueSince(*first, loss));
  }

  // Not with one of the kernel's small jobs, which would say nothing of those that matter.
  bool IsDueSince(Pool::Past then, double loss) const {
    // Models that have been dropped since take their runs with them.
    const bool dropped = then.runs > past_.runs || then.seconds > past_.seconds;
    if (dropped) then = {};
    const uint64_t runs = past_.runs - then.runs;
    const double seconds = past_.seconds - then.seconds;
    return runs >= kRunsBetweenRetries && kRetryShare * seconds >= loss * rivals_ &&
           (dropped || best_.run.high >= seconds / static_cast<double>(runs) / 2);
  }

  const Quote& best_;
  const Pool& pool_;
  const Pool::Past past_;
  const double shape_uses_;
  const double rivals_;
};

}  // namespace

Quote Select(std::span<const Quote> quotes, size_t choices, const Pool& pool, const Demand& demand,
             const Work& work, absl::FunctionRef<bool(const PoolDevice&)> idle) {
  if (quotes.size() == 1) return quotes[0];
  const double limit =
      kRiskFactor * DoubtfulFinish(std::ranges::min(quotes, {}, DoubtfulFinish)) + kHarmlessSeconds;
  Quote best = std::ranges::min(quotes, {}, [&](const Quote& quote) {
    return std::pair(DoubtfulFinish(quote) > limit, quote.mean_finish());
  });
  if (std::ranges::min(quotes, {}, &Quote::finish).finish() < best.finish()) {
    best.exception = kSafer;
    // Caution is no reason to queue while a device stands idle.
    for (const Quote& quote : idle(*best.device) ? quotes.first(0) : quotes) {
      if (quote.finish() >= best.finish() || quote.lacks_input || !idle(*quote.device)) continue;
      best = quote;
      best.exception = kIdle;
    }
  }
  if (!best.run.measured()) return best;

  const Trials trials(best, pool, demand, work, choices - 1);
  Quote chosen = best;
  std::optional<double> most;
  for (Quote quote : quotes) {
    if (quote == best || !idle(*quote.device)) continue;
    if (const std::optional<double> worth = trials.Weigh(quote); worth > most) {
      chosen = quote;
      most = worth;
    }
  }
  return chosen;
}

}  // namespace encke::broker
