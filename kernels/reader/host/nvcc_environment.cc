#include "kernels/reader/host/nvcc_environment.h"

#include <algorithm>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace encke::kernels::host {
namespace {

// Defining these macros would break the toolkit's own headers, so the program tests renamed copies.
// A copy without a value stays undefined, and its prefix keeps it from counting as a device macro.
constexpr char kCopyPrefix[] = "ENCKE_HOST_";
constexpr char kToolkitVersion[] = "(__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)";
constexpr std::pair<const char*, const char*> kHostMacros[] = {
    {"__NVCC__", "1"},
    {"__GNUC__", "12"},
    {"__linux__", "1"},
    {"__linux", "1"},
    {"__unix__", "1"},
    {"__unix", "1"},
    {"__x86_64__", "1"},
    {"__clang__", nullptr},
    {"__APPLE__", nullptr},
    {"_WIN64", nullptr},
    {"_OPENMP", nullptr},
    {"CUDA_VERSION", kToolkitVersion},
    {"CUDART_VERSION", kToolkitVersion},
    // Programs test the toolkit's include guards before host code that needs those headers. NVRTC
    // defines some of them, and would then compile code that was never seen and erased here.
    {"__CUDA_RUNTIME_H__", "1"},
    {"__CUDA_RUNTIME_API_H__", "1"},
    {"__DRIVER_TYPES_H__", "1"},
    {"__cuda_cuda_h__", nullptr},
    {"_CUFFT_H_", nullptr},
    {"CURAND_H_", nullptr}};

constexpr const char* kImplicitHeaders[] = {"assert.h", "float.h",    "limits.h", "math.h",
                                            "stddef.h", "stdint.h",   "stdio.h",  "stdlib.h",
                                            "string.h", "sys/types.h"};

void RenameInDirectives(absl::string_view macro, std::string& text) {
  const std::vector<Directive> directives = ScanText(text).directives;
  for (auto directive = directives.rbegin(); directive != directives.rend(); ++directive) {
    if (directive->name == "include" || directive->name == "line") continue;
    for (size_t at = directive->end; at-- > directive->begin;) {
      if (text.compare(at, macro.size(), macro.data(), macro.size()) == 0 &&
          !IsWordCharacter(text[at - 1]) && !IsWordCharacter(text[at + macro.size()])) {
        text.insert(at, kCopyPrefix);
      }
    }
  }
}

// These libraries' headers include those of the narrow types, and are themselves left out.
bool GetsHalvesFromLibrary(const v1::Program& program, const ScanResult& names) {
  constexpr char kTypes[] = "half half2 __half* __nv_bfloat16* nv_bfloat16*";
  const auto includes_library = [](const v1::ProgramFile& file) {
    return std::ranges::any_of(ScanText(file.text()).headers, [](const HeaderUse& use) {
      return MatchesPattern(use.spelling, "cublas* cudnn* cusparse* mma.h nccl.h");
    });
  };
  return (AnyMatchesPattern(names.code, kTypes) ||
          AnyMatchesPattern(names.in_macro_bodies, kTypes)) &&
         std::ranges::any_of(program.files(), includes_library);
}

bool IsConfigurationMacro(const std::string& macro) {
  return macro != "defined" && macro != "WIN32" && macro[0] != '_' &&
         !macro.starts_with(kCopyPrefix);
}

ScanResult ScanPart(absl::string_view text, size_t begin, size_t end) {
  return ScanText(NormaliseText(text.substr(begin, end - begin)));
}

// `directives` must start at a conditional, and hold at least two.
bool IsEmptyConditional(absl::string_view text, std::span<const Directive> directives) {
  for (size_t i = 1; i < directives.size(); ++i) {
    if (!ScanPart(text, directives[i - 1].end, directives[i].begin).code.empty()) return false;
    if (directives[i].name != "else") return directives[i].name == "endif";
  }
  return false;
}

bool IsIncludeGuard(absl::string_view text, std::span<const Directive> directives,
                    const std::string& macro) {
  const Directive& next = directives[1];
  const absl::string_view definition =
      absl::StripTrailingAsciiWhitespace(text.substr(next.begin, next.end - next.begin));
  return directives[0].name == "ifndef" && next.name == "define" &&
         absl::EndsWith(definition, macro);
}

}  // namespace

v1::Program WithNvccEnvironment(v1::Program program, const ScanResult& names,
                                const NameSet& declared) {
  std::string opening;
  for (const auto& [macro, value] : kHostMacros) {
    if (names.defined.contains(macro) ||
        (!names.tested.contains(macro) && !names.in_macro_bodies.contains(macro))) {
      continue;
    }
    for (v1::ProgramFile& file : *program.mutable_files()) {
      RenameInDirectives(macro, *file.mutable_text());
    }
    if (value != nullptr)
      absl::StrAppend(&opening, "#define ", kCopyPrefix, macro, " ", value, "\n");
  }
  for (const char* header : kImplicitHeaders)
    absl::StrAppend(&opening, "#include <", header, ">\n");
  if (GetsHalvesFromLibrary(program, names)) {
    absl::StrAppend(&opening, "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n");
  }
  absl::StrAppend(&opening, "#include \"", kLibraryFile, "\"\n");
  for (const std::string& name : declared) absl::StrAppend(&opening, "#undef ", name, "\n");
  program.mutable_files(0)->mutable_text()->insert(0, opening);
  return program;
}

std::string HostMacroDefinitions(const ScanResult& names) {
  std::string text;
  for (const auto& [macro, value] : kHostMacros) {
    if (value != nullptr && names.tested.contains(macro) && !names.defined.contains(macro)) {
      absl::StrAppend(&text, "#define ", macro, " ", value, "\n");
    }
  }
  return text;
}

bool MayBeProvidedLimit(absl::string_view name) {
  return absl::EndsWith(name, "_MAX") || absl::EndsWith(name, "_MIN") ||
         absl::EndsWith(name, "_EPSILON");
}

bool IsProvidedType(absl::string_view name) {
  return MatchesPattern(absl::StripPrefix(name, "u"), "int8_t int16_t int32_t int64_t intptr_t");
}

bool IsConfigurable(absl::string_view text) {
  const std::vector<Directive> all = ScanText(text).directives;
  for (std::span<const Directive> rest = all; rest.size() > 1; rest = rest.subspan(1)) {
    const NameSet tested = ScanPart(text, rest[0].begin, rest[0].end).tested;
    if (std::ranges::any_of(tested, IsConfigurationMacro) && !IsEmptyConditional(text, rest) &&
        !IsIncludeGuard(text, rest, *tested.begin())) {
      return true;
    }
  }
  return false;
}

}  // namespace encke::kernels::host
