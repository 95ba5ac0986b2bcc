#include "kernels/reader/options.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace encke::kernels {
namespace {

constexpr char kSystemFolder[] = "/system/";

// The toolkit's headers, and the part of the prelude that stands in for each.
constexpr std::pair<const char*, const char*> kStandIns[] = {
    {"cuda_fp16.h", "half.cuh"},
    {"cuda_bf16.h", "half.cuh"},
    {"cuda_fp8.h", "fp8.cuh"},
    {"cuComplex.h", "complex.cuh"},
    {"cooperative_groups.h", "groups.cuh"},
    {"cooperative_groups/reduce.h", "groups.cuh"},
    {"assert.h", "utilities.cuh"},
    {"cassert", "utilities.cuh"},
    {"float.h", "numbers.cuh"},
    {"cfloat", "numbers.cuh"},
    {"limits.h", "numbers.cuh"},
    {"climits", "numbers.cuh"},
    {"math.h", "numbers.cuh"},
    {"cmath", "numbers.cuh"},
    {"stddef.h", "utilities.cuh"},
    {"cstddef", "utilities.cuh"},
    {"stdint.h", "numbers.cuh"},
    {"cstdint", "numbers.cuh"},
    {"stdio.h", "utilities.cuh"},
    {"cstdio", "utilities.cuh"},
    {"stdlib.h", "utilities.cuh"},
    {"cstdlib", "utilities.cuh"},
    {"string.h", "utilities.cuh"},
    {"cstring", "utilities.cuh"},
    {"sys/types.h", "types.cuh"},
    {"cuda/std/cstdint", "numbers.cuh"},
    {"math_constants.h", "constants.cuh"},
    {"cuda.h", "cuda.cuh"},
    {"cuda_runtime.h", "cuda.cuh"},
    {"device_launch_parameters.h", "cuda.cuh"},
    {"vector_types.h", "cuda.cuh"}};

void AddUserOptions(const v1::Program& program, std::vector<std::string>& arguments) {
  const std::vector<std::string> words = absl::StrSplit(absl::StrJoin(program.build_options(), " "),
                                                        absl::ByAnyChar(" \t"), absl::SkipEmpty());
  const bool cuda = program.api() == v1::API_CUDA;
  for (size_t i = 0; i < words.size(); ++i) {
    absl::string_view word = words[i];
    const auto value_of = [&](absl::string_view option) {
      if (!absl::ConsumePrefix(&word, option)) return false;
      absl::ConsumePrefix(&word, "=");
      if (word.empty() && i + 1 < words.size()) word = words[++i];
      return !word.empty();
    };
    if (value_of("-D") || value_of("--define-macro")) {
      arguments.push_back(absl::StrCat("-D", word));
    } else if (value_of("-U") || value_of("--undefine-macro")) {
      arguments.push_back(absl::StrCat("-U", word));
    } else if (cuda && (value_of("-std") || value_of("--std"))) {
      if (absl::StartsWith(word, "c++")) arguments.push_back(absl::StrCat("-std=", word));
    } else if (!cuda && (absl::StartsWith(word, "-cl-std=") || word == "-cl-fast-relaxed-math" ||
                         word == "-cl-single-precision-constant")) {
      arguments.emplace_back(word);
    }
  }
}

}  // namespace

std::vector<std::string> ClangArguments(const v1::Program& program) {
  // A corrected spelling would put a guessed type into the signature.
  std::vector<std::string> arguments = {"-fsyntax-only",
                                        "-w",
                                        "-fno-spell-checking",
                                        "-disable-pragma-debug-crash",
                                        "-nostdsysteminc",
                                        "-nobuiltininc",
                                        "-isystem",
                                        kSystemFolder};
  // Clang makes these warnings errors despite -w, but device compilers accept such code.
  arguments.insert(arguments.end(), {"-Wno-implicit-int", "-Wno-enum-constexpr-conversion",
                                     "-Wno-c++11-narrowing-const-reference"});
  if (program.api() == v1::API_CUDA) {
    // Since version 18, Clang mangles some template arguments differently from NVRTC.
    arguments.emplace_back("-fclang-abi-compat=17");
    arguments.insert(arguments.end(),
                     {"-x", "cuda", "-std=c++17", "-triple", "nvptx64-nvidia-cuda", "-aux-triple",
                      "x86_64-unknown-linux-gnu", "-fcuda-is-device", "-target-cpu", "sm_80",
                      "-fcuda-allow-variadic-functions", "-include", "cuda.cuh"});
  } else {
    arguments.insert(arguments.end(), {"-x", "cl", "-cl-std=CL1.2", "-triple",
                                       "spir64-unknown-unknown", "-D__OPENCL_VERSION__=300",
                                       "-fdeclare-opencl-builtins", "-finclude-default-header"});
  }
  AddUserOptions(program, arguments);
  return arguments;
}

absl::string_view PreludeText(const std::string& name) {
  static const std::map<std::string, absl::string_view> kBuiltIn = {
#include "builtin_headers.inc"
  };
  return kBuiltIn.at(name);
}

bool HasStandIn(absl::string_view header) {
  return std::ranges::any_of(kStandIns, [&](const auto& known) { return header == known.first; });
}

Headers MarksOnly() {
  return {{absl::StrCat(kSystemFolder, "cuda.cuh"), PreludeText("marks.cuh")}};
}

Headers SystemHeaders(v1::Api api) {
  Headers headers;
  const auto add = [&](const char* name, const char* text_of) {
    headers.emplace_back(absl::StrCat(kSystemFolder, name), PreludeText(text_of));
  };
  if (api == v1::API_OPENCL) {
    add("opencl-c-base.h", "opencl-c-base.h");
    return headers;
  }
  add("cuda.cuh", "cuda.cuh");
  add("standard.cuh", "standard.cuh");
  for (const auto& [name, text_of] : kStandIns) add(name, text_of);
  return headers;
}

}  // namespace encke::kernels
