#include "kernels/port/to_cuda/build_options.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"

namespace encke::kernels::to_cuda {
namespace {

// Clang has applied these, or they allow shortcuts, or they ask for what a port does anyway.
constexpr const char* kOptionsWithoutEffect[] = {"-cl-finite-math-only",
                                                 "-cl-fp32-correctly-rounded-divide-sqrt",
                                                 "-cl-kernel-arg-info",
                                                 "-cl-mad-enable",
                                                 "-cl-no-signed-zeros",
                                                 "-cl-no-subgroup-ifp",
                                                 "-cl-opt-disable",
                                                 "-cl-single-precision-constant",
                                                 "-cl-std=CL1.0",
                                                 "-cl-std=CL1.1",
                                                 "-cl-std=CL1.2",
                                                 "-cl-std=CL2.0",
                                                 "-cl-std=CL3.0",
                                                 "-cl-strict-aliasing",
                                                 "-cl-uniform-work-group-size",
                                                 "-cl-unsafe-math-optimizations",
                                                 "-g",
                                                 "-w",
                                                 "-Werror"};

}  // namespace

absl::StatusOr<std::vector<std::string>> NvrtcOptions(const v1::Program& program) {
  const std::vector<std::string> words = absl::StrSplit(absl::StrJoin(program.build_options(), " "),
                                                        absl::ByAnyChar(" \t"), absl::SkipEmpty());
  bool relaxed = false;
  bool flushed = false;
  for (size_t at = 0; at < words.size(); ++at) {
    const std::string& word = words[at];
    if (word.starts_with("-D") || word.starts_with("-U") || word.starts_with("-I")) {
      if (word.size() == 2) ++at;
    } else if (word == "-cl-fast-relaxed-math") {
      relaxed = true;
    } else if (word == "-cl-denorms-are-zero") {
      flushed = true;
    } else if (std::ranges::count(kOptionsWithoutEffect, word) == 0) {
      return Invalid("the build option ", word);
    }
  }
  std::vector<std::string> options;
  // --use_fast_math goes further than OpenCL allows: its powf fails on a negative base.
  if (relaxed && std::ranges::count(words, "-cl-fp32-correctly-rounded-divide-sqrt") == 0) {
    options = {"--prec-div=false", "--prec-sqrt=false"};
  }
  if (flushed) options.emplace_back("--ftz=true");
  return options;
}

}  // namespace encke::kernels::to_cuda
