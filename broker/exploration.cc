#include "broker/exploration.h"

#include <algorithm>
#include <cmath>

namespace encke::broker {
namespace {

// A device is too risky if its late finish is beyond this many times the safest, and this much.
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
    const double affordable =
        std::max({kSmallLossSeconds, best_.finish(), kRetryShare * past_.seconds});
    // A chain would go there and come back.
    if (quote.remote_bytes > best_.remote_bytes ||
        quote.late_finish() - best_.finish() > affordable) {
      return std::nullopt;
    }
    const double loss = quote.mean_finish() - best_.mean_finish();
    const v1::Model* model = pool_.knowledge().Find(quote.way->kernel, quote.device->machine);
    const Pool::Try* last = pool_.LastTry(quote.way->kernel, quote.way->variant, *quote.device);
    // A job that left no run behind failed there.
    const bool fruitful = last == nullptr || (model != nullptr && model->runs() != last->own_runs);
    const double to_beat = Recurring(best_) + best_.run.seconds - Recurring(quote);
    const double least_gain = kWorthwhileGain * (Recurring(best_) + best_.run.seconds);

    const bool likely = quote.run.seconds < (1 - kLikelyGain) * to_beat;
    const bool allowed =
        fruitful && (likely || past_.runs < kFirstJobs || loss < kSpeculationShare * past_.seconds);
    if (const double gain = ExpectedSaving(to_beat, quote.run);
        allowed && gain > least_gain && gain * FutureJobs() > loss) {
      quote.exception = to_beat - quote.run.high > least_gain ? kUnbuilt : kUncertain;
      return gain * FutureJobs() - loss;
    }
    if (fruitful && model != nullptr) {
      const v1::Model::Run& run = *model->sample().rbegin();
      const double hoped = quote.run.seconds * run.seconds() / run.predicted_seconds();
      if (hoped < quote.run.low && to_beat - hoped > least_gain &&
          (to_beat - hoped) * FutureJobs() > loss) {
        quote.exception = kImproved;
        return 0;
      }
    }
    if (!IsDue(last == nullptr ? Pool::Try() : *last, loss)) return std::nullopt;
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

  // Not with one of the kernel's small jobs, which would say nothing of those that matter.
  bool IsDue(const Pool::Try& last, double loss) const {
    const double mean = past_.seconds / static_cast<double>(past_.runs);
    return past_.runs >= last.past.runs + kRunsBetweenRetries && best_.run.seconds >= mean / 2 &&
           kRetryShare * (past_.seconds - last.past.seconds) >= loss * rivals_;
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
      kRiskFactor * std::ranges::min(quotes, {}, &Quote::late_finish).late_finish() +
      kHarmlessSeconds;
  Quote best = std::ranges::min(quotes, {}, [&](const Quote& quote) {
    return std::pair(quote.late_finish() > limit, quote.mean_finish());
  });
  if (std::ranges::min(quotes, {}, &Quote::finish).finish() < best.finish())
    best.exception = kSafer;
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
