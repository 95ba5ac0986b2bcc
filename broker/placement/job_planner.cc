#include "broker/placement/job_planner.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/str_cat.h"
#include "base/units.h"
#include "broker/placement/device_choice.h"
#include "broker/placement/straggler_threshold.h"
#include "proto/runtimes.h"
#include "proto/tuning.h"

namespace encke::broker {
namespace {

// The worker's overhead for each job, outside its executor.
constexpr double kHandlingSeconds = 50e-6;
constexpr size_t kMaxCandidates = DeviceClass::kShortlist;

double HoldSeconds(double transfer, double build, double run) {
  return kHandlingSeconds + transfer + build + run;
}

double HoldSeconds(const CostEstimate& estimate) {
  return HoldSeconds(estimate.transfer, estimate.build(), estimate.run.seconds);
}

// A job is brief if it is measured, and short even at the upper end of its interval.
bool IsBrief(bool measured, double high_hold_seconds) {
  return measured && high_hold_seconds < kBriefSeconds;
}

bool IsBrief(const CostEstimate& estimate) {
  return IsBrief(estimate.run.measured(),
                 HoldSeconds(estimate.transfer, estimate.build(), estimate.run.high));
}

size_t CountOf(std::span<const Candidate> candidates) {
  size_t count = 0;
  for (const Candidate& candidate : candidates) count += candidate.count();
  return count;
}

// Leaves `implementation` unset for the job's own kernel, if it has no port or workaround.
template <typename Message>
void NameImplementation(const Candidate& candidate, Message& message) {
  const KernelNeeds& needs = candidate.needs();
  message.clear_implementation();
  if (candidate.ported) message.mutable_implementation()->set_ported_to(needs.api);
  if (candidate.variant->index > 0) {
    message.mutable_implementation()->set_variant(candidate.variant->index);
    message.mutable_implementation()->set_name(candidate.variant->name);
  }
  if (needs.hazards.empty()) return;
  const v1::Runtime* runtime = schema::RuntimeFor(candidate.device->description, needs.api);
  if (runtime == nullptr) return;
  for (const auto& [workaround, hazard] : schema::WorkaroundsFor(*runtime, needs.hazards)) {
    message.mutable_implementation()->add_workarounds(
        absl::StrCat(workaround, ", since ", schema::DescribeHazard(*hazard)));
  }
}

std::string TuningKeyOf(const Candidate& candidate, const Work& work) {
  return schema::TuningKey(work.tuning_family, candidate.device->spec.hardware,
                           candidate.needs().api);
}

// Null if the job is to run its own kernel there.
const v1::TuningModel::Problem* TunedOn(const Candidate& candidate, const JobToPlace& job,
                                        const DevicePool& pool) {
  if (job.work.tuning_family.empty() ||
      std::ranges::count(job.job_class.failed_attempts, FailedAttempt::kTuned,
                         &FailedAttempt::variant) > 0) {
    return nullptr;
  }
  const v1::TuningModel::Problem* problem =
      pool.tunings().Find(TuningKeyOf(candidate, job.work), job.work.tuning_problem);
  return problem != nullptr && problem->has_best() ? problem : nullptr;
}

// Until jobs have run a configuration, its trial tells its time. That was the least of a few runs.
predictors::Prediction FromTrial(double seconds) {
  return {seconds, 0.9 * seconds, 2 * seconds, /*uncertainty=*/0.1, predictors::Basis::kHistory};
}

template <typename Message>
void NameChoice(const CostEstimate& estimate, const Work& work, Message& message) {
  NameImplementation(estimate, message);
  if (estimate.tuned == nullptr) return;
  const v1::TuningModel::Run& best = estimate.tuned->best();
  v1::TunedChoice& choice = *message.mutable_implementation()->mutable_tuned();
  choice.set_model(TuningKeyOf(estimate, work));
  choice.set_problem(work.tuning_problem);
  *choice.mutable_configuration() = best.configuration();
  choice.set_seconds(best.seconds());
  choice.set_gain(estimate.tuned->first_seconds() / best.seconds());
}

void AddCandidate(v1::Decision& decision, const CostEstimate& estimate, const Work& work) {
  v1::Candidate& candidate = *decision.add_candidates();
  candidate.set_device(estimate.device->description.id());
  NameChoice(estimate, work, candidate);
  candidate.set_reconfigure_seconds(estimate.setup.reconfigure);
  candidate.set_basis(predictors::BasisName(estimate.run.basis));
  candidate.set_predicted_seconds(estimate.finish());
  candidate.set_remote_bytes(estimate.remote_bytes);
  candidate.set_overlapped_seconds(estimate.overlapped);
  v1::Times& times = *candidate.mutable_predicted();
  times.set_wait(estimate.wait);
  times.set_transfer(estimate.transfer);
  times.set_build(estimate.build());
  times.set_run(estimate.run.seconds);
  v1::Estimate& run = *candidate.mutable_run();
  run.set_seconds(estimate.run.seconds);
  run.set_low(estimate.run.low);
  run.set_high(estimate.run.high);
  run.set_measured(estimate.run.measured());
}

// The best candidates in full, and a count of the rest for each reason.
void AddCandidates(v1::Decision& decision, std::span<const CostEstimate> estimates, size_t eligible,
                   const std::vector<Rejection>& rejections, const Work& work) {
  std::map<std::string, uint32_t> omitted;
  estimates = estimates.first(std::min(estimates.size(), kMaxCandidates));
  for (const CostEstimate& estimate : estimates) AddCandidate(decision, estimate, work);
  if (eligible > estimates.size()) omitted[""] = eligible - estimates.size();
  for (const Rejection& rejection : rejections) {
    const bool listed = decision.candidates_size() < static_cast<int>(kMaxCandidates);
    if (const size_t rest = rejection.candidate.count() - (listed ? 1 : 0); rest > 0) {
      // Cut off what the device offers, or each device might count as a separate reason.
      omitted[rejection.reason.substr(0, rejection.reason.find(", but "))] += rest;
    }
    if (!listed) continue;
    v1::Candidate& candidate = *decision.add_candidates();
    candidate.set_device(rejection.candidate.device->description.id());
    NameImplementation(rejection.candidate, candidate);
    candidate.set_rejected(rejection.reason);
  }
  for (const auto& [reason, count] : omitted) {
    v1::Decision::Omitted& entry = *decision.add_omitted();
    entry.set_rejected(reason);
    entry.set_devices(count);
  }
}

void MarkPlaced(const CostEstimate& estimate, const Work& work, std::string reason,
                v1::Decision& decision) {
  decision.set_verdict(v1::Decision::PLACED);
  decision.set_chosen(estimate.device->description.id());
  NameChoice(estimate, work, decision);
  decision.set_reason(std::move(reason));
}

std::string WhyChosen(const CostEstimate& best, const Eligibility& eligibility) {
  if (best.special_reason != nullptr) return best.special_reason;
  const bool alone = eligibility.preferred.size() == 1 && !best.for_class;
  if (eligibility.preference.empty()) {
    return alone ? "the only eligible device" : "the earliest predicted finish";
  }
  return absl::StrCat(
      alone ? "preferred by " : "the earliest predicted finish of those preferred by ",
      eligibility.preference);
}

}  // namespace

Slot SlotFor(const std::string& job, uint64_t assignment_id, const v1::Decision& decision,
             double usual_build_seconds) {
  const v1::Candidate& chosen = decision.candidates(0);
  const v1::Times& times = chosen.predicted();
  const double high = std::max(times.run(), chosen.run().high());
  double run = high;
  for (const v1::Candidate& other : decision.candidates()) {
    if (other.device() == chosen.device() || !other.rejected().empty()) continue;
    run = std::min(run, other.predicted_seconds() + other.run().high() - other.run().seconds());
  }
  Slot slot{job, assignment_id, HoldSeconds(times.transfer(), times.build(), times.run()),
            StragglerThreshold(times.transfer(), times.build(), run, usual_build_seconds),
            IsBrief(chosen.run().measured(), HoldSeconds(times.transfer(), times.build(), high))};
  if (!decision.has_trial()) return slot;
  // A trial has time limits of its own. If a second attempt overtook it, it would be lost.
  constexpr double kTrialGraceSeconds = 30;
  slot.seconds += decision.trial().expected_seconds();
  slot.straggler_seconds += 4 * decision.trial().expected_seconds() + kTrialGraceSeconds;
  slot.brief = false;
  return slot;
}

// Inputs are prefetched while the device is busy, so only what outlasts the wait counts.
void JobPlanner::AddTransfers(CostEstimate& estimate, const JobToPlace& job) const {
  const auto& [job_class, eligibility, work] = job;
  const v1::Device& device = estimate.device->description;
  double fetching = 0;
  double fetching_later = 0;
  for (const std::string& key : work.inputs) {
    const v1::Buffer* buffer = catalog_.Find(key);
    if (buffer == nullptr) continue;
    const bool unmade = !work.producer_device.empty() && !buffer->made();
    if (unmade && work.producer_device.starts_with(device.worker() + "/")) continue;
    const double seconds = catalog_.FetchSeconds(*buffer, device.worker());
    (unmade ? fetching_later : fetching) += seconds;
    if (seconds > 0) estimate.remote_bytes += buffer->array().size_bytes();
  }
  fetching += catalog_.OutsideSeconds(job_class.sent_bytes, device.worker());
  const predictors::DeviceSpec& spec = estimate.device->spec;
  estimate.overlapped = std::min(estimate.wait, fetching);
  estimate.transfer = fetching - estimate.overlapped + fetching_later +
                      spec.rates.handling_seconds() + spec.TransferSeconds(job_class.total_bytes) +
                      spec.TransferSeconds(job_class.returned_bytes) +
                      catalog_.OutsideSeconds(job_class.returned_bytes, device.worker());
}

CostEstimate JobPlanner::EstimateOn(const Candidate& candidate, const JobToPlace& job) {
  const auto& [job_class, eligibility, work] = job;
  const DeviceLoad& load = loads_.Of(*candidate.device);
  const predictors::ModelSet& models = pool_.models();
  const predictors::DeviceSpec& spec = candidate.device->spec;
  const KernelVariant& variant = *candidate.variant;
  const Work::Extent& extent = work.extents[variant.index];
  CostEstimate estimate{candidate, load.busy_seconds};
  if (!work.producer_device.empty() && work.producer_device != spec.id) {
    estimate.lacks_input = true;
    estimate.wait =
        std::max(estimate.wait, loads_.Of(pool_.devices().at(work.producer_device)).busy_seconds);
  }
  estimate.tuned = TunedOn(candidate, job, pool_);
  estimate.run = models.Predict(estimate.kernel(), spec, extent.size, now_);
  if (estimate.tuned != nullptr && estimate.run.basis != predictors::Basis::kHistory) {
    estimate.run = FromTrial(estimate.tuned->best().seconds() / work.launches);
  }
  const bool new_user = candidate.device->IsNewTo(job_class.user, variant.kernel) &&
                        !load.builds.contains(std::pair(job_class.user, variant.kernel));
  if (new_user) estimate.new_user = &job_class.user;
  estimate.setup =
      candidate.needs().binary && candidate.device->description.kind() == v1::Device::FPGA
          ? predictors::PredictLoading(models, variant.kernel, spec)
          : predictors::PredictSetup(models, estimate.kernel(), spec, extent.shape, new_user);
  for (double* seconds : {&estimate.run.seconds, &estimate.run.low, &estimate.run.high}) {
    *seconds *= work.launches;
  }
  if (*load.configuration == variant.configuration()) estimate.setup.reconfigure = 0;
  if (*load.kernel == variant.kernel && !load.idle() && !new_user) estimate.setup.build = 0;
  if (work.context.empty()) {
    AddTransfers(estimate, job);
    estimate.wait += candidate.device->WaitForContexts();
    return estimate;
  }
  if (candidate.device->contexts.contains(work.context)) {
    estimate.setup = {};
  } else {
    AddTransfers(estimate, job);
  }
  // Busy contexts take turns, so each stretches the others.
  estimate.wait += candidate.device->ContextLoad(work.context) * estimate.run.seconds;
  return estimate;
}

std::vector<const PoolDevice*> JobPlanner::Shortlist(const Candidate& candidate, const Work& work,
                                                     Search search) {
  const bool quick = search == Search::kQuick && !HasRoom(candidate);
  std::vector<const PoolDevice*> devices;
  for (const DeviceLoad* load :
       loads_.SoonestFree(*candidate.device->device_class, quick ? 1 : DeviceClass::kShortlist)) {
    devices.push_back(load->device);
  }
  const auto add = [&](const PoolDevice& device) {
    if (candidate.Covers(device) && std::ranges::count(devices, &device) == 0) {
      devices.push_back(&device);
    }
  };
  const auto& all = pool_.devices();
  if (!work.producer_device.empty()) add(all.at(work.producer_device));
  for (const std::string& key : work.inputs) {
    const v1::Buffer* buffer = catalog_.Find(key);
    if (buffer == nullptr) continue;
    // If more workers than this have the input, the members that are free first likely have it.
    size_t left = DeviceClass::kShortlist;
    for (const std::string& worker : catalog_.WorkersWith(*buffer)) {
      if (left-- == 0) break;
      for (auto next = all.lower_bound(worker + "/");
           next != all.end() && next->second.description.worker() == worker; ++next) {
        add(next->second);
      }
    }
  }
  if (quick) return devices;
  for (const std::string& id : pool_.HistoryOf(candidate.variant->kernel).recent_devices) {
    if (const auto found = all.find(id); found != all.end()) add(found->second);
  }
  return devices;
}

std::vector<CostEstimate> JobPlanner::Estimates(std::span<const Candidate> candidates,
                                                const JobToPlace& job, Search search) {
  std::vector<CostEstimate> estimates;
  estimates.reserve(candidates.size());
  for (Candidate candidate : candidates) {
    if (!candidate.for_class) {
      estimates.push_back(EstimateOn(candidate, job));
      continue;
    }
    for (const PoolDevice* device : Shortlist(candidate, job.work, search)) {
      candidate.device = device;
      estimates.push_back(EstimateOn(candidate, job));
    }
  }
  return estimates;
}

CostEstimate JobPlanner::Choose(const JobToPlace& job, Search search) {
  return ChooseDevice(Estimates(job.eligibility.preferred, job, search),
                      CountOf(job.eligibility.preferred), pool_, job,
                      [this](const PoolDevice& device) { return loads_.Of(device).idle(); });
}

bool JobPlanner::HasRoom(const Candidate& candidate) {
  return candidate.for_class ? loads_.AnyHasRoom(*candidate.device->device_class)
                             : HasRoom(*candidate.device);
}

bool JobPlanner::AnyHasRoom() {
  const auto has_room = [&](const auto& member) { return HasRoom(*member.second); };
  return std::ranges::any_of(pool_.device_classes(), [&](const auto& entry) {
    const DeviceClass& device_class = entry.second;
    return device_class.large() ? loads_.AnyHasRoom(device_class)
                                : std::ranges::any_of(device_class.members(), has_room);
  });
}

bool JobPlanner::CanAssign(const CostEstimate& estimate) {
  const DeviceLoad& load = loads_.Of(*estimate.device);
  return !estimate.lacks_input && load.HasRoom() && (load.jobs == 0 || IsBrief(estimate));
}

DeviceLoad& JobPlanner::LoadAfter(const CostEstimate& estimate) {
  DeviceLoad& load = loads_.ForUpdate(*estimate.device);
  load.kernel = &estimate.variant->kernel;
  load.configuration = &estimate.variant->configuration();
  if (estimate.new_user != nullptr)
    load.builds.emplace(*estimate.new_user, estimate.variant->kernel);
  return load;
}

void JobPlanner::Assign(const CostEstimate& estimate) {
  DeviceLoad& load = LoadAfter(estimate);
  load.busy_seconds += HoldSeconds(estimate);
  if (load.jobs++ > 0) load.queued_seconds += HoldSeconds(estimate);
  load.all_brief = load.all_brief && IsBrief(estimate);
}

double JobPlanner::FinishOfLast(const CostEstimate& estimate, size_t count) {
  return estimate.wait + estimate.build() +
         static_cast<double>(count) * HoldSeconds(estimate.transfer, 0, estimate.run.seconds);
}

void JobPlanner::Reserve(const CostEstimate& estimate, size_t count) {
  DeviceLoad& load = LoadAfter(estimate);
  load.busy_seconds = FinishOfLast(estimate, count);
  load.reserved = true;
}

void JobPlanner::ReserveClass(const CostEstimate& estimate, size_t count) {
  const double rounds = static_cast<double>(count) / static_cast<double>(estimate.count());
  loads_.ReserveAll(*estimate.device->device_class,
                    rounds * HoldSeconds(estimate.transfer, 0, estimate.run.seconds), 0);
}

void JobPlanner::ReserveAcrossDevices(const JobToPlace& job, size_t count) {
  // Working together, the devices would finish all the jobs after jobs / jobs_per_second.
  double jobs_per_second = 0;
  auto jobs = static_cast<double>(count);
  const PoolDevice* device = nullptr;
  double best_rate = 0;
  for (const Candidate& candidate : job.eligibility.preferred) {
    if (std::exchange(device, candidate.device) != candidate.device) best_rate = 0;
    Candidate first = candidate;
    if (candidate.for_class)
      first.device = loads_.SoonestFree(*candidate.device->device_class, 1)[0]->device;
    const CostEstimate estimate = EstimateOn(first, job);
    // A device counts once, with its quickest implementation.
    const double gain =
        std::max(0.0, 1 / HoldSeconds(estimate.transfer, 0, estimate.run.seconds) - best_rate);
    best_rate += gain;
    jobs_per_second += gain * static_cast<double>(candidate.count());
    jobs += estimate.wait * gain * static_cast<double>(candidate.count());
  }
  for (const Candidate& candidate : job.eligibility.preferred) {
    if (candidate.for_class) {
      loads_.ReserveAll(*candidate.device->device_class, 0, jobs / jobs_per_second);
    } else {
      loads_.ForUpdate(*candidate.device).Reserve(0, jobs / jobs_per_second);
    }
  }
}

v1::Decision JobPlanner::Decide(const JobToPlace& job) {
  if (!job.eligibility.preferred.empty()) return MakeDecision(Choose(job), job);
  v1::Decision decision;
  decision.set_decided_unix_us(absl::ToUnixMicros(now_));
  decision.set_verdict(v1::Decision::NO_DEVICE);
  decision.set_reason(job.eligibility.WhyNone());
  AddCandidates(decision, {}, 0, job.eligibility.rejected, job.work);
  return decision;
}

bool JobPlanner::SuitsSpeculation(const CostEstimate& estimate, const Straggler& straggler) {
  const DeviceLoad& load = loads_.Of(*estimate.device);
  if (std::ranges::count(straggler.tried, estimate.device->description.id()) > 0) return false;
  if (load.idle()) return true;
  // In a pool with a backlog no device is ever idle, so the attempt may have to queue. That delays
  // other jobs, and is allowed only where it costs little or the first device is the likely cause.
  if (now_ >= estimate.device->StragglerTime() || !estimate.run.measured()) return false;
  return (load.all_brief && IsBrief(estimate)) || (straggler.exploratory && load.jobs == 1);
}

v1::Decision JobPlanner::DecideSpeculative(const JobToPlace& job, const Straggler& straggler) {
  std::optional<CostEstimate> best;
  for (const CostEstimate& estimate : Estimates(job.eligibility.preferred, job)) {
    if (estimate.finish() >= straggler.seconds || !SuitsSpeculation(estimate, straggler)) continue;
    if (!best || estimate.mean_finish() < best->mean_finish()) best = estimate;
  }
  if (!best) return {};
  v1::Decision decision = MakeDecision(*best, job);
  MarkPlaced(*best, job.work,
             "the earliest predicted finish of the devices that can take a second attempt",
             decision);
  decision.set_racing(true);
  return decision;
}

v1::Decision JobPlanner::MakeDecision(const CostEstimate& best, const JobToPlace& job) {
  v1::Decision decision;
  decision.set_decided_unix_us(absl::ToUnixMicros(now_));
  std::vector<CostEstimate> estimates = {best};
  size_t eligible = 0;
  for (const auto* candidates : {&job.eligibility.preferred, &job.eligibility.passed_over}) {
    eligible += CountOf(*candidates);
    for (const CostEstimate& estimate : Estimates(*candidates, job)) {
      if (estimate != best) estimates.push_back(estimate);
    }
  }
  std::ranges::stable_sort(estimates.begin() + 1, estimates.end(), {}, &CostEstimate::finish);
  AddCandidates(decision, estimates, eligible, job.eligibility.rejected, job.work);
  decision.set_fallback(job.eligibility.fallback);
  // A context does not queue for its device. It takes turns there with the other work.
  if (!job.work.context.empty() || CanAssign(best)) {
    MarkPlaced(best, job.work, WhyChosen(best, job.eligibility), decision);
  } else {
    decision.set_verdict(v1::Decision::BUSY);
    decision.set_reason(absl::StrCat("waiting about ", FormatSeconds(best.wait), " for ",
                                     best.device->description.id(), ", which is busy (",
                                     WhyChosen(best, job.eligibility), ")"));
  }
  return decision;
}

}  // namespace encke::broker
