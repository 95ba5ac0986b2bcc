#include "kernels/reader/feature_guards.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "kernels/reader/needs.h"

namespace encke::kernels {
namespace {

struct FeatureGuard {
  const char* capability;
  // A device without the capability defines none of these.
  const char* macros;
};

constexpr FeatureGuard kFeatureGuards[] = {
    {"fp64", "cl_khr_fp64 cl_amd_fp64 __opencl_c_fp64"},
    {"fp16", "cl_khr_fp16"},
    {"images", "__IMAGE_SUPPORT__ __opencl_c_images"},
    {"cl_khr_3d_image_writes", "cl_khr_3d_image_writes __opencl_c_3d_image_writes"},
    {"int64_atomics", "cl_khr_int64_base_atomics"},
    {"cl_khr_int64_extended_atomics", "cl_khr_int64_extended_atomics"}};

std::string ParameterLayouts(const v1::Signature& signature) {
  std::string layouts;
  for (v1::Parameter parameter : signature.parameters()) {
    parameter.clear_written();
    parameter.clear_type_name();
    // An image's scalar type depends on how much of the body was seen.
    if (parameter.kind() == v1::Parameter::IMAGE) parameter.clear_scalar();
    parameter.AppendToString(&layouts);
  }
  return layouts;
}

Causes CausesIn(const v1::Signature& signature) {
  Causes causes;
  for (const v1::Need& need : signature.causes()) causes[need.capability()] = need.cause();
  return causes;
}

// Returns a line such as "blur.cl:3:2: error: no doubles".
std::string FirstError(const v1::Reading& reading) {
  const std::string all = reading.refusal() + reading.diagnostics();
  return all.substr(0, all.find('\n'));
}

}  // namespace

bool TakesSameArguments(const v1::Signature& one, const v1::Signature& other) {
  return ParameterLayouts(one) == ParameterLayouts(other);
}

void ApplyFeatureGuards(const ScanResult& names, const ReadWithDirectives& read_with,
                        v1::Reading& reading) {
  const std::string options = absl::StrJoin(reading.program().build_options(), " ");
  Causes causes = CausesIn(reading.signature());
  for (const auto& [capability, macros] : kFeatureGuards) {
    std::string directives;
    for (const absl::string_view macro : absl::StrSplit(macros, ' ')) {
      if ((names.tested.contains(macro) || names.in_macro_bodies.contains(macro)) &&
          !absl::StrContains(options, macro)) {
        absl::StrAppend(&directives, "#undef ", macro, "\n");
      }
    }
    if (directives.empty()) continue;
    const v1::Reading without = read_with(directives);
    if (!without.wanted().empty()) {
      reading = without;
      return;
    }
    if (!without.has_signature() ||
        (!without.diagnostics().empty() && without.diagnostics() != reading.diagnostics())) {
      // If the source has errors with the capability too, these errors prove nothing.
      if (!reading.diagnostics().empty()) continue;
      causes.emplace(capability,
                     absl::StrCat("a source that fails without it (", FirstError(without), ")"));
    } else if (!TakesSameArguments(without.signature(), reading.signature())) {
      causes.emplace(capability, "parameters that change without it");
    } else {
      causes.erase(capability);
      causes.insert(CausesIn(without.signature()).extract(capability));
    }
  }
  if (!causes.contains("images")) causes.erase("cl_khr_3d_image_writes");
  SetNeeds(causes, *reading.mutable_signature());
}

}  // namespace encke::kernels
