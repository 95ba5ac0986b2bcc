#include "broker/planner.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "base/units.h"
#include "predictors/history.h"
#include "predictors/nominal.h"

namespace encke::broker {
namespace {

using Basis = Quote::Basis;

// What a worker spends on a job beside the kernel itself.
constexpr double kHandlingSeconds = 100e-6;
// Work queued behind a device's current job: several round trips, so that it never runs dry.
constexpr double kQueuedSeconds = 10e-3;
constexpr size_t kMaxQueuedJobs = 64;
// A longer job hides little by being queued early, and may block much.
constexpr double kBriefSeconds = 0.1;
// An unmeasured device is tried only if its specification is within this factor of the best.
constexpr double kTrialSlowdown = 4;
constexpr size_t kMaxCandidates = 16;

const char* BasisName(Basis basis) {
  switch (basis) {
    case Basis::kHistory:
      return "history";
    case Basis::kOtherSize:
      return "history at another size";
    case Basis::kOtherDevice:
      return "history on another device";
    default:
      return "specification";
  }
}

double HoldSeconds(double transfer, double build, double run) {
  return kHandlingSeconds + transfer + build + run;
}

double HoldSeconds(const Quote& quote) {
  return HoldSeconds(quote.transfer, quote.build, quote.run);
}

bool Measured(const Quote& quote) { return quote.basis >= Basis::kOtherSize; }

bool Brief(const Quote& quote) { return Measured(quote) && HoldSeconds(quote) < kBriefSeconds; }

// For a device without history: the history of the most similar device, scaled by specification.
void InferFromOthers(Quote& quote, const Pool& pool, const Pool::Models& models,
                     const v1::Workload& workload) {
  const double speed = predictors::NominalOperationsPerSecond(quote.device->advert);
  double least_unlike = 0;
  for (const auto& [id, model] : models) {
    const auto other = pool.devices().find(id);
    if (other == pool.devices().end()) continue;
    const double ratio = predictors::NominalOperationsPerSecond(other->second.advert) / speed;
    const double unlike = std::max(ratio, 1 / ratio);
    if (quote.basis == Basis::kOtherDevice && unlike >= least_unlike) continue;
    const auto recalled = predictors::Recall(model, workload);
    if (!recalled) continue;
    least_unlike = unlike;
    quote.basis = Basis::kOtherDevice;
    quote.run = std::max(predictors::kLaunchSeconds, recalled->seconds * ratio);
    if (model.build_seconds() > 0) quote.build = model.build_seconds();
  }
}

void AddCandidate(v1::Decision& decision, const Quote& quote) {
  v1::Candidate& candidate = *decision.add_candidates();
  candidate.set_device(quote.device->advert.id());
  candidate.set_basis(BasisName(quote.basis));
  candidate.set_predicted_seconds(quote.finish());
  candidate.set_remote_bytes(quote.remote_bytes);
  candidate.set_overlapped_seconds(quote.overlapped);
  v1::Times& times = *candidate.mutable_predicted();
  times.set_wait(quote.wait);
  times.set_transfer(quote.transfer);
  times.set_build(quote.build);
  times.set_run(quote.run);
}

// The best candidates in full, and a count of the rest for each reason.
void AddCandidates(v1::Decision& decision, const std::vector<Quote>& quotes,
                   const std::vector<Rejection>& rejections) {
  std::map<std::string, uint32_t> omitted;
  const auto full = [&] { return decision.candidates_size() >= static_cast<int>(kMaxCandidates); };
  for (const Quote& quote : quotes) {
    if (full()) {
      ++omitted[""];
    } else {
      AddCandidate(decision, quote);
    }
  }
  for (const Rejection& rejection : rejections) {
    if (full()) {
      // Without what each device offers, or every one of them might be a reason of its own.
      ++omitted[rejection.reason.substr(0, rejection.reason.find(", but "))];
      continue;
    }
    v1::Candidate& candidate = *decision.add_candidates();
    candidate.set_device(rejection.device->advert.id());
    candidate.set_rejected(rejection.reason);
  }
  for (const auto& [reason, count] : omitted) {
    v1::Decision::Omitted& entry = *decision.add_omitted();
    entry.set_rejected(reason);
    entry.set_devices(count);
  }
}

std::string WhyChosen(const Quote& best, const Eligibility& eligibility) {
  if (best.trial) return "a trial: it is idle and may be faster, but has not run this kernel";
  const bool alone = eligibility.favoured.size() == 1;
  if (eligibility.preference.empty()) {
    return alone ? "the only eligible device" : "the earliest predicted finish";
  }
  return absl::StrCat(
      alone ? "preferred by " : "the earliest predicted finish of those preferred by ",
      eligibility.preference);
}

}  // namespace

Slot SlotFor(const std::string& job, uint64_t assignment_id, const v1::Decision& decision) {
  const v1::Candidate& chosen = decision.candidates(0);
  const v1::Times& times = chosen.predicted();
  const double seconds = HoldSeconds(times.transfer(), times.build(), times.run());
  const bool measured = chosen.basis() == BasisName(Basis::kHistory) ||
                        chosen.basis() == BasisName(Basis::kOtherSize);
  return {job, assignment_id, seconds, measured && seconds < kBriefSeconds};
}

Planner::Load& Planner::LoadOf(const PoolDevice& device) {
  const auto [entry, added] = loads_.try_emplace(&device);
  Load& load = entry->second;
  if (!added || device.queue.empty()) return load;
  for (const Slot& slot : device.queue) {
    if (load.jobs++ > 0) load.queued_seconds += slot.seconds;
    load.all_brief = load.all_brief && slot.brief;
  }
  // A job that is past its prediction is expected to overrun by as much again.
  const double elapsed = absl::ToDoubleSeconds(now_ - device.head_since);
  load.busy_seconds = load.queued_seconds + std::abs(device.queue.front().seconds - elapsed);
  load.all_brief = load.all_brief && elapsed < kBriefSeconds;
  return load;
}

// The next job's inputs move while the device is busy.
void Planner::AddTransfers(Quote& quote, const Demand& demand, const Work& work) const {
  const v1::Device& device = quote.device->advert;
  double fetching = 0;
  for (const std::string& key : work.inputs) {
    const v1::Buffer* buffer = catalog_.Find(key);
    const double seconds = buffer == nullptr ? 0 : catalog_.FetchSeconds(*buffer, device.worker());
    fetching += seconds;
    if (seconds > 0) quote.remote_bytes += buffer->array().size_bytes();
  }
  quote.overlapped =
      std::min(quote.wait, fetching + predictors::NominalDataPathSeconds(demand.sent_bytes));
  quote.transfer = std::max(
      0.0, fetching - quote.overlapped +
               predictors::NominalTransferSeconds(demand.moved_bytes, demand.total_bytes, device));
}

Quote Planner::QuoteOn(const PoolDevice& device, const Demand& demand, const Work& work) {
  Quote quote{.device = &device,
              .basis = Basis::kNominal,
              .wait = LoadOf(device).busy_seconds,
              .build = predictors::kBuildSeconds,
              .run = predictors::NominalRunSeconds(work.workload, device.advert)};
  AddTransfers(quote, demand, work);
  const Pool::Models& models = pool_.ModelsOf(demand.kernel);
  if (const auto own = models.find(device.advert.id()); own != models.end()) {
    if (const auto recalled = predictors::Recall(own->second, work.workload)) {
      quote.basis = recalled->exact ? Basis::kHistory : Basis::kOtherSize;
      quote.build = 0;
      quote.run = recalled->seconds;
      return quote;
    }
  }
  InferFromOthers(quote, pool_, models, work.workload);
  return quote;
}

// Without trials the first device to run a kernel would keep it, since every other has yet to
// build it. A trial is allowed once the kernel has used as much device time as the trial may cost.
bool Planner::WorthATrial(const Quote& quote, const Quote& best, const Demand& demand) {
  if (Measured(quote) || !Measured(best) || quote.run > kTrialSlowdown * best.run) return false;
  // A chain would go there and come back.
  if (quote.remote_bytes > best.remote_bytes) return false;
  const Load& load = LoadOf(*quote.device);
  if (load.jobs > 0 || load.reserved || pool_.Tried(demand.kernel, quote.device->advert.id())) {
    return false;
  }
  double used_seconds = 0;
  for (const auto& [id, model] : pool_.ModelsOf(demand.kernel)) {
    used_seconds += model.total_seconds();
  }
  return used_seconds >= quote.finish();
}

Quote Planner::Choose(const Demand& demand, const Eligibility& eligibility, const Work& work) {
  std::vector<Quote> quotes;
  quotes.reserve(eligibility.favoured.size());
  for (const PoolDevice* device : eligibility.favoured) {
    quotes.push_back(QuoteOn(*device, demand, work));
  }
  const Quote& best = *std::ranges::min_element(quotes, {}, &Quote::finish);
  for (Quote& quote : quotes) {
    quote.trial = WorthATrial(quote, best, demand);
    if (quote.trial) return quote;
  }
  return best;
}

bool Planner::HasRoom(const PoolDevice& device) {
  const Load& load = LoadOf(device);
  return !load.reserved && load.all_brief && load.jobs < kMaxQueuedJobs &&
         load.queued_seconds < kQueuedSeconds;
}

bool Planner::CanAssign(const Quote& quote) {
  return HasRoom(*quote.device) && (LoadOf(*quote.device).jobs == 0 || Brief(quote));
}

void Planner::Assign(const Quote& quote) {
  Load& load = LoadOf(*quote.device);
  load.busy_seconds += HoldSeconds(quote);
  if (load.jobs++ > 0) load.queued_seconds += HoldSeconds(quote);
  load.all_brief = load.all_brief && Brief(quote);
}

double Planner::FinishOfLast(const Quote& quote, size_t count) {
  return quote.wait + quote.build +
         static_cast<double>(count) * HoldSeconds(quote.transfer, 0, quote.run);
}

void Planner::Reserve(const Quote& quote, size_t count) {
  Load& load = LoadOf(*quote.device);
  load.busy_seconds = FinishOfLast(quote, count);
  load.reserved = true;
}

void Planner::Spread(const Demand& demand, const Eligibility& eligibility, const Work& work,
                     size_t count) {
  // The time at which the devices, working together, would have done them all.
  double jobs_per_second = 0;
  auto jobs = static_cast<double>(count);
  for (const PoolDevice* device : eligibility.favoured) {
    const Quote quote = QuoteOn(*device, demand, work);
    const double rate = 1 / HoldSeconds(quote.transfer, 0, quote.run);
    jobs_per_second += rate;
    jobs += quote.wait * rate;
  }
  for (const PoolDevice* device : eligibility.favoured) {
    Load& load = LoadOf(*device);
    load.busy_seconds = std::max(load.busy_seconds, jobs / jobs_per_second);
    load.reserved = true;
  }
}

v1::Decision Planner::Decide(const Demand& demand, const Eligibility& eligibility,
                             const Work& work) {
  v1::Decision decision;
  decision.set_decided_unix_us(absl::ToUnixMicros(now_));
  if (eligibility.favoured.empty()) {
    decision.set_verdict(v1::Decision::NO_DEVICE);
    decision.set_reason(eligibility.WhyNone());
    AddCandidates(decision, {}, eligibility.rejected);
    return decision;
  }
  const Quote best = Choose(demand, eligibility, work);
  std::vector<Quote> quotes = {best};
  for (const auto* devices : {&eligibility.favoured, &eligibility.passed_over}) {
    for (const PoolDevice* device : *devices) {
      if (device != best.device) quotes.push_back(QuoteOn(*device, demand, work));
    }
  }
  std::ranges::stable_sort(quotes.begin() + 1, quotes.end(), {}, &Quote::finish);
  AddCandidates(decision, quotes, eligibility.rejected);
  decision.set_fallback(eligibility.fallback);
  if (CanAssign(best)) {
    decision.set_verdict(v1::Decision::PLACED);
    decision.set_chosen(best.device->advert.id());
    decision.set_reason(WhyChosen(best, eligibility));
  } else {
    decision.set_verdict(v1::Decision::BUSY);
    decision.set_reason(absl::StrCat("waiting about ", FormatSeconds(best.wait), " for ",
                                     best.device->advert.id(), ", which is busy (",
                                     WhyChosen(best, eligibility), ")"));
  }
  return decision;
}

}  // namespace encke::broker
