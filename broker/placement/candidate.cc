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

Reason LaunchTooLarge(const Candidate& candidate, const v1::Runtime& runtime) {
  const v1::Launch& launch = candidate.variant->launch;
  const uint64_t most = schema::MaxGroupSize(runtime, candidate.needs().declares_group_size);
  if (const uint64_t group_size = schema::GroupSize(launch); group_size > most) {
    const bool could = group_size <= runtime.max_required_group_size();
    return absl::StrCat("the local size is ", group_size, " work-items, but its largest group is ",
                        most, could ? " for a kernel without reqd_work_group_size" : "");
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
  return Exceeds("of local memory", candidate.variant->local_bytes[candidate.ported],
                 runtime.local_memory_bytes());
}

Reason CannotIndex(const KernelVariant& variant, const v1::Runtime& runtime) {
  if (runtime.max_work_items() != 0 && variant.indexed_items > runtime.max_work_items()) {
    return absl::StrCat("the launch indexes ", variant.indexed_items,
                        " work-items, but its runtime gets ids right only for ",
                        runtime.max_work_items());
  }
  if (variant.indexed_groups != 0 && schema::DefectOf(runtime, schema::kManyGroups) != nullptr) {
    return absl::StrCat("the launch has ", variant.indexed_groups,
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

Reason LacksMemory(const SchedulingClass& job_class, const v1::Device& device,
                   const v1::Runtime& runtime) {
  if (Reason why = Exceeds("of memory", job_class.total_bytes, device.memory_bytes())) return why;
  if (Reason why =
          Exceeds("in one buffer", job_class.largest_buffer_bytes, runtime.max_buffer_bytes())) {
    return why;
  }
  return Exceeds("of the worker's --buffer-memory", job_class.bulk_bytes,
                 device.buffer_budget_bytes());
}

Reason Unavailable(const v1::Device& device, const DevicePool& pool) {
  if (device.state() == v1::Device::READY) {
    return pool.Drained(device) ? Reason("draining until `encke resume`") : std::nullopt;
  }
  return absl::StrCat(device.state() == v1::Device::DRAINING ? "draining" : "quarantined",
                      device.state_reason().empty() ? "" : ": ", device.state_reason());
}

// A failed launch would repeat on the same device, and a failed build on identical ones too.
Reason WouldFailAgain(const SchedulingClass& job_class, const Candidate& candidate,
                      const DevicePool& pool) {
  const PoolDevice& device = *candidate.device;
  for (const FailedAttempt& earlier : job_class.failed_attempts) {
    if (earlier.disk_full && earlier.device == device.description.id())
      return "its worker's disk is full";
    if (earlier.variant != candidate.variant->index || earlier.ported != candidate.ported) continue;
    const bool here = earlier.device == device.description.id();
    if (here && earlier.kind == v1::Failure::LAUNCH) return "it could not launch this job";
    if (earlier.kind != v1::Failure::BUILD) continue;
    if (here) return "the kernel did not build on it";
    const auto there = pool.devices().find(earlier.device);
    if (there != pool.devices().end() && there->second.spec.hardware == device.spec.hardware) {
      return absl::StrCat("the kernel did not build on ", earlier.device, ", which is alike");
    }
  }
  return std::nullopt;
}

Reason Unwanted(const SchedulingClass& job_class, const Candidate& candidate,
                const v1::Runtime& runtime) {
  const v1::Device& device = candidate.device->description;
  for (const Selector& selector : job_class.require) {
    if (Reason why = selector.Mismatch(device, runtime)) return "the job requires " + *why;
  }
  for (const Selector& selector : candidate.variant->require) {
    if (Reason why = selector.Mismatch(device, runtime)) return "the variant requires " + *why;
  }
  if (job_class.is_context && device.kind() == v1::Device::FPGA &&
      (job_class.for_jobs || !candidate.needs().binary)) {
    return "an FPGA serves one process at a time, so it takes only jobs and its own binaries";
  }
  if (job_class.for_jobs && device.exclusive()) {
    return "it is in exclusive-process mode, so its jobs all go through the broker";
  }
  if ((job_class.is_context || job_class.zeroes_arrays) && runtime.revision() < 1) {
    return "its worker is too old for this; upgrade it";
  }
  const KernelNeeds& needs = candidate.needs();
  if (!needs.binary) return std::nullopt;
  return needs.api == v1::API_CUDA ? ForAnotherGpu(*needs.binary, runtime)
                                   : ForAnotherBoard(*needs.binary, device);
}

}  // namespace

bool MaySplit(const SchedulingClass& job_class, const DeviceClass& device_class) {
  const ClassVariation& variation = device_class.variation();
  const auto any = [&](const std::vector<Selector>& selectors) {
    return std::ranges::any_of(selectors, [&](const auto& one) { return one.MaySplit(variation); });
  };
  const auto too_near = [&](const ClassVariation::Range& range) {
    return range.Straddles(static_cast<double>(job_class.largest_buffer_bytes));
  };
  return !job_class.failed_attempts.empty() || any(job_class.require) || any(job_class.prefer) ||
         std::ranges::any_of(job_class.variants, any, &KernelVariant::require) ||
         variation.memory_bytes.Straddles(static_cast<double>(job_class.total_bytes)) ||
         variation.buffer_budget_bytes.Straddles(static_cast<double>(job_class.bulk_bytes)) ||
         std::ranges::any_of(variation.max_buffer_bytes, too_near);
}

std::optional<Rejection> Reject(const SchedulingClass& job_class, const Candidate& candidate,
                                const DevicePool& pool) {
  using Cause = Rejection::Cause;
  const auto reject = [&](Cause cause, std::string reason) {
    return Rejection{candidate, cause, std::move(reason)};
  };
  const v1::Device& device = candidate.device->description;
  const KernelVariant& variant = *candidate.variant;
  const KernelNeeds& needs = candidate.needs();
  const v1::Runtime* runtime = schema::RuntimeFor(device, needs.api);
  if (runtime == nullptr) {
    return reject(Cause::kUnwanted, absl::StrCat("the kernel needs ", schema::Name(needs.api),
                                                 ", which the device lacks"));
  }
  if (Reason why = Unwanted(job_class, candidate, *runtime)) return reject(Cause::kUnwanted, *why);
  if (Reason why = LaunchTooLarge(candidate, *runtime)) {
    return reject(Cause::kLaunchSize, *why);
  }
  if (Reason why = CannotIndex(variant, *runtime)) return reject(Cause::kLaunchSize, *why);
  if (Reason why = needs.binary ? std::nullopt : CannotBuild(needs, device, *runtime)) {
    return reject(Cause::kIncapable, *why);
  }
  if (Reason why = LacksMemory(job_class, device, *runtime)) return reject(Cause::kIncapable, *why);
  if (Reason why = WouldFailAgain(job_class, candidate, pool))
    return reject(Cause::kFailedBefore, *why);
  if (Reason why = Unavailable(device, pool)) return reject(Cause::kUnavailable, *why);
  return std::nullopt;
}

}  // namespace encke::broker
