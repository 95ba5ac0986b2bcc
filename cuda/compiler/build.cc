#include "cuda/compiler/build.h"

#include <fcntl.h>
#include <unistd.h>

#include <iostream>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/files.h"
#include "base/process.h"
#include "base/status.h"
#include "base/text.h"
#include "client/files/sources.h"
#include "cuda/compiler/launch_brackets.h"
#include "cuda/module_format.h"
#include "kernels/read.h"

namespace encke::cc {
namespace {

using Input = NvccFlags::Input;

constexpr absl::Duration kToolTimeout = absl::Hours(1);
constexpr uint64_t kMaxModuleBytes = 1 << 30;

// For both of Clang's passes. The SDK's version chooses the calls by which a launch is made.
constexpr char kCudaFlags[] =
    "-x cuda -nocudainc -nocudalib --cuda-path=/nonexistent --cuda-gpu-arch=sm_80 "
    "-Xclang -target-sdk-version=11.0 -Xclang -fcuda-allow-variadic-functions -D__CUDACC__ "
    "-D__NVCC__ "
    "-D__CUDACC_VER_MAJOR__=13 -D__CUDACC_VER_MINOR__=0 -D__CUDACC_VER_BUILD__=0 "
    "-D__CUDACC_EXTENDED_LAMBDA__ -D__CUDACC_RELAXED_CONSTEXPR__ -U_FORTIFY_SOURCE -include "
    "cuda_runtime.h "
    // nvcc and GCC take such code, at most with a warning, and it mostly works there.
    "-fwrapv -fno-strict-return -Wno-c++11-narrowing -Wno-register "
    "-Wno-reserved-user-defined-literal "
    "-Wno-enum-constexpr-conversion -Wno-writable-strings -Wno-vla-cxx-extension -Wno-pass-failed "
    "-Wno-unknown-warning-option -Wno-unknown-pragmas -Wno-unused-command-line-argument";

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::optional<std::filesystem::path> FindProgram(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  for (const absl::string_view folder : absl::StrSplit(GetEnv("PATH"), ':', absl::SkipEmpty())) {
    std::filesystem::path path = std::filesystem::path(std::string(folder)) / name;
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return std::nullopt;
}

// The device pass runs in the reader, which needs the headers of its own version of Clang. That
// version also names kernels as the reader does.
absl::StatusOr<std::string> FindClang() {
  for (const char* name : {"clang++-19", "clang++"}) {
    const std::optional<std::filesystem::path> path = FindProgram(name);
    if (!path) continue;
    std::error_code ignored;
    const std::filesystem::path bin = std::filesystem::canonical(*path, ignored).parent_path();
    if (std::filesystem::exists(bin / "../lib/clang/19/include", ignored)) return bin / "clang++";
  }
  return absl::FailedPreconditionError(
      "cc needs Clang 19 on the PATH; install the package clang-19, or conda-forge's clangxx=19");
}

class Builder {
 public:
  Builder(const NvccFlags& flags, std::string clang, std::filesystem::path scratch)
      : flags_(flags), clang_(std::move(clang)), scratch_(std::move(scratch)) {}

  absl::Status Run() {
    using Goal = NvccFlags::Goal;
    const Words output = flags_.output.empty() ? Words() : Words{"-o", flags_.output};
    // Each object's device code is complete, so there is nothing to link.
    if (flags_.goal == Goal::kDeviceLink) {
      return RunTool({clang_, "-c", "-x", "c", "/dev/null", "-o",
                      flags_.output.empty() ? "a_dlink.o" : flags_.output});
    }
    if (flags_.inputs.empty()) return Invalid("cc needs a file, as in `encke cc app.cu -o app`");
    if (flags_.goal != Goal::kProgram && flags_.inputs.size() > 1 && !output.empty()) {
      return Invalid("-o names one file, and each input makes its own; give one input");
    }
    Words objects;
    for (const Input& input : flags_.inputs) {
      if (input.language == NvccFlags::Language::kLinkerInput) {
        objects.push_back(input.path);
      } else if (flags_.goal == Goal::kPreprocessed) {
        ENCKE_TRY(RunTool(HostCommand(input) + Words{"-E", input.path} + output));
      } else {
        const std::string own = std::filesystem::path(input.path).stem().string() + ".o";
        objects.push_back(flags_.goal == Goal::kProgram
                              ? (scratch_ / absl::StrCat(objects.size(), own)).string()
                          : output.empty() ? own
                                           : flags_.output);
        ENCKE_TRY(Compile(input, objects.back()));
      }
    }
    if (flags_.goal != Goal::kProgram) return absl::OkStatus();
    const std::string libraries = InstallPrefix() / "lib";
    return RunTool(Words{clang_, "-Wno-unused-command-line-argument"} + flags_.host + objects +
                   output + Words{"-L" + (ToolkitFolder() / "lib64").string()} + flags_.linker +
                   Words{libraries + "/libencke-cudart.so", "-Xlinker", "-rpath", "-Xlinker",
                         libraries, "-Wl,--allow-shlib-undefined", "-pthread", "-ldl"});
  }

 private:
  absl::Status RunTool(const Words& words, std::map<int, int> descriptors = {}) const {
    if (flags_.verbose) std::cerr << "#$ " << Printable(absl::StrJoin(words, " ")) << "\n";
    const std::optional<std::filesystem::path> program = FindProgram(words[0]);
    if (!program)
      return absl::NotFoundError(Printable(words[0]) +
                                 " is not on the PATH; install it, or give -ccbin");
    ENCKE_ASSIGN(const Process tool, Process::Start({.program = *program,
                                                     .arguments = {words.begin() + 1, words.end()},
                                                     .descriptors = std::move(descriptors)}));
    ENCKE_ASSIGN(const Exit exit, tool.Wait(After(kToolTimeout)));
    if (exit.code == 0) return absl::OkStatus();
    return absl::AbortedError(
        exit.code == 1 ? "the build failed"
                       : absl::StrCat(program->filename().string(), " ", exit.Describe()));
  }

  Words Preprocessor() const {
    return flags_.preprocessor + Words{"-isystem", ToolkitFolder() / "include"};
  }

  Words CudaCommand() const {
    // Our headers need C++17, which takes nearly all that earlier standards do.
    const bool is_later = flags_.standard.find("++2") != std::string::npos;
    return Words{clang_} + Words(absl::StrSplit(kCudaFlags, ' ')) + Preprocessor() +
           Words{is_later ? "-std=gnu++20" : "-std=gnu++17"};
  }

  // As with nvcc, the host's own compiler gets the files that are not CUDA.
  Words HostCommand(const Input& input) const {
    if (input.language == NvccFlags::Language::kCuda) {
      return CudaCommand() + Words{"--cuda-host-only"} + flags_.host + flags_.dependencies;
    }
    std::error_code ignored;
    std::string compiler = flags_.host_compiler;
    if (compiler.empty()) compiler = FindProgram("g++").value_or(clang_);
    if (std::filesystem::is_directory(compiler, ignored)) compiler += "/g++";
    const bool is_c = input.language == NvccFlags::Language::kC;
    Words words = {compiler, "-x", is_c ? "c" : "c++", "-D__NVCC__"};
    if (!is_c && !flags_.standard.empty()) words.push_back("-std=" + flags_.standard);
    return words + Preprocessor() + flags_.host + flags_.dependencies;
  }

  absl::Status Compile(const Input& input, const std::string& object) const {
    Words words = HostCommand(input) + Words{"-c", input.path, "-o", object};
    if (input.language == NvccFlags::Language::kCuda) {
      v1::KernelSource source = SourceOf(input);
      ENCKE_ASSIGN(const Words remapped, JoinLaunchBrackets(source));
      ENCKE_TRY(WriteModule(source, remapped + Words{input.path}, scratch_ / "module"));
      words = words + remapped +
              Words{"-Xclang", "-fcuda-include-gpubinary", "-Xclang", scratch_ / "module"};
    }
    return RunTool(words);
  }

  // What NVRTC compiles. If that cannot be gathered, as past the limits of a source, it is empty,
  // and the kernels run through their ports on every device.
  v1::KernelSource SourceOf(const Input& input) const {
    client::KernelOptions options{.path = input.path,
                                  .api = v1::API_CUDA,
                                  .include_dirs = flags_.include_dirs,
                                  .forced_includes = flags_.forced_includes,
                                  .build_options = flags_.device};
    for (const std::string& word : flags_.preprocessor) {
      if (word.starts_with("-D")) options.defines.push_back(word.substr(2));
      if (!word.starts_with("-U")) continue;
      std::erase_if(options.defines, [&](const std::string& define) {
        return define.substr(0, define.find('=')) == word.substr(2);
      });
    }
    if (flags_.standard.find("++2") != std::string::npos)
      options.build_options.emplace_back("-std=c++20");
    absl::StatusOr<client::Sources> sources = client::Sources::Read(options);
    const auto reader = [](const v1::KernelSource& source) { return kernels::Read(source); };
    if (sources.ok() && sources->ReadWith(reader).ok()) return sources->source();
    v1::KernelSource empty;
    empty.set_api(v1::API_CUDA);
    empty.add_files();
    empty.mutable_build_options()->Add(flags_.device.begin(), flags_.device.end());
    return empty;
  }

  // Returns the flags that make Clang read a corrected copy of each file that needs one.
  absl::StatusOr<Words> JoinLaunchBrackets(v1::KernelSource& source) const {
    Words words;
    for (v1::SourceFile& file : *source.mutable_files()) {
      std::string joined = WithLaunchBracketsJoined(file.text());
      if (joined == file.text()) continue;
      const std::filesystem::path copy = scratch_ / absl::StrCat("joined", words.size());
      ENCKE_TRY(WriteFile(copy, joined));
      words = words + Words{"-Xclang", "-remap-file", "-Xclang", file.name() + ";" + copy.string()};
      file.set_text(std::move(joined));
    }
    return words;
  }

  // `input` are Clang's arguments that give it the same file as `gathered`.
  absl::Status WriteModule(const v1::KernelSource& gathered, const Words& input,
                           const std::filesystem::path& path) const {
    ENCKE_TRY(WriteFile(scratch_ / "source", gathered.SerializeAsString()));
    const Fd source(open((scratch_ / "source").c_str(), O_RDONLY | O_CLOEXEC));
    const Fd result(
        open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR));
    if (!source || !result) return SystemError("cannot open a file in ", scratch_.string());
    Words words = Words{HelperProgram("encke-reader"), "module"} + CudaCommand() +
                  Words{"--cuda-device-only", "-fsyntax-only", "-w"} + input;
    // These change what the source means, or the layout of its types.
    for (const std::string& word : flags_.host) {
      if (word == "-fopenmp") words.emplace_back("-D_OPENMP=201511");
      if (word == "-funsigned-char" || word == "-fshort-enums" || word.starts_with("-fpack-struct"))
        words.push_back(word);
    }
    ENCKE_TRY(RunTool(words, {{STDIN_FILENO, source.get()}, {STDOUT_FILENO, result.get()}}));
    ENCKE_ASSIGN(const std::string bytes, ReadFile(path, kMaxModuleBytes));
    v1::Module module;
    if (!module.ParseFromString(bytes))
      return absl::InternalError("the reader's answer is malformed: install Encke again");
    if (std::ranges::count(flags_.host, "-w") == 0) WarnOfRefusals(module);
    const cuda::ModuleSize size = bytes.size();
    return WriteFile(path, std::string(cuda::kModuleHeader) +
                               std::string(reinterpret_cast<const char*>(&size), sizeof size) +
                               bytes);
  }

  static void WarnOfRefusals(const v1::Module& module) {
    for (const v1::CompiledKernel& kernel : module.kernels()) {
      if (kernel.port().has_program()) continue;
      std::cerr << "encke: warning: "
                << (kernel.has_signature()
                        ? kernel.signature().name() + " can run only on an NVIDIA GPU"
                        : kernel.name() + " cannot run")
                << ", since it has no port: " << kernel.port().refusal() << "\n";
    }
  }

  const NvccFlags& flags_;
  const std::string clang_;
  const std::filesystem::path scratch_;
};

}  // namespace

std::filesystem::path ToolkitFolder() { return InstallPrefix() / "lib/encke/cuda"; }

absl::Status Build(const NvccFlags& flags) {
  ENCKE_ASSIGN(std::string clang, FindClang());
  ENCKE_ASSIGN(const TemporaryFolder scratch, TemporaryFolder::Create());
  return Builder(flags, std::move(clang), scratch.path()).Run();
}

}  // namespace encke::cc
