#include "broker/placement/planner.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/str_cat.h"
#include "base/units.h"
#include "broker/placement/exploration.h"
#include "broker/placement/straggler_threshold.h"

namespace encke::broker {
namespace {

// What a worker spends on a job beside its executor's part.
constexpr double kHandlingSeconds = 50e-6;
constexpr size_t kMaxCandidates = Cohort::kShortlist;

double HoldSeconds(double transfer, double build, double run) {
  return kHandlingSeconds + transfer + build + run;
}

double HoldSeconds(const Quote& quote) {
  return HoldSeconds(quote.transfer, quote.build(), quote.run.seconds);
}

// Of a job that will certainly be over soon.
bool Brief(bool measured, double late_hold_seconds) {
  return measured && late_hold_seconds < kBriefSeconds;
}

bool Brief(const Quote& quote) {
  return Brief(quote.run.measured(), HoldSeconds(quote.transfer, quote.build(), quote.run.high));
}

size_t CountOf(std::span<const Pairing> pairings) {
  size_t count = 0;
  for (const Pairing& pairing : pairings) count += pairing.count();
  return count;
}

// Most jobs have one implementation, and their records need not say so.
template <typename Message>
void NameImplementation(const Pairing& pairing, Message& message) {
  const bool other = pairing.ported || pairing.way->variant > 0;
  if (!other && pairing.needs().hazards.empty()) return;
  v1::Implementation implementation = pairing.implementation();
  if (other || !implementation.workarounds().empty()) {
    *message.mutable_implementation() = std::move(implementation);
  }
}

void AddCandidate(v1::Decision& decision, const Quote& quote) {
  v1::Candidate& candidate = *decision.add_candidates();
  candidate.set_device(quote.device->advert.id());
  NameImplementation(quote, candidate);
  candidate.set_reconfigure_seconds(quote.setup.reconfigure);
  candidate.set_basis(predictors::BasisName(quote.run.basis));
  candidate.set_predicted_seconds(quote.finish());
  candidate.set_remote_bytes(quote.remote_bytes);
  candidate.set_overlapped_seconds(quote.overlapped);
  v1::Times& times = *candidate.mutable_predicted();
  times.set_wait(quote.wait);
  times.set_transfer(quote.transfer);
  times.set_build(quote.build());
  times.set_run(quote.run.seconds);
  v1::Estimate& run = *candidate.mutable_run();
  run.set_seconds(quote.run.seconds);
  run.set_low(quote.run.low);
  run.set_high(quote.run.high);
  run.set_measured(quote.run.measured());
}

// The best candidates in full, and a count of the rest for each reason.
void AddCandidates(v1::Decision& decision, std::span<const Quote> quotes, size_t eligible,
                   const std::vector<Rejection>& rejections) {
  std::map<std::string, uint32_t> omitted;
  quotes = quotes.first(std::min(quotes.size(), kMaxCandidates));
  for (const Quote& quote : quotes) AddCandidate(decision, quote);
  if (eligible > quotes.size()) omitted[""] = eligible - quotes.size();
  for (const Rejection& rejection : rejections) {
    const bool listed = decision.candidates_size() < static_cast<int>(kMaxCandidates);
    if (const size_t rest = rejection.pairing.count() - (listed ? 1 : 0); rest > 0) {
      // Without what each device offers, or every one of them might be a reason of its own.
      omitted[rejection.reason.substr(0, rejection.reason.find(", but "))] += rest;
    }
    if (!listed) continue;
    v1::Candidate& candidate = *decision.add_candidates();
    candidate.set_device(rejection.pairing.device->advert.id());
    NameImplementation(rejection.pairing, candidate);
    candidate.set_rejected(rejection.reason);
  }
  for (const auto& [reason, count] : omitted) {
    v1::Decision::Omitted& entry = *decision.add_omitted();
    entry.set_rejected(reason);
    entry.set_devices(count);
  }
}

void MarkPlaced(const Quote& quote, std::string reason, v1::Decision& decision) {
  decision.set_verdict(v1::Decision::PLACED);
  decision.set_chosen(quote.device->advert.id());
  NameImplementation(quote, decision);
  decision.set_reason(std::move(reason));
}

std::string WhyChosen(const Quote& best, const Eligibility& eligibility) {
  if (best.exception != nullptr) return best.exception;
  const bool alone = eligibility.favoured.size() == 1 && !best.for_cohort;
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
  double rival_seconds = INFINITY;
  for (const v1::Candidate& other : decision.candidates()) {
    if (other.device() == chosen.device() || !other.rejected().empty()) continue;
    rival_seconds = std::min(
        rival_seconds, other.predicted_seconds() + other.run().high() - other.run().seconds());
  }
  return {job, assignment_id, HoldSeconds(times.transfer(), times.build(), times.run()),
          LateSeconds({times.transfer(), times.build(), high}, rival_seconds, usual_build_seconds),
          Brief(chosen.run().measured(), HoldSeconds(times.transfer(), times.build(), high))};
}

// The next job's inputs move while the device is busy.
void Planner::AddTransfers(Quote& quote, const Demand& demand, const Work& work) const {
  const v1::Device& device = quote.device->advert;
  double fetching = 0;
  double fetching_later = 0;
  for (const std::string& key : work.inputs) {
    const v1::Buffer* buffer = catalog_.Find(key);
    if (buffer == nullptr) continue;
    const bool unmade = !work.after.empty() && !buffer->made();
    if (unmade && work.after.starts_with(device.worker() + "/")) continue;
    const double seconds = catalog_.FetchSeconds(*buffer, device.worker());
    (unmade ? fetching_later : fetching) += seconds;
    if (seconds > 0) quote.remote_bytes += buffer->array().size_bytes();
  }
  fetching += catalog_.OutsideSeconds(demand.sent_bytes, device.worker());
  const uint64_t returned_bytes = demand.moved_bytes - demand.sent_bytes;
  const predictors::Machine& machine = quote.device->machine;
  quote.overlapped = std::min(quote.wait, fetching);
  quote.transfer = fetching - quote.overlapped + fetching_later + machine.rates.handling_seconds() +
                   machine.TransferSeconds(demand.total_bytes) +
                   machine.TransferSeconds(returned_bytes) +
                   catalog_.OutsideSeconds(returned_bytes, device.worker());
}

Quote Planner::QuoteOn(const Pairing& pairing, const Demand& demand, const Work& work) {
  const Load& load = loads_.Of(*pairing.device);
  const predictors::Knowledge& knowledge = pool_.knowledge();
  const predictors::Machine& machine = pairing.device->machine;
  const Way& way = *pairing.way;
  const Work::Extent& extent = work.extents[way.variant];
  Quote quote{pairing, load.busy_seconds};
  if (!work.after.empty() && work.after != machine.id) {
    quote.lacks_input = true;
    quote.wait = std::max(quote.wait, loads_.Of(pool_.devices().at(work.after)).busy_seconds);
  }
  quote.run = knowledge.Predict(way.kernel, machine, extent.size, now_);
  const bool new_user = pairing.device->IsNewTo(demand.user, way.kernel) &&
                        !load.builds.contains(std::pair(demand.user, way.kernel));
  if (new_user) quote.new_user = &demand.user;
  quote.setup =
      pairing.needs().binary && pairing.device->advert.kind() == v1::Device::FPGA
          ? predictors::PredictLoading(knowledge, way.kernel, machine)
          : predictors::PredictSetup(knowledge, way.kernel, machine, extent.shape, new_user);
  for (double* seconds : {&quote.run.seconds, &quote.run.low, &quote.run.high}) {
    *seconds *= work.launches;
  }
  if (*load.configuration == way.configuration()) quote.setup.reconfigure = 0;
  if (*load.kernel == way.kernel && !load.idle() && !new_user) quote.setup.build = 0;
  AddTransfers(quote, demand, work);
  return quote;
}

std::vector<const PoolDevice*> Planner::Shortlist(const Pairing& pairing, const Work& work,
                                                  Look look) {
  const bool glance = look == Look::kGlance && !HasRoom(pairing);
  std::vector<const PoolDevice*> devices;
  for (const Load* load :
       loads_.Soonest(*pairing.device->cohort, glance ? 1 : Cohort::kShortlist)) {
    devices.push_back(load->device);
  }
  const auto add = [&](const PoolDevice& device) {
    if (pairing.Covers(device) && std::ranges::count(devices, &device) == 0) {
      devices.push_back(&device);
    }
  };
  const auto& all = pool_.devices();
  if (!work.after.empty()) add(all.at(work.after));
  for (const std::string& key : work.inputs) {
    const v1::Buffer* buffer = catalog_.Find(key);
    if (buffer == nullptr) continue;
    // Where an input is on more workers than this, those that are free first are likely to have it.
    size_t left = Cohort::kShortlist;
    for (const std::string& worker : catalog_.WorkersWith(*buffer)) {
      if (left-- == 0) break;
      for (auto next = all.lower_bound(worker + "/");
           next != all.end() && next->second.advert.worker() == worker; ++next) {
        add(next->second);
      }
    }
  }
  if (glance) return devices;
  for (const std::string& id : pool_.LatelyTried(pairing.way->kernel)) {
    if (const auto found = all.find(id); found != all.end()) add(found->second);
  }
  return devices;
}

std::vector<Quote> Planner::Quotes(std::span<const Pairing> pairings, const Demand& demand,
                                   const Work& work, Look look) {
  std::vector<Quote> quotes;
  quotes.reserve(pairings.size());
  for (Pairing pairing : pairings) {
    if (!pairing.for_cohort) {
      quotes.push_back(QuoteOn(pairing, demand, work));
      continue;
    }
    for (const PoolDevice* device : Shortlist(pairing, work, look)) {
      pairing.device = device;
      quotes.push_back(QuoteOn(pairing, demand, work));
    }
  }
  return quotes;
}

Quote Planner::Choose(const Demand& demand, const Eligibility& eligibility, const Work& work,
                      Look look) {
  return Select(Quotes(eligibility.favoured, demand, work, look), CountOf(eligibility.favoured),
                pool_, demand, work,
                [this](const PoolDevice& device) { return loads_.Of(device).idle(); });
}

bool Planner::HasRoom(const Pairing& pairing) {
  return pairing.for_cohort ? loads_.AnyHasRoom(*pairing.device->cohort) : HasRoom(*pairing.device);
}

bool Planner::AnyHasRoom() {
  const auto has_room = [&](const auto& member) { return HasRoom(*member.second); };
  return std::ranges::any_of(pool_.cohorts(), [&](const auto& entry) {
    const Cohort& cohort = entry.second;
    return cohort.large() ? loads_.AnyHasRoom(cohort)
                          : std::ranges::any_of(cohort.members(), has_room);
  });
}

bool Planner::CanAssign(const Quote& quote) {
  const Load& load = loads_.Of(*quote.device);
  return !quote.lacks_input && load.HasRoom() && (load.jobs == 0 || Brief(quote));
}

Load& Planner::LoadAfter(const Quote& quote) {
  Load& load = loads_.Burden(*quote.device);
  load.kernel = &quote.way->kernel;
  load.configuration = &quote.way->configuration();
  if (quote.new_user != nullptr) load.builds.emplace(*quote.new_user, quote.way->kernel);
  return load;
}

void Planner::Assign(const Quote& quote) {
  Load& load = LoadAfter(quote);
  load.busy_seconds += HoldSeconds(quote);
  if (load.jobs++ > 0) load.queued_seconds += HoldSeconds(quote);
  load.all_brief = load.all_brief && Brief(quote);
}

double Planner::FinishOfLast(const Quote& quote, size_t count) {
  return quote.wait + quote.build() +
         static_cast<double>(count) * HoldSeconds(quote.transfer, 0, quote.run.seconds);
}

void Planner::Reserve(const Quote& quote, size_t count) {
  Load& load = LoadAfter(quote);
  load.busy_seconds = FinishOfLast(quote, count);
  load.reserved = true;
}

void Planner::ReserveCohort(const Quote& quote, size_t count) {
  const double rounds = static_cast<double>(count) / static_cast<double>(quote.count());
  loads_.ReserveAll(*quote.device->cohort,
                    rounds * HoldSeconds(quote.transfer, 0, quote.run.seconds), 0);
}

void Planner::Spread(const Demand& demand, const Eligibility& eligibility, const Work& work,
                     size_t count) {
  // The time at which the devices, working together, would have done them all.
  double jobs_per_second = 0;
  auto jobs = static_cast<double>(count);
  const PoolDevice* device = nullptr;
  double best_rate = 0;
  for (const Pairing& pairing : eligibility.favoured) {
    if (std::exchange(device, pairing.device) != pairing.device) best_rate = 0;
    Pairing first = pairing;
    if (pairing.for_cohort) first.device = loads_.Soonest(*pairing.device->cohort, 1)[0]->device;
    const Quote quote = QuoteOn(first, demand, work);
    // A device counts once, with its quickest implementation.
    const double gain =
        std::max(0.0, 1 / HoldSeconds(quote.transfer, 0, quote.run.seconds) - best_rate);
    best_rate += gain;
    jobs_per_second += gain * static_cast<double>(pairing.count());
    jobs += quote.wait * gain * static_cast<double>(pairing.count());
  }
  for (const Pairing& pairing : eligibility.favoured) {
    if (pairing.for_cohort) {
      loads_.ReserveAll(*pairing.device->cohort, 0, jobs / jobs_per_second);
      continue;
    }
    Load& load = loads_.Burden(*pairing.device);
    load.busy_seconds = std::max(load.busy_seconds, jobs / jobs_per_second);
    load.reserved = true;
  }
}

v1::Decision Planner::Decide(const Demand& demand, const Eligibility& eligibility,
                             const Work& work) {
  if (!eligibility.favoured.empty()) {
    return Record(Choose(demand, eligibility, work), demand, eligibility, work);
  }
  v1::Decision decision;
  decision.set_decided_unix_us(absl::ToUnixMicros(now_));
  decision.set_verdict(v1::Decision::NO_DEVICE);
  decision.set_reason(eligibility.WhyNone());
  AddCandidates(decision, {}, 0, eligibility.rejected);
  return decision;
}

bool Planner::SuitsRace(const Quote& quote, const Straggler& straggler) {
  const Load& load = loads_.Of(*quote.device);
  if (std::ranges::count(straggler.tried, quote.device->advert.id()) > 0) return false;
  if (load.idle()) return true;
  // In a pool with a backlog no device is ever idle, so the attempt may have to queue. That delays
  // other jobs, and is allowed only where it costs little or the first device is the likely cause.
  if (now_ >= quote.device->LateTime() || !quote.run.measured()) return false;
  return (load.all_brief && Brief(quote)) || (straggler.was_gamble && load.jobs == 1);
}

v1::Decision Planner::DecideRace(const Demand& demand, const Eligibility& eligibility,
                                 const Work& work, const Straggler& straggler) {
  std::optional<Quote> best;
  for (const Quote& quote : Quotes(eligibility.favoured, demand, work)) {
    if (quote.finish() >= straggler.seconds || !SuitsRace(quote, straggler)) continue;
    if (!best || quote.mean_finish() < best->mean_finish()) best = quote;
  }
  if (!best) return {};
  v1::Decision decision = Record(*best, demand, eligibility, work);
  MarkPlaced(*best, "the earliest predicted finish of the devices that can take a second attempt",
             decision);
  decision.set_racing(true);
  return decision;
}

v1::Decision Planner::Record(const Quote& best, const Demand& demand,
                             const Eligibility& eligibility, const Work& work) {
  v1::Decision decision;
  decision.set_decided_unix_us(absl::ToUnixMicros(now_));
  std::vector<Quote> quotes = {best};
  size_t eligible = 0;
  for (const auto* pairings : {&eligibility.favoured, &eligibility.passed_over}) {
    eligible += CountOf(*pairings);
    for (const Quote& quote : Quotes(*pairings, demand, work)) {
      if (quote != best) quotes.push_back(quote);
    }
  }
  std::ranges::stable_sort(quotes.begin() + 1, quotes.end(), {}, &Quote::finish);
  AddCandidates(decision, quotes, eligible, eligibility.rejected);
  decision.set_fallback(eligibility.fallback);
  if (CanAssign(best)) {
    MarkPlaced(best, WhyChosen(best, eligibility), decision);
  } else {
    decision.set_verdict(v1::Decision::BUSY);
    decision.set_reason(absl::StrCat("waiting about ", FormatSeconds(best.wait), " for ",
                                     best.device->advert.id(), ", which is busy (",
                                     WhyChosen(best, eligibility), ")"));
  }
  return decision;
}

}  // namespace encke::broker
