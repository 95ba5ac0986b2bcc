// The kinds of valid kernel that some runtimes miscompile. A runtime that gets a kind wrong has a
// "defect", and a program that may be of that kind has a "hazard". The names are stored and public.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "encke/v1/device.pb.h"

namespace encke::schema {

inline constexpr char kBarrierFlow[] = "barrier_flow";
inline constexpr char kConditionalBarrier[] = "conditional_barrier";
inline constexpr char kSharedScalar[] = "shared_scalar";
inline constexpr char kStaticHelper[] = "static_helper";
inline constexpr char kRestrictBarrier[] = "restrict_barrier";
inline constexpr char kPrintfPercent[] = "printf_percent";
// These two depend on the launch, and so are never among a program's hazards.
inline constexpr char kWideIds[] = "wide_ids";
inline constexpr char kManyGroups[] = "many_groups";

// The values of Defect.workaround.
inline constexpr char kUnoptimised[] = "built with -cl-opt-disable";
inline constexpr char kWithoutStatic[] = "built without `static`";
inline constexpr char kWithoutRestrict[] = "built without `restrict`";

// In place of any of them, for a hazard that is avoidable.
inline constexpr char kWithoutBarriers[] = "built with loops over its threads in place of barriers";

// The largest block of CUDA's, for which a port without barriers has room.
inline constexpr uint64_t kMaxBlockThreads = 1024;

// Runtime.max_work_items for a runtime with kWideIds.
inline constexpr uint64_t kNarrowIdItems = INT32_MAX;

// Describes the defect in words that follow "a kernel with".
inline absl::string_view DescribeDefect(absl::string_view name) {
  if (name == kBarrierFlow) return "barriers among loops and branches";
  if (name == kConditionalBarrier) return "a barrier under a condition";
  if (name == kSharedScalar) return "a scalar that a group shares";
  if (name == kStaticHelper) return "a static function that is given local memory";
  if (name == kRestrictBarrier) return "a barrier and a restrict pointer";
  if (name == kPrintfPercent) return "a printf that has a conversion after %%";
  if (name == kWideIds) return "2^31 work-items or more, or ids as high";
  if (name == kManyGroups) return "2^32 groups or more";
  return "this defect";
}

inline std::string DescribeHazard(const v1::Need& hazard) {
  return absl::StrCat("its runtime may miscompile ", hazard.cause(), " (", hazard.capability(),
                      ")");
}

// Null if the runtime does not have this defect.
inline const v1::Defect* DefectOf(const v1::Runtime& runtime, const std::string& name) {
  const auto found = std::ranges::find(runtime.defects(), name, &v1::Defect::name);
  return found == runtime.defects().end() ? nullptr : &*found;
}

// The workarounds that the hazards need on this runtime, each with the first hazard that needs it.
inline std::map<std::string, const v1::Need*> WorkaroundsFor(const v1::Runtime& runtime,
                                                             const std::vector<v1::Need>& hazards) {
  std::map<std::string, const v1::Need*> workarounds;
  for (const v1::Need& hazard : hazards) {
    const v1::Defect* defect = DefectOf(runtime, hazard.capability());
    if (defect != nullptr && hazard.avoidable()) {
      workarounds.try_emplace(kWithoutBarriers, &hazard);
    } else if (defect != nullptr && !defect->workaround().empty()) {
      workarounds.try_emplace(defect->workaround(), &hazard);
    }
  }
  // Only an optimiser moves an address into a static function, so `static` can then stay. Removing
  // the word is a risk, since it may have another meaning in a program that Clang could not read.
  if (workarounds.contains(kUnoptimised)) workarounds.erase(kWithoutStatic);
  return workarounds;
}

// The first hazard that prevents a program from running on this runtime. Null if there is none.
inline const v1::Need* HazardWithoutWorkaround(const v1::Runtime& runtime,
                                               const std::vector<v1::Need>& hazards) {
  const auto found = std::ranges::find_if(hazards, [&](const v1::Need& hazard) {
    const v1::Defect* defect = DefectOf(runtime, hazard.capability());
    return defect != nullptr && defect->workaround().empty() && !hazard.avoidable();
  });
  return found == hazards.end() ? nullptr : &*found;
}

inline v1::Need MakeHazard(const char* defect, const std::string& cause) {
  v1::Need hazard;
  hazard.set_capability(defect);
  hazard.set_cause(cause);
  return hazard;
}

inline bool Mentions(const v1::Program& program, absl::string_view text) {
  const auto holds = [&](const std::string& whole) { return absl::StrContains(whole, text); };
  return std::ranges::any_of(program.files(), holds, &v1::ProgramFile::text) ||
         std::ranges::any_of(program.build_options(), holds) ||
         std::ranges::any_of(program.linked(),
                             [&](const v1::Program& other) { return Mentions(other, text); });
}

// False only if the kernel certainly has no barrier and shares no local memory.
inline bool MayUseGroups(const v1::Reading& reading) {
  return !reading.has_signature() || reading.signature().uses_groups();
}

// Every hazard that an OpenCL program could have, for one whose code has not been examined.
inline std::vector<v1::Need> AssumedHazards(const v1::Program& program, bool may_use_groups,
                                            const std::string& cause) {
  std::vector<v1::Need> hazards;
  if (may_use_groups) {
    for (const char* defect : {kBarrierFlow, kSharedScalar, kStaticHelper, kRestrictBarrier}) {
      hazards.push_back(MakeHazard(defect, cause));
    }
    // This one may have no workaround, so it is assumed only if the text names such a function.
    if (Mentions(program, "barrier") || Mentions(program, "work_group_")) {
      hazards.push_back(MakeHazard(kConditionalBarrier, cause));
    }
  }
  if (Mentions(program, "printf") && Mentions(program, "%%")) {
    hazards.push_back(MakeHazard(kPrintfPercent, cause));
  }
  return hazards;
}

// `program` is the reading's own program, or its port.
inline std::vector<v1::Need> HazardsOf(const v1::Reading& reading, const v1::Program& program) {
  constexpr uint32_t kFirstRevisionWithEveryHazard = 3;
  if (reading.revision() >= kFirstRevisionWithEveryHazard || program.api() != v1::API_OPENCL) {
    return {program.hazards().begin(), program.hazards().end()};
  }
  return AssumedHazards(program, MayUseGroups(reading), "a kernel that an earlier release read");
}

}  // namespace encke::schema
