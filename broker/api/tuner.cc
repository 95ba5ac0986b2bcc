#include "broker/api/tuner.h"

#include "base/clock.h"
#include "broker/api/tuning_search.h"
#include "broker/changes.h"
#include "broker/jobs/tuning_request.h"
#include "broker/placement/trial_budget.h"
#include "proto/failure.h"
#include "proto/schema.h"
#include "proto/tuning.h"

namespace encke::broker {
namespace {

// Checking a range's best configuration is likely to pay, so its first problems need no budget.
constexpr int kProblemsCheckedAtOnce = 8;
// Ordinary jobs end a problem's search after so many configurations.
constexpr int kMaxOrdinaryRuns = 100;
constexpr absl::Duration kSearchPause = absl::Minutes(10);
constexpr size_t kMaxPausedSearches = 4096;
constexpr size_t kMaxCheckedKernels = 4096;

}  // namespace

Tuner::Tuner(Core& core, rpc::Loop& loop, KernelLibrary& kernels)
    : core_(core), kernels_(kernels), preparer_(core, loop, kernels, records_, claims_) {
  core_.SetTrialPlanner(std::bind_front(&Tuner::PlanTrial, this));
  core_.Subscribe([this](const tuplespace::Change& change) {
    const v1::Tuple& tuple = *change.tuple;
    if (Written(change) && tuple.type() == schema::kDecision &&
        schema::HasField(tuple, schema::kTunedField)) {
      deferred_.emplace_back(
          std::bind_front(&Tuner::RecordAttempt, this, schema::Body<v1::Decision>(tuple)));
    }
  });
}

void Tuner::Turn() {
  for (const auto& work : std::exchange(deferred_, {})) work();
}

v1::TuningModelList Tuner::List(const rpc::Identity& who,
                                const v1::ListTuningModelsRequest& request) {
  Turn();
  return records_.List(who.is_admin() ? "" : who.user + "/", request);
}

void Tuner::PrepareTrial(const rpc::Identity& who, const v1::Request& request,
                         const Callback& callback) {
  if (!request.has_tuning())
    return callback(Invalid("nothing is tuned; give --tune NAME=VALUE,VALUE"));
  Turn();
  const Scheduler& scheduler = core_.Settle(Now());
  const SchedulingClass job_class = scheduler.matchmaker().ClassOf(request);
  const Eligibility eligibility = Eligibility::Of(job_class, scheduler.pool());
  if (eligibility.preferred.empty())
    return callback(absl::FailedPreconditionError(eligibility.WhyNone()));
  const Candidate& candidate = eligibility.preferred.front();
  const TrialPlace place(request, *candidate.device, candidate.needs().api);
  const TrialClaimPtr claim = claims_.Add(place.target, /*for_ordinary_job=*/false);
  if (!claim) {
    return callback(
        absl::ResourceExhaustedError("you have too many trials under way; let a search end"));
  }
  const auto answer = [callback, claim](const TrialPreparer::Outcome& state) {
    if (!state.ok()) return callback(state.status());
    v1::PreparedTrial prepared;
    prepared.set_model(claim->target.key());
    prepared.set_problem(claim->target.problem());
    prepared.set_state(*state);
    callback(prepared);
  };
  preparer_.Prepare({who, request, place, claim, answer});
}

void Tuner::PlanTrial(const v1::Request& request, v1::Decision& decision) {
  const v1::Reading* first = kernels_.Find(request.kernel());
  if (first == nullptr) return;
  const DevicePool& pool = core_.scheduler().pool();
  const PoolDevice& device = pool.devices().at(decision.chosen());
  const v1::Api port = decision.implementation().ported_to();
  const TrialPlace place(request, device, port != v1::API_UNSPECIFIED ? port : request.api());
  const TuningTarget& target = place.target;
  const v1::TuningModel::Problem* problem = pool.tunings().Find(target.key(), target.problem());
  const double first_seconds = problem != nullptr && problem->first_seconds() > 0
                                   ? problem->first_seconds()
                                   : decision.candidates(0).run().seconds();
  // A build, in an executor that may have to start, and a few runs.
  double expected_seconds = 2 * pool.models().UsualBuildSeconds(device.spec) + 3 * first_seconds;
  TrialClaimPtr claim = request.tuning().trial_only()
                            ? claims_.FindReady(target, /*for_ordinary_job=*/false)
                            : ClaimWithinBudget(request, place, expected_seconds);
  if (!claim && decision.implementation().has_tuned()) {
    expected_seconds = 2 * first_seconds;
    claim = ClaimCheck(request, target, decision.implementation().tuned(), expected_seconds);
  }
  if (!claim) return;
  claim->stage = TrialClaim::Stage::kRunning;
  v1::Trial& trial = *decision.mutable_trial();
  trial.set_model(target.key());
  trial.set_problem(target.problem());
  *trial.mutable_configuration() = claim->configuration;
  for (const uint32_t width : FloatWidths(first->signature(), request.call()))
    trial.add_float_bytes(width);
  trial.set_expected_seconds(expected_seconds);
  if (problem == nullptr) return;
  trial.set_best_seconds(problem->has_best() ? problem->best().seconds()
                                             : problem->first_seconds());
}

TrialClaimPtr Tuner::ClaimWithinBudget(const v1::Request& request, const TrialPlace& place,
                                       double expected_seconds) {
  const std::string prefix = KernelPrefixOf(place.target.key());
  // One at a time, since a trial's cost is known only once it has ended.
  if (claims_.IsBusy(prefix)) return nullptr;
  const DevicePool& pool = core_.scheduler().pool();
  double cost_seconds = expected_seconds;
  for (const v1::TuningModel* model : pool.tunings().WithPrefix(prefix))
    cost_seconds += model->spent_seconds();
  const bool affordable =
      cost_seconds <= kTrialShare * pool.TotalsOf({&request.kernel(), 1}).seconds;

  const TuningTarget& target = place.target;
  const v1::TuningModel::Problem* problem = pool.tunings().Find(target.key(), target.problem());
  if (const auto model = pool.tunings().models().find(target.key());
      problem == nullptr && model != pool.tunings().models().end() &&
      (affordable || model->second.problems_size() < kProblemsCheckedAtOnce)) {
    if (TrialClaimPtr claim = ClaimBestOf(model->second, request, place)) return claim;
  }
  if (!affordable || (problem != nullptr && problem->runs_size() >= kMaxOrdinaryRuns))
    return nullptr;
  if (TrialClaimPtr claim = claims_.FindReady(target, /*for_ordinary_job=*/true)) return claim;
  const std::pair pause_key(target.key(), target.problem());
  if (const auto pause = paused_.find(pause_key); pause != paused_.end() && Now() < pause->second)
    return nullptr;
  if (TrialClaimPtr claim = claims_.Add(target, /*for_ordinary_job=*/true)) {
    const auto on_end = [this, pause_key](const TrialPreparer::Outcome& state) {
      if (state.ok() && *state != v1::PreparedTrial::EXHAUSTED) return;
      if (paused_.size() >= kMaxPausedSearches) paused_.clear();
      paused_[pause_key] = After(kSearchPause);
    };
    const rpc::Identity user{.role = v1::Token::CLIENT, .user = request.user()};
    deferred_.emplace_back(
        [this, order = TrialPreparer::Order{user, request, place, claim, on_end}] {
          preparer_.Prepare(order);
        });
  }
  return nullptr;
}

TrialClaimPtr Tuner::ClaimBestOf(const v1::TuningModel& model, const v1::Request& request,
                                 const TrialPlace& place) {
  const v1::TuningModel::Problem& searched_most = *std::ranges::max_element(
      model.problems(), {},
      [](const auto& one) { return std::pair(one.has_best(), one.runs_size()); });
  if (!searched_most.has_best()) return nullptr;
  const absl::StatusOr<tuning::Space> space = tuning::Space::Parse(request.tuning().space());
  if (!space.ok()) return nullptr;
  const v1::Configuration& best = searched_most.best().configuration();
  absl::StatusOr<v1::Configuration> bound =
      preparer_.Bind(request, place, *space, best.index(), best.kernel());
  if (absl::IsInvalidArgument(bound.status())) {
    v1::Trial::Outcome outcome;
    outcome.set_dropped(std::string(bound.status().message()));
    deferred_.emplace_back([this, target = place.target, best, outcome] {
      records_.RecordTrial(target, best, outcome, /*counted=*/false);
    });
  }
  TrialClaimPtr claim = bound.ok() ? claims_.Add(place.target, /*for_ordinary_job=*/true) : nullptr;
  if (claim) claim->configuration = *std::move(bound);
  return claim;
}

TrialClaimPtr Tuner::ClaimCheck(const v1::Request& request, const TuningTarget& target,
                                const v1::TunedChoice& choice, double expected_seconds) {
  const std::string prefix = KernelPrefixOf(target.key());
  if (claims_.IsBusy(prefix)) return nullptr;
  if (checks_.size() >= kMaxCheckedKernels) checks_.clear();
  Check& last = checks_[prefix];
  const double total_seconds = core_.scheduler().pool().TotalsOf({&request.kernel(), 1}).seconds;
  // The total falls when a model is dropped.
  last.total_seconds = std::min(last.total_seconds, total_seconds);
  if (kRepeatedTrialShare * (total_seconds - last.total_seconds) <
      std::max(expected_seconds, last.spent_seconds)) {
    return nullptr;
  }
  TrialClaimPtr claim = claims_.Add(target, /*for_ordinary_job=*/true);
  if (!claim) return nullptr;
  claim->configuration = choice.configuration();
  last.total_seconds = total_seconds;
  return claim;
}

void Tuner::RecordAttempt(const v1::Decision& decision) {
  const v1::TunedChoice& choice = decision.implementation().tuned();
  const v1::Trial::Outcome& outcome = decision.trial().outcome();
  const std::string prefix = KernelPrefixOf(choice.model());
  const v1::Failure& failure = decision.failure();
  if (decision.implementation().has_tuned() && !outcome.tuned_difference().empty()) {
    records_.DistrustEverywhere(prefix, choice.configuration().index(),
                                "on a job's inputs, " + outcome.tuned_difference());
  } else if (decision.implementation().has_tuned() && !schema::IsForLackOfDisk(failure) &&
             (failure.kind() == v1::Failure::BUILD || failure.kind() == v1::Failure::LAUNCH ||
              failure.kind() == v1::Failure::CRASH)) {
    records_.Distrust(choice, "in a job, " + failure.message());
  }
  const TrialClaimPtr claim = claims_.FindRunning(decision.trial());
  if (!claim) return;
  if (decision.trial().has_outcome()) {
    records_.RecordTrial(claim->target, claim->configuration, outcome, claim->for_ordinary_job);
  }
  if (const auto check = checks_.find(prefix);
      check != checks_.end() && claim->configuration.index() == choice.configuration().index()) {
    check->second.spent_seconds = outcome.spent_seconds();
  }
  claims_.Remove(claim);
}

}  // namespace encke::broker
