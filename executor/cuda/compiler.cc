#include "executor/cuda/compiler.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/unique_handle.h"
#include "executor/cuda/cubin.h"
#include "executor/cuda/standard_headers.h"
#include "executor/failure.h"

namespace encke::cuda {
namespace {

using executor::Failed;

// Users write options as on a command line. NVRTC takes each separately, as OPTION=VALUE.
std::vector<std::string> UserOptions(const v1::Program& program) {
  std::vector<std::string> options;
  for (const absl::string_view word : absl::StrSplit(absl::StrJoin(program.build_options(), " "),
                                                     absl::ByAnyChar(" \t"), absl::SkipEmpty())) {
    if (word[0] == '-' || options.empty()) {
      options.emplace_back(word);
    } else {
      absl::StrAppend(&options.back(), "=", word);
    }
  }
  return options;
}

absl::Status CheckNvrtc(int code, absl::string_view doing) {
  if (code == kNvrtcSuccess) return absl::OkStatus();
  return Failed(v1::Failure::BUILD, absl::StrCat(doing, " failed with NVRTC error ", code));
}

// Compiles one program, more than once if that is needed to find its entry point.
class Compiler {
 public:
  Compiler(const Nvrtc& nvrtc, int architecture, const v1::Program& program)
      : nvrtc_(nvrtc), program_(program) {
    // As for OpenCL, a function with no annotation is device code.
    options_ = {absl::StrCat("--gpu-architecture=sm_", architecture), "-default-device"};
    for (const auto& folder : nvrtc.include_folders) options_.push_back("-I" + folder.string());
    for (const std::string& option : UserOptions(program)) options_.push_back(option);
  }

  absl::StatusOr<Binary> Compile() {
    const std::string& entry = program_.entry();
    if (entry.empty() || entry.starts_with("_Z")) {
      ENCKE_ASSIGN(Binary binary, CompileOnce(""));
      binary.function = entry.empty() && kernels_.size() == 1 ? kernels_[0] : entry;
      if (Has(binary.function)) return binary;
      if (entry.empty()) return NoSuchKernel("");
    }
    // Naming a template's instance is what makes the compiler emit it.
    const std::string expression = NameInSource(entry);
    absl::StatusOr<Binary> binary = CompileOnce(expression);
    if (binary.ok()) {
      const bool other_overload = entry != expression && binary->function != entry;
      return Has(binary->function) && !other_overload ? binary : NoSuchKernel("");
    }
    if (!absl::StrContains(log_, absl::StrCat("nv_mangled_name ", expression, "\n"))) return binary;
    // The entry's name is wrong, unless errors in the source hid the kernel.
    const std::string log = log_;
    ENCKE_TRY(CompileOnce("").status());
    return NoSuchKernel(log);
  }

 private:
  bool Has(const std::string& kernel) const { return std::ranges::count(kernels_, kernel) > 0; }

  absl::Status NoSuchKernel(const std::string& log) const {
    std::vector<std::string> names(kernels_.size());
    std::ranges::transform(kernels_, names.begin(), NameInSource);
    std::vector<std::string> shown = names;
    // Only the mangled name tells overloads apart.
    for (size_t at = 0; at < names.size(); ++at) {
      if (std::ranges::count(names, names[at]) > 1) shown[at] = kernels_[at];
    }
    return executor::NoSuchKernel(program_.entry(), shown, log);
  }

  // Sets `log_`, and on success `kernels_`. With no `expression`, Binary::function is left empty.
  absl::StatusOr<Binary> CompileOnce(const std::string& expression) {
    ENCKE_ASSIGN(NvrtcProgram * unit, Create());
    const absl::Cleanup destroy = [&] { nvrtc_.destroy(&unit); };
    Binary binary;
    std::map<std::string, std::string*> wanted;
    if (!expression.empty()) wanted[expression] = &binary.function;
    for (const std::string& symbol : program_.symbols()) {
      wanted["&" + symbol] = &binary.symbols[symbol];
    }
    for (const auto& [name, lowered] : wanted) {
      ENCKE_TRY(CheckNvrtc(nvrtc_.add_name_expression(unit, name.c_str()), "naming " + name));
    }
    ENCKE_TRY(RunCompiler(unit));
    for (const auto& [name, lowered] : wanted) {
      const char* found = nullptr;
      ENCKE_TRY(CheckNvrtc(nvrtc_.get_lowered_name(unit, name.c_str(), &found), "finding " + name));
      *lowered = found;
    }
    binary.cubin = Fetch(unit, nvrtc_.get_cubin_size, nvrtc_.get_cubin);
    ENCKE_ASSIGN(CubinContents contents, ReadCubin(binary.cubin));
    kernels_ = std::move(contents.kernels);
    return binary;
  }

  absl::StatusOr<NvrtcProgram*> Create() const {
    const auto& files = program_.files();
    std::vector<const char*> names;
    std::vector<const char*> texts;
    for (int at = 1; at < files.size(); ++at) {
      names.push_back(files[at].name().c_str());
      texts.push_back(files[at].text().c_str());
    }
    for (const StandardHeader& header : StandardHeaders()) {
      if (std::ranges::count(files, header.name, &v1::ProgramFile::name) > 0) continue;
      names.push_back(header.name);
      texts.push_back(header.text);
    }
    NvrtcProgram* unit = nullptr;
    ENCKE_TRY(CheckNvrtc(nvrtc_.create(&unit, files[0].text().c_str(), files[0].name().c_str(),
                                       static_cast<int>(names.size()), texts.data(), names.data()),
                         "creating the program"));
    return unit;
  }

  absl::Status RunCompiler(NvrtcProgram* unit) {
    std::vector<const char*> options(options_.size());
    std::ranges::transform(options_, options.begin(), &std::string::c_str);
    const int code = nvrtc_.compile(unit, static_cast<int>(options.size()), options.data());
    log_ = Fetch(unit, nvrtc_.get_log_size, nvrtc_.get_log);
    log_.resize(std::min(log_.size(), log_.find('\0')));
    if (code == kNvrtcSuccess) return absl::OkStatus();
    if (code == kNvrtcBuiltinsFailed) {
      return Failed(v1::Failure::DEVICE, "NVRTC is incomplete; install the CUDA toolkit again",
                    log_);
    }
    if (code == kNvrtcInvalidOption) {
      return Failed(v1::Failure::BUILD,
                    absl::StrCat("the compiler refused the options '",
                                 absl::StrJoin(program_.build_options(), " "), "'"),
                    log_);
    }
    return Failed(v1::Failure::BUILD, "the kernel did not compile", log_);
  }

  // Reads the log or the CUBIN. Empty if there is none.
  static std::string Fetch(NvrtcProgram* unit, int (*get_size)(NvrtcProgram*, size_t*),
                           int (*get)(NvrtcProgram*, char*)) {
    size_t size = 0;
    if (get_size(unit, &size) != kNvrtcSuccess || size == 0) return "";
    std::string bytes(size, '\0');
    return get(unit, bytes.data()) == kNvrtcSuccess ? bytes : "";
  }

  const Nvrtc& nvrtc_;
  const v1::Program& program_;
  std::vector<std::string> options_;
  std::string log_;
  std::vector<std::string> kernels_;
};

}  // namespace

std::string NameInSource(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  const UniqueHandle<char, std::free> demangled(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr));
  if (demangled == nullptr) return symbol;
  absl::string_view name = absl::StripPrefix(demangled.get(), "void ");
  for (int depth = 0; !name.empty();) {
    depth += (name.back() == ')') - (name.back() == '(');
    name.remove_suffix(1);
    if (depth == 0) break;
  }
  return std::string(name);
}

// The format is a line for the function, two lines for each symbol, a zero byte, and the CUBIN.
std::string Binary::Serialize() const {
  std::string names = function;
  for (const auto& [name, lowered] : symbols) absl::StrAppend(&names, "\n", name, "\n", lowered);
  return names + '\0' + cubin;
}

absl::StatusOr<Binary> Binary::Parse(const std::string& serialized) {
  const size_t end = serialized.find('\0');
  const std::vector<std::string> lines = absl::StrSplit(serialized.substr(0, end), '\n');
  if (end == std::string::npos || lines.size() % 2 == 0) return Invalid("the binary is damaged");
  Binary binary{.function = lines[0], .cubin = serialized.substr(end + 1)};
  for (size_t at = 1; at < lines.size(); at += 2) binary.symbols[lines[at]] = lines[at + 1];
  return binary;
}

absl::StatusOr<Binary> Compile(const Nvrtc& nvrtc, int architecture, const v1::Program& program) {
  return Compiler(nvrtc, architecture, program).Compile();
}

absl::StatusOr<Binary> ReadPrebuilt(const v1::Program& program, absl::string_view module) {
  module = absl::StripPrefix(module, "\xEF\xBB\xBF");
  ENCKE_ASSIGN(const CubinContents contents, ReadModule(module));
  const auto tight = [](const std::string& name) { return absl::StrReplaceAll(name, {{" ", ""}}); };
  const std::string& entry = program.entry();
  std::vector<std::string> matches;
  for (const std::string& kernel : contents.kernels) {
    if (entry.empty() || kernel == entry || tight(NameInSource(kernel)) == tight(entry)) {
      matches.push_back(kernel);
    }
  }
  if (matches.size() != 1) return executor::NoSuchKernel(entry, contents.kernels);
  return Binary{.function = matches[0], .cubin = std::string(module)};
}

}  // namespace encke::cuda
