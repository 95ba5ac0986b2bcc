#include "icd/build_options.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "base/text.h"

namespace encke::icd {
namespace {

constexpr std::string_view kMathOptions[] = {"-cl-denorms-are-zero", "-cl-no-signed-zeros",
                                             "-cl-unsafe-math-optimizations",
                                             "-cl-finite-math-only", "-cl-fast-relaxed-math"};
constexpr std::string_view kPassedOn[] = {"-cl-single-precision-constant",
                                          "-cl-fp32-correctly-rounded-divide-sqrt",
                                          "-cl-opt-disable",
                                          "-cl-mad-enable",
                                          "-cl-std=CL1.1",
                                          "-cl-std=CL1.2",
                                          "-cl-std=CL2.0",
                                          "-cl-std=CL3.0",
                                          "-w",
                                          "-Werror"};
// These change no result, and some runtimes refuse them.
constexpr std::string_view kDropped[] = {"-cl-kernel-arg-info",
                                         "-cl-strict-aliasing",
                                         "-cl-uniform-work-group-size",
                                         "-cl-std=CL1.0",
                                         "-g",
                                         "-O1",
                                         "-O2",
                                         "-O3"};

bool IsAmong(std::string_view word, std::span<const std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

// As in a shell, double quotes keep spaces in a word, and \" is a quote itself.
absl::StatusOr<std::vector<std::string>> SplitWords(const std::string& text) {
  std::vector<std::string> words(1);
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\' && text[i + 1] == '"') {
      words.back() += text[++i];
    } else if (text[i] == '"') {
      quoted = !quoted;
    } else if (quoted || !absl::ascii_isspace(text[i])) {
      words.back() += text[i];
    } else {
      words.emplace_back();
    }
  }
  if (quoted) return Invalid("the options have a quote that is not closed");
  std::erase(words, "");
  return words;
}

absl::Status Unknown(const std::string& word) {
  return Invalid("'", Printable(word), "' is no option of OpenCL 1.2, or lacks its value");
}

}  // namespace

absl::StatusOr<client::KernelOptions> ParseCompilerOptions(const std::string& text) {
  ENCKE_ASSIGN(const std::vector<std::string> words, SplitWords(text));
  client::KernelOptions options;
  for (auto word = words.begin(); word != words.end(); ++word) {
    std::string value;
    // The value is the rest of the word, or else the next word.
    const auto takes_value = [&](std::string_view option) {
      if (!word->starts_with(option) || (*word == option && word + 1 == words.end())) return false;
      value = *word == option ? *++word : word->substr(option.size());
      return true;
    };
    if (takes_value("-D")) {
      options.defines.push_back(value);
    } else if (takes_value("-U")) {
      std::erase_if(options.defines, [&](const std::string& define) {
        return define.substr(0, define.find_first_of("=(")) == value;
      });
    } else if (takes_value("-I")) {
      options.include_dirs.emplace_back(value);
    } else if (takes_value("-include")) {
      options.forced_includes.emplace_back(value);
    } else if (IsAmong(*word, kPassedOn) || IsAmong(*word, kMathOptions)) {
      options.build_options.push_back(*word);
    } else if (!IsAmong(*word, kDropped)) {
      return Unknown(*word);
    }
  }
  options.include_dirs.emplace_back(".");
  return options;
}

absl::StatusOr<bool> ParseLinkerOptions(const std::string& text) {
  ENCKE_ASSIGN(const std::vector<std::string> words, SplitWords(text));
  const bool library = std::ranges::count(words, "-create-library") > 0;
  for (const std::string& word : words) {
    const bool for_library = word == "-create-library" || word == "-enable-link-options";
    if (for_library ? !library : !IsAmong(word, kMathOptions) && !IsAmong(word, kDropped)) {
      return Unknown(word);
    }
  }
  return library;
}

}  // namespace encke::icd
