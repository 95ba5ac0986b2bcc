#include "kernels/build_options.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"

namespace encke::kernels {
namespace {

constexpr absl::string_view kMacroOptions[] = {"-D", "-U", "--define-macro", "--undefine-macro"};
constexpr char kOpenClOptions[] = "w Werror g O0 O1 O2 O3";
// NVRTC's options, without their leading dashes.
constexpr char kCudaOptions[] =
    "w disable-warnings G device-debug lineinfo generate-line-info use_fast_math "
    "extra-device-vectorization restrict default-device device-as-default-execution-space "
    "device-int128 device-float128 minimal Wno-deprecated-gpu-targets";
constexpr char kCudaOptionsWithValue[] =
    "std arch gpu-architecture maxrregcount ftz prec-sqrt prec-div fmad dopt Ofc Ofast-compile "
    "diag-suppress diag-warn diag-error jump-table-density builtin-move-forward "
    "builtin-initializer-list";

bool IsMadeOf(absl::string_view text, absl::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains(punctuation, c);
  });
}

// Runtimes parse quotes and backslashes differently, so a value with them could become an option.
bool IsMacro(absl::string_view text) {
  return !text.empty() && (absl::ascii_isalpha(text[0]) || text[0] == '_') &&
         text.find_first_of("\"'\\`") == absl::string_view::npos;
}

bool IsValue(absl::string_view text) { return IsMadeOf(text, "_+.,"); }

bool IsAmong(absl::string_view name, absl::string_view names) {
  const std::vector<absl::string_view> list = absl::StrSplit(names, ' ');
  return std::ranges::count(list, name) > 0;
}

// Returns 1, or 2 if the option takes `next` as its value, or 0 if the option is not allowed.
size_t CountOptionWords(absl::string_view word, absl::string_view next, v1::Api api) {
  for (const absl::string_view option : kMacroOptions) {
    if (word == option) return IsMacro(next) ? 2 : 0;
    if (absl::ConsumePrefix(&word, option)) return IsMacro(absl::StripPrefix(word, "=")) ? 1 : 0;
  }
  if (!absl::ConsumePrefix(&word, "-")) return 0;
  const size_t equals = word.find('=');
  const bool has_value = equals != absl::string_view::npos;
  if (has_value && !IsValue(word.substr(equals + 1))) return 0;
  const absl::string_view name = word.substr(0, equals);
  if (api == v1::API_OPENCL) {
    const bool standard = absl::StartsWith(name, "cl-") && IsMadeOf(name, "-");
    return standard || IsAmong(word, kOpenClOptions) ? 1 : 0;
  }
  if (IsAmong(absl::StripPrefix(word, "-"), kCudaOptions)) return 1;
  if (!IsAmong(absl::StripPrefix(name, "-"), kCudaOptionsWithValue)) return 0;
  return has_value ? 1 : (IsValue(next) ? 2 : 0);
}

}  // namespace

absl::Status CheckBuildOptions(const v1::KernelSource& source) {
  const std::vector<std::string> words = absl::StrSplit(absl::StrJoin(source.build_options(), " "),
                                                        absl::ByAnyChar(" \t"), absl::SkipEmpty());
  for (size_t at = 0; at < words.size();) {
    const size_t count =
        CountOptionWords(words[at], at + 1 < words.size() ? words[at + 1] : "", source.api());
    if (count == 0) {
      return Invalid("the build option '", Printable(words[at].substr(0, 200)),
                     "' is not allowed; docs/security.md lists the options. ",
                     "Macros and headers have flags of their own: -D, -I and --include");
    }
    at += count;
  }
  return absl::OkStatus();
}

}  // namespace encke::kernels
