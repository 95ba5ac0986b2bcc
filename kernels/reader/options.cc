#include "kernels/reader/options.h"

#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/reader/scan.h"

namespace encke::kernels {
namespace {

constexpr char kSystemFolder[] = "/system/";

// Each built-in file, and the toolkit and C library headers for which it is the stub.
constexpr std::pair<const char*, const char*> kStubs[] = {
    {"encke/half.cuh", "cuda_fp16.h cuda_bf16.h"},
    {"encke/fp8.cuh", "cuda_fp8.h"},
    {"encke/complex.cuh", "cuComplex.h"},
    {"encke/groups.cuh",
     "cooperative_groups.h cooperative_groups/reduce.h cooperative_groups/scan.h"},
    {"encke/cub.cuh",
     "cub/cub.cuh cub/block/block_reduce.cuh cub/block/block_scan.cuh cub/warp/warp_reduce.cuh "
     "cub/warp/warp_scan.cuh"},
    {"encke/runtime.cuh", "encke_runtime.h"},
    {"utilities.cuh",
     "assert.h cassert stddef.h cstddef stdio.h cstdio stdlib.h cstdlib string.h cstring"},
    {"numbers.cuh",
     "float.h cfloat limits.h climits math.h cmath stdint.h cstdint cuda/std/cstdint"},
    {"types.cuh", "sys/types.h"},
    {"encke/constants.cuh", "math_constants.h"},
    {"cuda.cuh", "cuda.h cuda_runtime.h device_launch_parameters.h vector_types.h"}};

const std::map<std::string, absl::string_view>& BuiltInFiles() {
  static const std::map<std::string, absl::string_view> kFiles = {
#include "builtin_headers.inc"
  };
  return kFiles;
}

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
    } else if (!cuda &&
               (absl::StartsWith(word, "-cl-std=") || word == "-cl-fast-relaxed-math" ||
                word == "-cl-single-precision-constant" || word == "-w" || word == "-Werror")) {
      arguments.emplace_back(word);
    }
  }
}

}  // namespace

std::vector<std::string> ClangArguments(const v1::Program& program) {
  // Spell checking is off, since a corrected typo would put a guessed type into the signature.
  std::vector<std::string> arguments = {
      "-fsyntax-only",   "-fno-spell-checking", "-disable-pragma-debug-crash",
      "-nostdsysteminc", "-nobuiltininc",       "-isystem",
      kSystemFolder};
  if (program.target() == v1::KERNEL) {
    // Clang makes these warnings errors despite -w, but device compilers accept such code.
    arguments.insert(arguments.end(), {"-w", "-Wno-implicit-int", "-Wno-enum-constexpr-conversion",
                                       "-Wno-c++11-narrowing-const-reference"});
  }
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

absl::string_view PreludeText(const std::string& name) { return BuiltInFiles().at(name); }

bool HasStub(absl::string_view header) {
  return std::ranges::any_of(
      kStubs, [&](const auto& known) { return MatchesPattern(header, known.second); });
}

Headers PreprocessOnlyHeaders() {
  return {{absl::StrCat(kSystemFolder, "cuda.cuh"), std::string(PreludeText("marks.cuh"))}};
}

Headers SystemHeaders(v1::Api api) {
  Headers headers;
  const auto add = [&](absl::string_view name, absl::string_view text) {
    headers.emplace_back(absl::StrCat(kSystemFolder, name), std::string(text));
  };
  for (const auto& [name, text] : BuiltInFiles()) {
    if ((name == "opencl-c-base.h") == (api == v1::API_OPENCL)) add(name, text);
  }
  if (api == v1::API_OPENCL) return headers;
  for (const auto& [file, names] : kStubs) {
    for (const absl::string_view name : absl::StrSplit(names, ' ')) {
      add(name, absl::StrCat("#include <", file, ">\n"));
    }
  }
  return headers;
}

}  // namespace encke::kernels
