#include "cuda/compiler/nvcc_flags.h"

#include <map>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"

namespace encke::cc {
namespace {

using Goal = NvccFlags::Goal;
using Language = NvccFlags::Language;

// Each list has a flag's short and long names, without their dashes.
// These choose a GPU, tune NVIDIA's tools, or allow what is always allowed here.
constexpr char kIgnoredSwitches[] =
    "G device-debug lineinfo generate-line-info m64 expt-relaxed-constexpr extended-lambda "
    "expt-extended-lambda Wno-deprecated-gpu-targets Wno-deprecated-declarations keep restrict "
    "forward-unknown-to-host-compiler forward-unknown-to-host-linker allow-unsupported-compiler "
    "extra-device-vectorization res-usage resource-usage src-in-ptx source-in-ptx Wreorder";
constexpr char kIgnoredWithValue[] =
    "arch gpu-architecture code gpu-code gencode generate-code maxrregcount Xptxas ptxas-options "
    "Xcudafe Xfatbin Xnvlink cudart cudadevrt default-stream t threads m machine Werror rdc "
    "relocatable-device-code prec-div prec-sqrt diag-suppress diag-warn diag-error dopt keep-dir "
    "split-compile";
constexpr char kWithValue[] =
    "o output-file I include-path isystem system-include D define-macro U undefine-macro include "
    "pre-include L library-path l library O optimize std x ccbin compiler-bindir Xcompiler "
    "compiler-options Xlinker linker-options fmad ftz MF MT";
// Their value may follow the letter at once.
constexpr char kOneLetterFlags[] = "IDULlOo";

// NVIDIA's libraries, by the start of their names.
constexpr const char* kMissingLibraries[] = {"cublas",   "cudnn",    "cufft",    "curand",
                                             "cusolver", "cusparse", "cutensor", "nccl",
                                             "npp",      "nvjpeg",   "nvrtc",    "nvToolsExt"};

bool IsAmong(absl::string_view name, absl::string_view names) {
  const std::vector<absl::string_view> list = absl::StrSplit(names, ' ');
  return std::ranges::count(list, name) > 0;
}

Words Items(absl::string_view list) {
  return absl::StrSplit(list, absl::ByAnyChar(", \"'"), absl::SkipEmpty());
}

// Its headers and libraries would take the place of ours.
bool IsOfToolkit(const std::filesystem::path& folder) {
  std::error_code ignored;
  return std::filesystem::exists(folder / "cuda_runtime.h", ignored) ||
         std::filesystem::exists(folder / "libcudart.so", ignored);
}

class FlagParser {
 public:
  absl::StatusOr<NvccFlags> Run(std::span<const std::string> words) && {
    Words files;
    for (size_t at = 0; at < words.size(); ++at) {
      absl::string_view word = words[at];
      if (!absl::ConsumePrefix(&word, "-")) {
        files.push_back(words[at]);
        continue;
      }
      const bool is_long = absl::ConsumePrefix(&word, "-");
      if (Switch(word)) continue;
      std::string name(word.substr(0, word.find('=')));
      std::optional<std::string> value;
      if (IsAmong(name, kWithValue) || IsAmong(name, kIgnoredWithValue)) {
        if (name != word) value = std::string(word.substr(name.size() + 1));
      } else if (!is_long && !word.empty() && absl::StrContains(kOneLetterFlags, word[0]) &&
                 word != "lib") {
        name = word[0];
        value = std::string(word.substr(1));
      } else {
        return Invalid("cc does not take ", Printable(words[at]),
                       "; `encke cc --help` lists its flags");
      }
      if (!value && at + 1 == words.size()) return Invalid(Printable(words[at]), " needs a value");
      ENCKE_TRY(Option(name, value ? *value : words[++at]));
    }
    for (const std::string& file : files) ENCKE_TRY(AddInput(file));
    return std::move(flags_);
  }

 private:
  bool Switch(absl::string_view name) {
    static const std::map<Goal, const char*> kGoals = {
        {Goal::kObjects, "c compile dc device-c dw device-w"},
        {Goal::kPreprocessed, "E preprocess M MM"},
        {Goal::kDeviceLink, "dlink device-link"},
        {Goal::kVersion, "V version"},
        {Goal::kToolkit, "print-toolkit"}};
    const auto goal =
        std::ranges::find_if(kGoals, [&](const auto& one) { return IsAmong(name, one.second); });
    const std::string flag = absl::StrCat("-", name);
    if (goal != kGoals.end()) flags_.goal = goal->first;
    if (IsAmong(name, "M MM MD MMD MP")) {
      flags_.dependencies.push_back(flag);
    } else if (IsAmong(name, "g debug")) {
      flags_.host.emplace_back("-g");
    } else if (IsAmong(name, "w disable-warnings")) {
      flags_.host.emplace_back("-w");
    } else if (IsAmong(name, "pg pthread fPIC fopenmp Wall Wextra")) {
      flags_.host.push_back(flag);
    } else if (name == "shared") {
      flags_.linker.push_back(flag);
    } else if (name == "use_fast_math") {
      flags_.device.emplace_back("--use_fast_math");
    } else if (IsAmong(name, "v verbose")) {
      flags_.verbose = true;
    } else {
      return goal != kGoals.end() || IsAmong(name, kIgnoredSwitches);
    }
    return true;
  }

  absl::Status Option(const std::string& name, const std::string& value) {
    const auto is = [&](const char* names) { return IsAmong(name, names); };
    if (is("o output-file")) flags_.output = value;
    if (is("std")) flags_.standard = value;
    if (is("ccbin compiler-bindir")) flags_.host_compiler = value;
    if (is("O optimize")) flags_.host.push_back("-O" + value);
    if (is("D define-macro")) flags_.preprocessor.push_back("-D" + value);
    if (is("U undefine-macro")) flags_.preprocessor.push_back("-U" + value);
    if (is("MF MT")) flags_.dependencies.insert(flags_.dependencies.end(), {"-" + name, value});
    if (is("fmad ftz")) flags_.device.push_back(absl::StrCat("--", name, "=", value));
    if (is("x")) return SetLanguage(value);
    if (is("Xcompiler compiler-options"))
      std::ranges::for_each(Items(value), [&](const std::string& word) { AddHostFlag(word); });
    if (is("Xlinker linker-options")) {
      for (const std::string& word : Items(value))
        flags_.linker.insert(flags_.linker.end(), {"-Xlinker", word});
    }
    for (const absl::string_view piece : absl::StrSplit(value, ',', absl::SkipEmpty())) {
      const std::string item(piece);
      if (is("I include-path")) AddFolder("-I", item);
      if (is("isystem system-include")) AddFolder("-isystem", item);
      if (is("L library-path") && !IsOfToolkit(item)) flags_.linker.push_back("-L" + item);
      if (is("l library")) ENCKE_TRY(AddLibrary(item));
      if (!is("include pre-include")) continue;
      flags_.preprocessor.insert(flags_.preprocessor.end(), {"-include", item});
      flags_.forced_includes.emplace_back(item);
    }
    return absl::OkStatus();
  }

  // Device code must see the same macros and headers as the host's does.
  void AddHostFlag(const std::string& word) {
    if (word.size() > 2 && word.starts_with("-I")) return AddFolder("-I", word.substr(2));
    const bool is_macro = word.size() > 2 && (word.starts_with("-D") || word.starts_with("-U"));
    (is_macro ? flags_.preprocessor : flags_.host).push_back(word);
  }

  void AddFolder(const char* flag, const std::string& folder) {
    if (IsOfToolkit(folder)) return;
    flags_.preprocessor.push_back(flag + folder);
    flags_.include_dirs.emplace_back(folder);
  }

  absl::Status AddLibrary(const std::string& name) {
    if (std::ranges::any_of(kMissingLibraries,
                            [&](const char* start) { return name.starts_with(start); })) {
      return Invalid("cc does not have the library ", Printable(name),
                     "; docs/cuda.md lists what it has");
    }
    // Clang's code needs its own OpenMP library, and with both, each would count its own threads.
    flags_.linker.push_back(name == "gomp" ? "-fopenmp" : "-l" + name);
    return absl::OkStatus();
  }

  absl::Status SetLanguage(const std::string& name) {
    if (!IsAmong(name, "cu c++ c")) return Invalid("-x takes cu, c++ or c");
    language_ = name == "cu" ? Language::kCuda : name == "c" ? Language::kC : Language::kCpp;
    return absl::OkStatus();
  }

  absl::Status AddInput(const std::string& path) {
    const std::string extension = std::filesystem::path(path).extension();
    std::optional<Language> language = language_;
    if (IsAmong(extension, ".o .a .so .lo") || absl::StrContains(path, ".so.")) {
      language = Language::kLinkerInput;
    } else if (!language) {
      if (absl::EqualsIgnoreCase(extension, ".cu")) language = Language::kCuda;
      if (extension == ".c") language = Language::kC;
      if (IsAmong(extension, ".cc .cpp .cxx .c++ .C")) language = Language::kCpp;
    }
    if (!language) return Invalid("cannot tell the language of ", Printable(path), "; give -x cu");
    flags_.inputs.push_back({path, *language});
    return absl::OkStatus();
  }

  NvccFlags flags_;
  std::optional<Language> language_;
};

}  // namespace

absl::StatusOr<NvccFlags> NvccFlags::Parse(std::span<const std::string> words) {
  return FlagParser().Run(words);
}

}  // namespace encke::cc
