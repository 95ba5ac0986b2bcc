#include "broker/placement/eligibility.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "proto/runtimes.h"

namespace encke::broker {
namespace {

// A device that can run none of the job's variants natively may still run a port.
void ConsiderPort(const SchedulingClass& job_class, Rejection native, const DevicePool& pool,
                  Eligibility& eligibility) {
  Candidate port = native.candidate;
  port.ported = true;
  const KernelFacts& facts = *port.variant->facts;
  const bool foreign = schema::RuntimeFor(port.device->description, facts.native.api) == nullptr;
  if (!facts.port || job_class.no_port) {
    if (foreign && facts.port) native.reason += ", and --no-port forbids a port";
    if (foreign && !facts.port_refusal.empty()) {
      absl::StrAppend(&native.reason, ", and has no port: ", facts.port_refusal);
    }
    return eligibility.rejected.push_back(std::move(native));
  }
  std::optional<Rejection> rejection = Reject(job_class, port, pool);
  if (!rejection) return eligibility.preferred.push_back(port);
  // A port that does not fit must not affect LaunchIsImpossible: the launch was not sized for it.
  if (rejection->cause <= Rejection::Cause::kIncapable)
    rejection->cause = Rejection::Cause::kUnwanted;
  eligibility.rejected.push_back(foreign ? *std::move(rejection) : std::move(native));
}

// In order of id. One member stands for a large class whose members are all alike for this job.
std::vector<Candidate> DevicesToEvaluate(const SchedulingClass& job_class, const DevicePool& pool) {
  std::vector<Candidate> devices;
  for (const auto& [key, device_class] : pool.device_classes()) {
    const bool whole = device_class.large() && !MaySplit(job_class, device_class);
    for (const auto& [id, device] : device_class.members()) {
      devices.push_back({.device = device, .for_class = whole});
      if (whole) break;
    }
  }
  std::ranges::sort(devices, {}, [](const Candidate& candidate) -> const std::string& {
    return candidate.device->description.id();
  });
  return devices;
}

void Consider(const SchedulingClass& job_class, Candidate candidate, const DevicePool& pool,
              Eligibility& eligibility) {
  std::vector<Rejection> rejections;
  for (const KernelVariant& variant : job_class.variants) {
    candidate.variant = &variant;
    if (std::optional<Rejection> rejection = Reject(job_class, candidate, pool)) {
      rejections.push_back(*std::move(rejection));
    } else {
      eligibility.preferred.push_back(candidate);
    }
  }
  for (Rejection& rejection : rejections) {
    if (rejections.size() == job_class.variants.size()) {
      ConsiderPort(job_class, std::move(rejection), pool, eligibility);
    } else {
      eligibility.rejected.push_back(std::move(rejection));
    }
  }
}

// A candidate that has failed the job gets it again only if every candidate has failed it.
void AvoidFailedDevices(const SchedulingClass& job_class, Eligibility& eligibility) {
  const auto failed = [&](const Candidate& candidate) {
    return std::ranges::any_of(job_class.failed_attempts, [&](const FailedAttempt& earlier) {
      return earlier.device == candidate.device->description.id() &&
             earlier.variant == candidate.variant->index && earlier.ported == candidate.ported;
    });
  };
  if (std::ranges::all_of(eligibility.preferred, failed)) return;
  for (const Candidate& candidate : eligibility.preferred) {
    if (!failed(candidate)) continue;
    eligibility.rejected.push_back(
        {candidate, Rejection::Cause::kFailedBefore, "it has failed this job"});
  }
  std::erase_if(eligibility.preferred, failed);
}

std::string Summarize(const std::vector<Rejection>& rejections) {
  constexpr size_t kNamed = 3;
  std::vector<std::string> parts;
  size_t more = 0;
  for (const Rejection& rejection : rejections) {
    if (parts.size() == kNamed) {
      more += rejection.candidate.count();
      continue;
    }
    const auto& [device, variant, ported, for_class] = rejection.candidate;
    const std::string others =
        for_class ? absl::StrCat(" and ", device->device_class->size() - 1, " like it") : "";
    parts.push_back(absl::StrCat(device->description.id(), others,
                                 variant->name.empty() ? "" : " with ", variant->name,
                                 ported ? ", ported: " : ": ", rejection.reason));
  }
  if (more > 0) parts.push_back(absl::StrCat("and ", more, " more"));
  return absl::StrJoin(parts, "; ");
}

void ApplyPreferences(const SchedulingClass& job_class, Eligibility& eligibility) {
  std::vector<std::string> unmet;
  for (const Selector& selector : job_class.prefer) {
    const auto meets = [&](const Candidate& candidate) {
      const v1::Device& device = candidate.device->description;
      const v1::Runtime* runtime = schema::RuntimeFor(device, candidate.needs().api);
      return !selector.Mismatch(device, runtime != nullptr ? *runtime : device.runtimes(0));
    };
    if (std::ranges::any_of(eligibility.preferred, meets)) {
      std::ranges::remove_copy_if(eligibility.preferred,
                                  std::back_inserter(eligibility.passed_over), meets);
      std::erase_if(eligibility.preferred, std::not_fn(meets));
      eligibility.preference = selector.text();
      break;
    }
    std::vector<Rejection> matching;
    std::ranges::copy_if(eligibility.rejected, std::back_inserter(matching), meets,
                         &Rejection::candidate);
    unmet.push_back(absl::StrCat(
        "the preferred ", selector.text(),
        matching.empty() ? " is absent: no device in the pool matches"
                         : absl::StrCat(" cannot have it (", Summarize(matching), ")")));
  }
  eligibility.fallback = absl::StrJoin(unmet, "; ");
}

}  // namespace

Eligibility Eligibility::Of(const SchedulingClass& job_class, const DevicePool& pool) {
  Eligibility eligibility;
  for (const Candidate& one : DevicesToEvaluate(job_class, pool))
    Consider(job_class, one, pool, eligibility);
  AvoidFailedDevices(job_class, eligibility);
  ApplyPreferences(job_class, eligibility);
  // The devices that came nearest to having the job are the ones worth naming first.
  std::ranges::stable_sort(eligibility.rejected, std::greater(), &Rejection::cause);
  return eligibility;
}

bool Eligibility::Prefers(const PoolDevice& device) const {
  return std::ranges::any_of(preferred,
                             [&](const Candidate& candidate) { return candidate.Covers(device); });
}

std::string Eligibility::WhyNone() const {
  if (rejected.empty()) return "the pool has no devices; start one with `encke worker`";
  return Summarize(rejected);
}

bool Eligibility::LaunchIsImpossible() const {
  return preferred.empty() && !rejected.empty() &&
         rejected.front().cause == Rejection::Cause::kLaunchSize;
}

}  // namespace encke::broker
