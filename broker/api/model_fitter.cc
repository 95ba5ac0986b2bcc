#include "broker/api/model_fitter.h"

#include <algorithm>

namespace encke::broker {
namespace {

constexpr size_t kMaxFitWaiters = 64;
constexpr absl::Duration kLongestWaitForFits = absl::Seconds(2);

}  // namespace

bool ModelFitter::IsDone(Waiter& waiter, absl::Time now) const {
  std::erase_if(waiter.kernels,
                [&](const std::string& kernel) { return models_.CatchUp(kernel, waiter.version); });
  return waiter.kernels.empty() || now >= waiter.deadline;
}

void ModelFitter::AfterFits(std::vector<std::string> kernels, absl::Time now,
                            std::function<void()> then) {
  Waiter waiter{std::move(kernels), models_.version(), now + kLongestWaitForFits, std::move(then)};
  if (IsDone(waiter, now) || waiters_.size() == kMaxFitWaiters) return waiter.then();
  waiters_.push_back(std::move(waiter));
}

absl::Duration ModelFitter::Begin(predictors::FitPriority least) {
  std::optional<predictors::ModelSet::DeferredFit> fit = models_.BeginFit(least);
  if (!fit) return absl::ZeroDuration();
  background_.Run([this, input = std::move(fit->input)]() -> rpc::Background::Continuation {
    return [this, result = predictors::Fit(input)]() mutable { models_.EndFit(std::move(result)); };
  });
  return fit->effort;
}

absl::Time ModelFitter::Turn(absl::Time now) {
  using predictors::FitPriority;
  absl::Time next = absl::InfiniteFuture();
  for (Waiter& waiter : std::exchange(waiters_, {})) {
    if (IsDone(waiter, now)) {
      waiter.then();
    } else {
      next = std::min(next, waiter.deadline);
      waiters_.push_back(std::move(waiter));
    }
  }
  // Fits that nobody awaits leave most of a core free, since workers may share the host.
  Begin(FitPriority::kAwaited);
  for (const auto& [priority, from] : {std::pair(FitPriority::kNewRuns, &new_runs_from_),
                                       std::pair(FitPriority::kUnused, &unused_from_)}) {
    if (now >= *from) *from = now + predictors::CooldownAfter(Begin(priority));
    if (now < *from && models_.HasDeferredFit(priority)) return std::min(next, *from);
  }
  return next;
}

}  // namespace encke::broker
