#include "broker/placement/candidate.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/units.h"
#include "proto/names.h"
#include "proto/runtimes.h"

namespace encke::broker {
namespace {

using Reason = std::optional<std::string>;

Reason Exceeds(absl::string_view what, uint64_t needed, uint64_t offered) {
  if (needed <= offered) return std::nullopt;
  const bool distinct = FormatBytes(needed) != FormatBytes(offered);
  return absl::StrCat("needs ", distinct ? FormatBytes(needed) : absl::StrCat(needed, " B"), " ",
                      what, ", but has ",
                      distinct ? FormatBytes(offered) : absl::StrCat(offered, " B"));
}

Reason LaunchTooLarge(const v1::Launch& launch, uint64_t local_bytes, const v1::Runtime& runtime) {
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
  return Exceeds("of local memory", local_bytes, runtime.local_memory_bytes());
}

Reason CannotIndex(const Way& way, const v1::Runtime& runtime) {
  if (runtime.max_work_items() != 0 && way.indexed_items > runtime.max_work_items()) {
    return absl::StrCat("the launch indexes ", way.indexed_items,
                        " work-items, but its runtime gets ids right only for ",
                        runtime.max_work_items());
  }
  if (way.indexed_groups != 0 && schema::DefectOf(runtime, schema::kManyGroups) != nullptr) {
    return absl::StrCat("the launch has ", way.indexed_groups,
                        " groups, but its runtime can number only ", schema::kMaxNumberedGroups);
  }
  return std::nullopt;
}

Reason ForAnotherGpu(const v1::Binary& binary, const v1::Runtime& runtime) {
  const auto built = schema::Architecture::Parse(binary.board());
  for (const std::string& capability : runtime.capabilities()) {
    const auto gpu = schema::Architecture::Parse(capability);
    if (!built || !gpu || built->RunsOn(*gpu, binary.format() == v1::Binary::PTX)) continue;
    return absl::StrCat(binary.name(), " is for ", binary.board(), ", but it is ", capability);
  }
  return std::nullopt;
}

Reason ForAnotherBoard(const v1::Binary& binary, const v1::Device& device) {
  if (binary.format() != v1::Binary::OPENCL && device.kind() != v1::Device::FPGA) {
    return absl::StrCat(binary.name(), " is for an FPGA");
  }
  if (absl::StrContains(absl::AsciiStrToLower(device.name()),
                        absl::AsciiStrToLower(binary.board()))) {
    return std::nullopt;
  }
  return absl::StrCat(binary.name(), " is for the board ", binary.board(), ", but it is ",
                      device.name());
}

Reason CannotBuild(const KernelNeeds& needs, const v1::Device& device, const v1::Runtime& runtime) {
  if (!runtime.cannot_build().empty()) {
    return absl::StrCat(
        "cannot build source: ", runtime.cannot_build(),
        device.kind() == v1::Device::FPGA ? "; give the job a binary for this board" : "");
  }
  for (const v1::Need& need : needs.capabilities) {
    if (std::ranges::count(runtime.capabilities(), need.capability()) > 0) continue;
    return absl::StrCat("the kernel needs ", need.capability(), ", which the device lacks",
                        need.cause().empty() ? "" : ", for ", need.cause());
  }
  if (const v1::Need* hazard = schema::HazardWithoutWorkaround(runtime, needs.hazards)) {
    return schema::DescribeHazard(*hazard);
  }
  return std::nullopt;
}

Reason LacksMemory(const Demand& demand, const v1::Device& device, const v1::Runtime& runtime) {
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
Reason WouldFailAgain(const Demand& demand, const Pairing& pairing, const Pool& pool) {
  const PoolDevice& device = *pairing.device;
  for (const Setback& setback : demand.setbacks) {
    if (setback.disk_full && setback.device == device.advert.id())
      return "its worker's disk is full";
    if (setback.variant != pairing.way->variant || setback.ported != pairing.ported) continue;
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

Reason Unwanted(const Demand& demand, const Pairing& pairing, const v1::Runtime& runtime) {
  const v1::Device& device = pairing.device->advert;
  for (const Selector& selector : demand.require) {
    if (Reason why = selector.Mismatch(device, runtime)) return "the job requires " + *why;
  }
  for (const Selector& selector : pairing.way->require) {
    if (Reason why = selector.Mismatch(device, runtime)) return "the variant requires " + *why;
  }
  const KernelNeeds& needs = pairing.needs();
  if (!needs.binary) return std::nullopt;
  return needs.api == v1::API_CUDA ? ForAnotherGpu(*needs.binary, runtime)
                                   : ForAnotherBoard(*needs.binary, device);
}

}  // namespace

v1::Implementation Pairing::implementation() const {
  v1::Implementation described;
  described.set_variant(way->variant);
  if (!way->name.empty()) described.set_name(way->name);
  if (ported) described.set_ported_to(needs().api);
  if (needs().hazards.empty()) return described;
  const v1::Runtime* runtime = schema::RuntimeFor(device->advert, needs().api);
  if (runtime == nullptr) return described;
  for (const auto& [workaround, hazard] : schema::WorkaroundsFor(*runtime, needs().hazards)) {
    described.add_workarounds(
        absl::StrCat(workaround, ", since ", schema::DescribeHazard(*hazard)));
  }
  return described;
}

bool Divides(const Demand& demand, const Cohort& cohort) {
  const Variety& variety = cohort.variety();
  const auto any = [&](const std::vector<Selector>& selectors) {
    return std::ranges::any_of(selectors, [&](const auto& one) { return one.Divides(variety); });
  };
  const auto too_near = [&](const Variety::Range& range) {
    return range.Straddles(static_cast<double>(demand.largest_buffer_bytes));
  };
  return !demand.setbacks.empty() || any(demand.require) || any(demand.prefer) ||
         std::ranges::any_of(demand.ways, any, &Way::require) ||
         variety.memory_bytes.Straddles(static_cast<double>(demand.total_bytes)) ||
         variety.buffer_budget_bytes.Straddles(static_cast<double>(demand.bulk_bytes)) ||
         std::ranges::any_of(variety.max_buffer_bytes, too_near);
}

std::optional<Rejection> Reject(const Demand& demand, const Pairing& pairing, const Pool& pool) {
  using Cause = Rejection::Cause;
  const auto reject = [&](Cause cause, std::string reason) {
    return Rejection{pairing, cause, std::move(reason)};
  };
  const v1::Device& device = pairing.device->advert;
  const Way& way = *pairing.way;
  const KernelNeeds& needs = pairing.needs();
  const v1::Runtime* runtime = schema::RuntimeFor(device, needs.api);
  if (runtime == nullptr) {
    return reject(Cause::kUnwanted, absl::StrCat("the kernel needs ", schema::Name(needs.api),
                                                 ", which the device lacks"));
  }
  if (Reason why = Unwanted(demand, pairing, *runtime)) return reject(Cause::kUnwanted, *why);
  if (Reason why = LaunchTooLarge(way.launch, way.local_bytes[pairing.ported], *runtime)) {
    return reject(Cause::kLaunchSize, *why);
  }
  if (Reason why = CannotIndex(way, *runtime)) return reject(Cause::kLaunchSize, *why);
  if (Reason why = needs.binary ? std::nullopt : CannotBuild(needs, device, *runtime)) {
    return reject(Cause::kIncapable, *why);
  }
  if (Reason why = LacksMemory(demand, device, *runtime)) return reject(Cause::kIncapable, *why);
  if (Reason why = WouldFailAgain(demand, pairing, pool)) return reject(Cause::kFailedBefore, *why);
  if (Reason why = Unavailable(device, pool)) return reject(Cause::kUnavailable, *why);
  return std::nullopt;
}

}  // namespace encke::broker
