#include "broker/placement/eligibility.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "proto/runtimes.h"

namespace encke::broker {
namespace {

// A device that has none of the job's kernels in a language of its own may still take a port.
void ConsiderPort(const Demand& demand, Rejection native, const Pool& pool,
                  Eligibility& eligibility) {
  Pairing port = native.pairing;
  port.ported = true;
  const KernelFacts& facts = *port.way->facts;
  const bool foreign = schema::RuntimeFor(port.device->advert, facts.native.api) == nullptr;
  if (!facts.port || demand.no_port) {
    if (foreign && facts.port) native.reason += ", and --no-port forbids a port";
    if (foreign && !facts.port_refusal.empty()) {
      absl::StrAppend(&native.reason, ", and has no port: ", facts.port_refusal);
    }
    return eligibility.rejected.push_back(std::move(native));
  }
  std::optional<Rejection> rejection = Reject(demand, port, pool);
  if (!rejection) return eligibility.favoured.push_back(port);
  // The launch was not sized for such a device, so that is no reason to refuse or accept the job.
  if (rejection->cause <= Rejection::Cause::kIncapable)
    rejection->cause = Rejection::Cause::kUnwanted;
  eligibility.rejected.push_back(foreign ? *std::move(rejection) : std::move(native));
}

// The devices to judge, by id: one for each large cohort that the demand does not divide.
std::vector<Pairing> Judged(const Demand& demand, const Pool& pool) {
  std::vector<Pairing> judged;
  for (const auto& [key, cohort] : pool.cohorts()) {
    const bool whole = cohort.large() && !Divides(demand, cohort);
    for (const auto& [id, device] : cohort.members()) {
      judged.push_back({.device = device, .for_cohort = whole});
      if (whole) break;
    }
  }
  std::ranges::sort(judged, {}, [](const Pairing& pairing) -> const std::string& {
    return pairing.device->advert.id();
  });
  return judged;
}

void Consider(const Demand& demand, Pairing pairing, const Pool& pool, Eligibility& eligibility) {
  std::vector<Rejection> rejections;
  for (const Way& way : demand.ways) {
    pairing.way = &way;
    if (std::optional<Rejection> rejection = Reject(demand, pairing, pool)) {
      rejections.push_back(*std::move(rejection));
    } else {
      eligibility.favoured.push_back(pairing);
    }
  }
  for (Rejection& rejection : rejections) {
    if (rejections.size() == demand.ways.size()) {
      ConsiderPort(demand, std::move(rejection), pool, eligibility);
    } else {
      eligibility.rejected.push_back(std::move(rejection));
    }
  }
}

// What crashed on a device gets that device again only if there is nothing else to try.
void AvoidSetbacks(const Demand& demand, Eligibility& eligibility) {
  const auto failed = [&](const Pairing& pairing) {
    return std::ranges::any_of(demand.setbacks, [&](const Setback& setback) {
      return setback.device == pairing.device->advert.id() &&
             setback.variant == pairing.way->variant && setback.ported == pairing.ported;
    });
  };
  if (std::ranges::all_of(eligibility.favoured, failed)) return;
  for (const Pairing& pairing : eligibility.favoured) {
    if (!failed(pairing)) continue;
    eligibility.rejected.push_back(
        {pairing, Rejection::Cause::kFailedBefore, "it has failed this job"});
  }
  std::erase_if(eligibility.favoured, failed);
}

std::string Summarize(const std::vector<const Rejection*>& rejections) {
  constexpr size_t kNamed = 3;
  std::vector<std::string> parts;
  for (const Rejection* rejection : rejections) {
    if (parts.size() == kNamed) {
      size_t more = 0;
      for (const Rejection* rest : std::span(rejections).subspan(kNamed)) {
        more += rest->pairing.count();
      }
      parts.push_back(absl::StrCat("and ", more, " more"));
      break;
    }
    const auto& [device, way, ported, for_cohort] = rejection->pairing;
    const std::string others =
        for_cohort ? absl::StrCat(" and ", device->cohort->size() - 1, " like it") : "";
    parts.push_back(absl::StrCat(device->advert.id(), others, way->name.empty() ? "" : " with ",
                                 way->name, ported ? ", ported: " : ": ", rejection->reason));
  }
  return absl::StrJoin(parts, "; ");
}

void ApplyPreferences(const Demand& demand, Eligibility& eligibility) {
  std::vector<std::string> unmet;
  for (const Selector& selector : demand.prefer) {
    const auto meets = [&](const Pairing& pairing) {
      const v1::Device& device = pairing.device->advert;
      const v1::Runtime* runtime = schema::RuntimeFor(device, pairing.needs().api);
      return !selector.Mismatch(device, runtime != nullptr ? *runtime : device.runtimes(0));
    };
    if (std::ranges::any_of(eligibility.favoured, meets)) {
      std::ranges::remove_copy_if(eligibility.favoured, std::back_inserter(eligibility.passed_over),
                                  meets);
      std::erase_if(eligibility.favoured, std::not_fn(meets));
      eligibility.preference = selector.text();
      break;
    }
    std::vector<const Rejection*> matching;
    for (const Rejection& rejection : eligibility.rejected) {
      if (meets(rejection.pairing)) matching.push_back(&rejection);
    }
    unmet.push_back(absl::StrCat(
        "the preferred ", selector.text(),
        matching.empty() ? " is absent: no device in the pool matches"
                         : absl::StrCat(" cannot have it (", Summarize(matching), ")")));
  }
  eligibility.fallback = absl::StrJoin(unmet, "; ");
}

}  // namespace

Eligibility Eligibility::Of(const Demand& demand, const Pool& pool) {
  Eligibility eligibility;
  for (const Pairing& one : Judged(demand, pool)) Consider(demand, one, pool, eligibility);
  AvoidSetbacks(demand, eligibility);
  ApplyPreferences(demand, eligibility);
  // The devices that came nearest to having the job are the ones worth naming first.
  std::ranges::stable_sort(eligibility.rejected, std::greater(), &Rejection::cause);
  return eligibility;
}

bool Eligibility::Favours(const PoolDevice& device) const {
  return std::ranges::any_of(favoured,
                             [&](const Pairing& pairing) { return pairing.Covers(device); });
}

std::string Eligibility::WhyNone() const {
  if (rejected.empty()) return "the pool has no devices; start one with `encke worker`";
  std::vector<const Rejection*> all;
  all.reserve(rejected.size());
  for (const Rejection& rejection : rejected) all.push_back(&rejection);
  return Summarize(all);
}

bool Eligibility::LaunchIsImpossible() const {
  return favoured.empty() && !rejected.empty() &&
         rejected.front().cause == Rejection::Cause::kLaunchSize;
}

}  // namespace encke::broker
