#include "broker/eligibility.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/units.h"
#include "proto/names.h"

namespace encke::broker {
namespace {

using Cause = Rejection::Cause;
using Reason = std::optional<std::string>;

// The runtime for `api`; one that can build, if there are several.
const v1::Runtime* RuntimeFor(const v1::Device& device, v1::Api api) {
  const v1::Runtime* found = nullptr;
  for (const v1::Runtime& runtime : device.runtimes()) {
    if (runtime.api() != api) continue;
    if (runtime.cannot_build().empty()) return &runtime;
    found = &runtime;
  }
  return found;
}

Reason Exceeds(absl::string_view what, uint64_t needed, uint64_t offered) {
  if (needed <= offered) return std::nullopt;
  const bool distinct = FormatBytes(needed) != FormatBytes(offered);
  return absl::StrCat("needs ", distinct ? FormatBytes(needed) : absl::StrCat(needed, " B"), " ",
                      what, ", but has ",
                      distinct ? FormatBytes(offered) : absl::StrCat(offered, " B"));
}

Reason LaunchTooLarge(const Demand& demand, const v1::Runtime& runtime) {
  const v1::Launch& launch = demand.launch;
  uint64_t group_size = 1;
  for (const uint64_t extent : launch.local()) group_size *= extent;
  if (group_size > runtime.max_group_size()) {
    return absl::StrCat("the local size is ", group_size, " work-items, but its largest group is ",
                        runtime.max_group_size());
  }
  for (int axis = 0; axis < launch.local_size(); ++axis) {
    const std::string name(1, "XYZ"[axis]);
    if (axis < runtime.max_group_dimensions_size() &&
        launch.local(axis) > runtime.max_group_dimensions(axis)) {
      return absl::StrCat("the local size is ", launch.local(axis), " in ", name,
                          ", but its limit there is ", runtime.max_group_dimensions(axis));
    }
    const uint64_t groups = launch.global(axis) / launch.local(axis);
    if (axis < runtime.max_grid_dimensions_size() && groups > runtime.max_grid_dimensions(axis)) {
      return absl::StrCat("the grid is ", groups, " groups in ", name, ", but its limit there is ",
                          runtime.max_grid_dimensions(axis));
    }
  }
  return Exceeds("of local memory", demand.local_bytes, runtime.local_memory_bytes());
}

Reason Lacks(const Demand& demand, const v1::Device& device, const v1::Runtime& runtime) {
  if (!runtime.cannot_build().empty()) return "cannot build source: " + runtime.cannot_build();
  for (const std::string& capability : demand.needs.capabilities) {
    if (std::ranges::find(runtime.capabilities(), capability) == runtime.capabilities().end()) {
      return absl::StrCat("the kernel needs ", capability, ", which the device lacks");
    }
  }
  if (Reason why = Exceeds("of memory", demand.total_bytes, device.memory_bytes())) return why;
  if (Reason why =
          Exceeds("in one buffer", demand.largest_buffer_bytes, runtime.max_buffer_bytes())) {
    return why;
  }
  return Exceeds("of the worker's --buffer-memory", demand.bulk_bytes,
                 device.buffer_budget_bytes());
}

Reason Unavailable(const v1::Device& device, const Pool& pool) {
  if (device.state() == v1::Device::READY) {
    return pool.Drained(device) ? Reason("draining until `encke resume`") : std::nullopt;
  }
  return absl::StrCat(device.state() == v1::Device::DRAINING ? "draining" : "quarantined",
                      device.state_reason().empty() ? "" : ": ", device.state_reason());
}

// A failure to build or launch would only repeat, there and on identical devices.
Reason WouldFailAgain(const Demand& demand, const PoolDevice& device, const Pool& pool) {
  for (const Setback& setback : demand.setbacks) {
    const bool here = setback.device == device.advert.id();
    if (here && setback.kind == v1::Failure::LAUNCH) return "it could not launch this job";
    if (setback.kind != v1::Failure::BUILD) continue;
    if (here) return "the kernel did not build on it";
    const auto there = pool.devices().find(setback.device);
    if (there != pool.devices().end() &&
        there->second.machine.hardware == device.machine.hardware) {
      return absl::StrCat("the kernel did not build on ", setback.device, ", which is alike");
    }
  }
  return std::nullopt;
}

std::optional<Rejection> Reject(const Demand& demand, const PoolDevice& device, const Pool& pool) {
  const auto reject = [&](Cause cause, std::string reason) {
    return Rejection{.device = &device, .cause = cause, .reason = std::move(reason)};
  };
  const v1::Runtime* runtime = RuntimeFor(device.advert, demand.needs.api);
  if (runtime == nullptr) {
    return reject(Cause::kUnwanted,
                  absl::StrCat("the kernel needs ", schema::Name(demand.needs.api),
                               ", which the device lacks"));
  }
  for (const Selector& selector : demand.require) {
    if (Reason why = selector.Mismatch(device.advert, *runtime)) {
      return reject(Cause::kUnwanted, "the job requires " + *why);
    }
  }
  if (Reason why = LaunchTooLarge(demand, *runtime)) return reject(Cause::kLaunchSize, *why);
  if (Reason why = Lacks(demand, device.advert, *runtime)) return reject(Cause::kIncapable, *why);
  if (Reason why = WouldFailAgain(demand, device, pool)) return reject(Cause::kFailedBefore, *why);
  if (Reason why = Unavailable(device.advert, pool)) return reject(Cause::kUnavailable, *why);
  return std::nullopt;
}

// A device on which the job crashed gets it again only if there is no other.
void AvoidSetbacks(const Demand& demand, Eligibility& eligibility) {
  const auto failed = [&](const PoolDevice* device) {
    return std::ranges::count(demand.setbacks, device->advert.id(), &Setback::device) > 0;
  };
  if (std::ranges::all_of(eligibility.favoured, failed)) return;
  for (const PoolDevice* device : eligibility.favoured) {
    if (!failed(device)) continue;
    eligibility.rejected.push_back(
        {.device = device, .cause = Cause::kFailedBefore, .reason = "it has failed this job"});
  }
  std::erase_if(eligibility.favoured, failed);
}

std::string Summarize(const std::vector<const Rejection*>& rejections) {
  constexpr size_t kNamed = 3;
  std::vector<std::string> parts;
  for (const Rejection* rejection : rejections) {
    if (parts.size() == kNamed) {
      parts.push_back(absl::StrCat("and ", rejections.size() - kNamed, " more"));
      break;
    }
    parts.push_back(absl::StrCat(rejection->device->advert.id(), ": ", rejection->reason));
  }
  return absl::StrJoin(parts, "; ");
}

void ApplyPreferences(const Demand& demand, Eligibility& eligibility) {
  std::vector<std::string> unmet;
  for (const Selector& selector : demand.prefer) {
    const auto meets = [&](const PoolDevice* device) {
      const v1::Runtime* runtime = RuntimeFor(device->advert, demand.needs.api);
      return !selector.Mismatch(device->advert,
                                runtime != nullptr ? *runtime : device->advert.runtimes(0));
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
      if (meets(rejection.device)) matching.push_back(&rejection);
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
  for (const auto& [id, device] : pool.devices()) {
    if (std::optional<Rejection> rejection = Reject(demand, device, pool)) {
      eligibility.rejected.push_back(*std::move(rejection));
    } else {
      eligibility.favoured.push_back(&device);
    }
  }
  AvoidSetbacks(demand, eligibility);
  ApplyPreferences(demand, eligibility);
  // The devices that came nearest to having the job are the ones worth naming first.
  std::ranges::stable_sort(eligibility.rejected, std::greater(), &Rejection::cause);
  return eligibility;
}

std::string Eligibility::WhyNone() const {
  if (rejected.empty()) return "the pool has no devices; start one with `encke worker`";
  std::vector<const Rejection*> all;
  all.reserve(rejected.size());
  for (const Rejection& rejection : rejected) all.push_back(&rejection);
  return Summarize(all);
}

bool Eligibility::LaunchIsImpossible() const {
  return favoured.empty() && !rejected.empty() && rejected.front().cause == Cause::kLaunchSize;
}

}  // namespace encke::broker
