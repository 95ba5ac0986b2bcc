#include "kernels/reader/host/device_code.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "clang/AST/ASTContext.h"
#include "kernels/reader/entry.h"
#include "kernels/reader/host/eraser.h"
#include "kernels/reader/host/headers.h"
#include "kernels/reader/host/nvcc_environment.h"
#include "kernels/reader/host/selection.h"
#include "kernels/reader/mangling.h"
#include "kernels/reader/options.h"
#include "kernels/reader/parse.h"

namespace encke::kernels::host {
namespace {

// Each trial parses the program once.
constexpr int kMaxTrials = 32;

bool TestsArchitecture(const ScanResult& names) {
  constexpr char kMacros[] = "__CUDA_ARCH* __CUDACC_VER* CUDA_VERSION CUDART_VERSION";
  return AnyMatchesPattern(names.tested, kMacros) ||
         AnyMatchesPattern(names.in_macro_bodies, kMacros);
}

// Adds a pragma, so that the names in the kernel's template arguments become ExtraNames.
v1::Program WithNamesOf(const std::string& probe, v1::Program program) {
  absl::StrAppend(program.mutable_files(0)->mutable_text(), "\n#pragma entry ",
                  absl::StrJoin(ScanText(probe).code, " "), "\n");
  return program;
}

// The name of a kernel for a lambda has that of the function around the lambda.
NameSet LaunchersOf(const std::string& entry) {
  if (!IsForLambda(entry)) return {};
  NameSet names;
  for (const absl::string_view word :
       absl::StrSplit(Demangled(entry), absl::ByAnyChar(":<>(), *&"))) {
    names.emplace(word);
  }
  return names;
}

// Lets Clang parse such a function: it gets the runtime API, and its launches become plain calls.
v1::Program WithLaunchers(v1::Program program) {
  if (!IsForLambda(program.entry())) return program;
  for (v1::ProgramFile& file : *program.mutable_files()) {
    std::string& text = *file.mutable_text();
    for (size_t at = text.find("<<<"); at != std::string::npos; at = text.find("<<<", at + 1)) {
      const size_t end = text.find(">>>", at);
      if (end >= text.find(';', at)) continue;
      std::replace_if(
          &text[at], &text[end + 3], [](char c) { return c != '\n' && c != '\\'; }, ' ');
    }
  }
  program.mutable_files(0)->mutable_text()->insert(0, "#include <encke_runtime.h>\n");
  return program;
}

// Clang allows a constant to be initialised when the program starts, but NVRTC does not.
bool HasDynamicInitialiser(const clang::Decl& declaration) {
  const auto* variable = llvm::dyn_cast<clang::VarDecl>(&declaration);
  return variable != nullptr && !variable->isInvalidDecl() && !variable->isTemplated() &&
         variable->getType().isConstQualified() && variable->hasInit() &&
         !variable->hasConstantInitialization();
}

class DeviceCodeExtractor {
 public:
  DeviceCodeExtractor(const v1::Program& program, const ScanResult& names, const std::string& probe,
                      const NameSet& own_limits)
      : program_(WithLaunchers(WithNvccEnvironment(program, names, own_limits))),
        probe_(probe),
        text_(Tokenize(WithNamesOf(probe, program_), TestsArchitecture(names))),
        code_(text_.tokens),
        declarations_(Split(code_, PlainName(program.entry()), LaunchersOf(program.entry()))) {}

  bool HasHostCode() const {
    const auto is_host_header = [](const ParseDiagnostics::Missing& include) {
      return KindOfHeader(include.spelling) == HeaderKind::kHostLibrary;
    };
    if (IsForLambda(program_.entry())) return true;
    if (declarations_.has_host_code || std::ranges::any_of(text_.notes.missing, is_host_header))
      return true;
    // A function without a qualifier is device code too, unless it uses what only a host has.
    return HasUnreachedError(/*in_device_code=*/false);
  }

  bool HasUnreachedError(bool in_device_code) const {
    if (declarations_.kernels.empty()) return false;
    const Selection selection = Select(code_, text_.extra_names, declarations_, {});
    std::vector<const Declaration*> unreached;
    for (size_t i = 0; i < selection.kept.size(); ++i) {
      const Declaration& declaration = declarations_.all[i];
      if (!selection.kept[i] && declaration.has_device_qualifier == in_device_code) {
        unreached.push_back(&declaration);
      }
    }
    if (unreached.empty()) return false;
    return std::ranges::any_of(ErrorsIn(program_), [&](Position error) {
      return std::ranges::any_of(unreached, [&](const Declaration* declaration) {
        return Contains(declaration->begin, declaration->end, error);
      });
    });
  }

  // Finds the limits that the program defines itself, as in `const float FLT_MAX = 1e30f;`.
  NameSet OwnLimits() const {
    NameSet limits;
    for (const Declaration& declaration : declarations_.all) {
      std::ranges::copy_if(declaration.names, std::inserter(limits, limits.end()),
                           MayBeProvidedLimit);
    }
    return limits;
  }

  // Without host code, an unknown system header is one that device code takes from the worker.
  DeviceCode Extract(bool has_host_code) {
    keeps_system_headers_ = !has_host_code;
    std::set<size_t> excluded;
    for (size_t i = 0; i < declarations_.all.size(); ++i) {
      // The program's own uint64_t would clash with that of the headers.
      const Declaration& declaration = declarations_.all[i];
      if (code_.Is(declaration.begin, "typedef") && declaration.names.size() == 1 &&
          IsProvidedType(*declaration.names.begin()) && !declaration.in_namespace) {
        excluded.insert(i);
      }
    }
    Trial best = Try(excluded);
    for (int trials = 0; !best.errors.empty() && DropSuspects(best, trials);) continue;
    ScanResult names;
    for (const v1::ProgramFile& file : best.program.files()) {
      if (file.name() != kLibraryFile) CollectNames(file.text(), names);
    }
    return {std::move(best.program), std::move(names), declarations_.launched,
            std::move(best.notes), !best.errors.empty()};
  }

 private:
  struct Trial {
    std::set<size_t> excluded;
    std::vector<bool> kept;
    v1::Program program;
    std::string notes;
    // The positions are those in `program_`, before erasing.
    std::set<Position> errors;
  };

  bool Contains(size_t begin, size_t end, Position position) const {
    return begin < end && code_[begin].begin <= position &&
           position < Position{code_[begin].begin.file, code_[end - 1].end};
  }

  std::set<Position> ErrorsIn(v1::Program program) const {
    *program.mutable_files(0)->mutable_text() += probe_;
    std::set<Position> errors;
    Parse(program, [&](clang::ASTContext& context, const ParseDiagnostics& notes) {
      std::vector<clang::SourceLocation> places = notes.errors;
      for (const clang::Decl* declaration : UserDeclarations(context)) {
        if (HasDynamicInitialiser(*declaration)) places.push_back(declaration->getLocation());
      }
      for (const clang::SourceLocation error : places) {
        errors.insert(PositionOf(program, context.getSourceManager(), error).value_or(Position()));
      }
    });
    return errors;
  }

  Trial Try(const std::set<size_t>& excluded) const {
    const Selection selection = Select(code_, text_.extra_names, declarations_, excluded);
    Trial trial = {excluded, selection.kept};
    Eraser eraser(program_, code_, declarations_.all, selection.kept);
    const bool library = UsesStandardLibrary(selection.external);
    const auto is_configurable = [&] {
      const v1::Program rest = eraser.Result();
      return std::ranges::any_of(rest.files(), IsConfigurable, &v1::ProgramFile::text);
    };
    for (const ParseDiagnostics::Missing& include : text_.notes.missing) {
      const HeaderKind kind = KindOfHeader(include.spelling);
      if (include.spelling == kLibraryFile) {
        if (library) continue;
      } else if (kind == HeaderKind::kUnknown) {
        // A header in quotes is probably the user's own, and dropping it must not alter an #if.
        if (include.angled ? keeps_system_headers_ : is_configurable()) continue;
        absl::StrAppend(&trial.notes, "note: ", Printable(include.spelling),
                        " was not found: if device code needs it, give its folder with -I\n");
      } else if (kind == HeaderKind::kProvided ||
                 UsesLibrary(include.spelling, selection.external)) {
        continue;
      }
      eraser.EraseDirective(PositionOf(program_, include.file, include.hash_offset).value());
    }
    trial.program = eraser.Result();
    if (library) {
      v1::ProgramFile& file = *trial.program.add_files();
      file.set_name(kLibraryFile);
      file.set_text(std::string(PreludeText("library.cuh")));
    }
    for (const Position error : ErrorsIn(trial.program))
      trial.errors.insert(eraser.Original(error));
    return trial;
  }

  // The prelude lacks most device libraries, so errors in code that uses one prove nothing. That
  // does not apply to unqualified code that may call cuRAND's or Thrust's host functions.
  bool UsesUnstubbedLibrary(const Declaration& declaration) const {
    if (declaration.is_function && !declaration.has_device_qualifier) return false;
    NameSet words;
    for (size_t at = declaration.begin; at < declaration.end; ++at) {
      if (code_.IsName(at)) words.insert(code_[at].text);
    }
    if (!declaration.has_device_qualifier) words.erase("thrust");
    return UsesAnyLibrary(words);
  }

  // For each error, finds the innermost declaration that the error may show to be host code.
  std::set<size_t> Suspects(const Trial& trial) const {
    std::set<size_t> suspects;
    for (const Position error : trial.errors) {
      for (size_t i = trial.kept.size(); i-- > 0;) {
        const Declaration& declaration = declarations_.all[i];
        if (!trial.kept[i] || !Contains(declaration.begin, declaration.suspect_until, error))
          continue;
        if (!UsesUnstubbedLibrary(declaration)) suspects.insert(i);
        break;
      }
    }
    return suspects;
  }

  // A suspect is host code if dropping it causes no new error. Returns whether any was dropped.
  bool DropSuspects(Trial& best, int& trials) const {
    const std::set<size_t> suspects = Suspects(best);
    std::vector<std::set<size_t>> choices;
    if (suspects.size() > 1) choices.push_back(suspects);
    for (const size_t suspect : suspects) choices.push_back({suspect});
    for (std::set<size_t>& excluded : choices) {
      if (++trials > kMaxTrials) break;
      excluded.insert(best.excluded.begin(), best.excluded.end());
      Trial trial = Try(excluded);
      if (!std::ranges::includes(best.errors, trial.errors)) continue;
      best = std::move(trial);
      return true;
    }
    return false;
  }

  const v1::Program program_;
  const std::string& probe_;
  const Preprocessed text_;
  const TokenList code_;
  const Declarations declarations_;
  bool keeps_system_headers_ = false;
};

}  // namespace

std::optional<DeviceCode> DeviceCodeOf(const v1::Program& program, const ScanResult& names,
                                       const std::string& probe) {
  std::optional<DeviceCodeExtractor> extractor(std::in_place, program, names, probe, NameSet());
  if (const NameSet limits = extractor->OwnLimits(); !limits.empty()) {
    extractor.emplace(program, names, probe, limits);
  }
  if (extractor->HasHostCode()) return extractor->Extract(/*has_host_code=*/true);
  if (!extractor->HasUnreachedError(/*in_device_code=*/true)) return std::nullopt;
  // If errors remain, the device's compiler gets the whole program, which it may yet accept.
  DeviceCode rest = extractor->Extract(/*has_host_code=*/false);
  return rest.has_errors ? std::nullopt : std::optional(std::move(rest));
}

}  // namespace encke::kernels::host
