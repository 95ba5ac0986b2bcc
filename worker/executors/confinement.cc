#include "worker/executors/confinement.h"

#include <glob.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <span>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/status.h"
#include "sandbox/sandbox.h"

namespace encke::worker {
namespace {

namespace fs = std::filesystem;

// /proc/self is left unresolved, so that it means the executor when the executor opens it.
constexpr const char* kSystemFiles[] = {"/usr",
                                        "/bin",
                                        "/lib",
                                        "/lib64",
                                        "/etc/ld.so.*",
                                        "/etc/OpenCL",
                                        "/etc/nvidia*",
                                        "/opt/amdgpu*",
                                        "/opt/cuda*",
                                        "/opt/intel*",
                                        "/opt/rocm*",
                                        "/opt/xilinx",
                                        "/opt/Intel/OpenCL*",
                                        "/sys/bus",
                                        "/sys/class",
                                        "/sys/dev",
                                        "/sys/devices",
                                        "/sys/fs/cgroup",
                                        "/sys/kernel/mm",
                                        "/sys/module",
                                        "/proc/self",
                                        "/proc/cpuinfo",
                                        "/proc/devices",
                                        "/proc/driver",
                                        "/proc/filesystems",
                                        "/proc/meminfo",
                                        "/proc/modules",
                                        "/proc/stat",
                                        "/proc/sys/vm",
                                        "/proc/version",
                                        "/dev/random",
                                        "/dev/urandom"};
constexpr const char* kDeviceFiles[] = {
    "/dev/null",  "/dev/zero", "/dev/nvidia*", "/dev/dri",         "/dev/kfd",  "/dev/dxg",
    "/dev/accel", "/dev/acl*", "/dev/dfl-*",   "/dev/intel-fpga*", "/dev/xfpga"};
// CUDA's driver fails to start unless it can name its threads here.
constexpr char kThreadsFolder[] = "/proc/self/task";
// What PoCL needs of the prefix under which it is installed, besides lib/: its headers and built-in
// functions, and the compiler's driver and linker with their own files.
constexpr const char* kPoclFiles[] = {"share/pocl",
                                      "bin/clang",
                                      "bin/clang-[0-9]*",
                                      "bin/ld",
                                      "bin/ld.*",
                                      "bin/lld",
                                      "bin/llvm-spirv*",
                                      "bin/*-linux-gnu-ld",
                                      "bin/*-linux-gnu-ld.*",
                                      "bin/*-linux-gnu*.cfg",
                                      "*-linux-gnu/bin/ld",
                                      "*-linux-gnu/sysroot"};
// NVRTC in a folder of libraries, and from there its headers, as conda and NVIDIA's wheels have
// them.
constexpr const char* kNvrtcFiles[] = {"libnvrtc.so.*"};
constexpr const char* kNvrtcHeaders[] = {"../include", "../../cuda_runtime/include",
                                         "../../cuda_cccl/include"};
// Where a runtime looks for a linker, after the folders of the worker's own PATH.
constexpr const char* kProgramFolders[] = {"/usr/local/bin", "/usr/bin", "/bin"};
constexpr const char* kVariables[] = {
    "LD_*",     "*SAN_OPTIONS", "OCL_*",  "OPENCL_*", "CL_*",  "POCL_*", "OCLGRIND_*", "CUDA_*",
    "NVIDIA_*", "__NV*",        "AMD_*",  "GPU_*",    "HSA_*", "ROCM_*", "ROCR_*",     "RUSTICL_*",
    "ZE_*",     "INTELFPGA*",   "AOCL_*", "XILINX_*", "XCL_*", "XRT_*",  "ACL_*"};
constexpr char kBoardsVariable[] = "ACL_BOARD_VENDOR_PATH";
// Each lists files or folders that a runtime loads from.
constexpr const char* kPathVariables[] = {"LD_LIBRARY_PATH",         "LD_PRELOAD",   "CUDA_HOME",
                                          "INTELFPGAOCLSDKROOT",     "XILINX_XRT",   "XRT_INI_PATH",
                                          "AOCL_BOARD_PACKAGE_ROOT", kBoardsVariable};
// Each line of these files names a library through which Intel's runtime reaches a kind of board.
constexpr const char* kBoardLists[] = {"*.fcd"};
constexpr const char* kBoardFolders[] = {"/opt/Intel/OpenCL/Boards", "/opt/Intel/OpenCL_boards"};
// Each names a cache that the runtime would otherwise keep under HOME.
constexpr const char* kCacheVariables[] = {"POCL_CACHE_DIR", "CUDA_CACHE_PATH"};

// HOME may be unset, or name another folder.
std::string AccountHome() {
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> strings(16 * kKiB);
  getpwuid_r(getuid(), &entry, strings.data(), strings.size(), &found);
  return found == nullptr ? "" : found->pw_dir;
}

// With a `prefix`, the patterns are for names in that folder.
std::vector<std::string> Glob(std::span<const char* const> patterns,
                              const std::string& prefix = "") {
  const fs::path escaped =
      absl::StrReplaceAll(prefix, {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}});
  std::vector<std::string> paths;
  for (const char* pattern : patterns) {
    glob_t found{};
    if (glob((escaped / pattern).c_str(), 0, nullptr, &found) == 0) {
      paths.insert(paths.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
    }
    globfree(&found);
  }
  return paths;
}

bool Contains(const fs::path& outer, const fs::path& inner) {
  std::error_code error;
  const fs::path real = fs::canonical(outer, error);
  if (error) return false;
  const fs::path within = fs::weakly_canonical(fs::absolute(inner, error), error);
  return std::mismatch(real.begin(), real.end(), within.begin(), within.end()).first == real.end();
}

// The file that the dynamic linker would load for a library's name, with links resolved. Empty for
// a system library that is named without a folder.
fs::path LocateLibrary(const fs::path& library) {
  std::error_code error;
  if (library.has_parent_path()) return fs::canonical(library, error);
  const std::vector<std::string> folders = absl::StrSplit(GetEnv("LD_LIBRARY_PATH"), ':');
  for (const std::string& folder : folders) {
    if (!folder.starts_with('/')) continue;
    fs::path real = fs::canonical(folder / library, error);
    if (!error) return real;
  }
  return {};
}

void AppendLibraryFolders(const fs::path& library, std::vector<std::string>& paths) {
  fs::path folder = library.parent_path();
  paths.push_back(folder);
  // A library in PREFIX/lib/VENDOR loads others from PREFIX/lib.
  for (; folder.has_filename(); folder = folder.parent_path()) {
    if (folder.filename() != "lib" && folder.filename() != "lib64") continue;
    paths.push_back(folder);
    if (!library.filename().string().starts_with("libpocl")) continue;
    std::ranges::move(Glob(kPoclFiles, folder.parent_path()), std::back_inserter(paths));
  }
}

void AppendBoardLibraries(std::vector<std::string>& paths) {
  std::vector<std::string> folders(std::begin(kBoardFolders), std::end(kBoardFolders));
  if (GetEnv(kBoardsVariable).starts_with('/')) folders.push_back(GetEnv(kBoardsVariable));
  for (const std::string& folder : folders) {
    for (const std::string& list : Glob(kBoardLists, folder)) {
      const std::vector<std::string> libraries = absl::StrSplit(
          ReadFile(list, 64 * kKiB).value_or(""), absl::ByAnyChar("\r\n"), absl::SkipEmpty());
      for (const std::string& library : libraries)
        AppendLibraryFolders(LocateLibrary(library), paths);
    }
  }
}

// A folder of devices is not writable as a whole, or kernels that run as root could add files.
void AppendDevices(sandbox::Paths& paths) {
  for (const std::string& path : Glob(kDeviceFiles)) {
    std::error_code error;
    const bool is_folder = fs::is_directory(path, error);
    (is_folder ? paths.readable : paths.writable).push_back(path);
    for (fs::recursive_directory_iterator entry(path, error), end; entry != end;
         entry.increment(error)) {
      if (entry->is_character_file(error)) paths.writable.push_back(entry->path());
    }
  }
}

// The executor's PATH. A compiler takes the first linker there, even one that the sandbox forbids.
std::string ProgramPath(const std::optional<std::vector<std::string>>& readable) {
  std::vector<std::string> folders = absl::StrSplit(GetEnv("PATH"), ':', absl::SkipEmpty());
  std::erase_if(folders, [&](const std::string& folder) {
    const auto contains_it = [&](const std::string& path) { return Contains(path, folder); };
    return readable && std::ranges::none_of(*readable, contains_it);
  });
  for (const char* folder : kProgramFolders) {
    if (std::ranges::count(folders, folder) == 0) folders.emplace_back(folder);
  }
  return absl::StrJoin(folders, ":");
}

// A cache that users shared would let one of them choose the code that another runs.
fs::path RuntimeCache(const char* variable, const fs::path& folder) {
  const fs::path shared = GetEnv(variable);
  return shared.empty() ? folder / "runtime" : fs::absolute(shared) / folder.filename();
}

}  // namespace

absl::StatusOr<sandbox::Folders> MakeWritableFolders(const fs::path& folder) {
  sandbox::Folders folders{.kept = {folder / "scratch", folder / "runtime"}};
  std::vector<fs::path> roots = {folder};
  for (const char* name : kCacheVariables) {
    if (!GetEnv(name).empty()) roots.push_back(RuntimeCache(name, folder));
  }
  for (const fs::path& root : roots) {
    ENCKE_TRY(MakePrivateFolder(root));
    std::error_code error;
    const fs::path real = fs::canonical(root, error);
    if (error) return absl::ErrnoToStatus(error.value(), "cannot find " + root.string());
    if (std::ranges::count(folders.roots, real) == 0) folders.roots.push_back(real);
  }
  for (const fs::path& path : folders.kept) {
    // A kernel may have replaced the folder with a file.
    unlink(path.c_str());
    ENCKE_TRY(MakePrivateFolder(path));
  }
  return folders;
}

absl::StatusOr<Confinement> Confinement::Create(SandboxOptions options, const Limits& limits,
                                                const fs::path& state) {
  std::vector<std::string> open = Glob(kSystemFiles);
  for (std::vector<std::string>* paths : {&options.readable, &options.writable}) {
    for (std::string& path : *paths) {
      std::error_code error;
      const fs::path real = fs::canonical(path, error);
      if (error) return Invalid("cannot let the sandbox use '", path, "': ", error.message());
      open.push_back(path = real);
    }
  }
  options.secrets.push_back(state);
  for (const std::string& path : open) {
    for (const std::string& secret : options.secrets) {
      if (!options.enabled || !Contains(path, secret)) continue;
      return Invalid("kernels may read ", path, ", and so could read ", secret,
                     "; keep state folders, tokens and the authority outside it");
    }
  }
  return Confinement(std::move(options), limits);
}

// Leaves out any folder that contains a secret or the worker's home folder.
std::vector<std::string> Confinement::RuntimeFolders(
    const std::vector<std::string>& runtime) const {
  std::vector<std::string> paths = runtime;
  for (const std::string& file : runtime) {
    std::error_code error;
    if (fs::is_directory(file, error)) continue;
    AppendLibraryFolders(file, paths);
    if (const auto real = LocateLibrary(file); real != file) AppendLibraryFolders(real, paths);
  }
  AppendBoardLibraries(paths);
  for (const char* name : kPathVariables) {
    const std::vector<std::string> listed = absl::StrSplit(GetEnv(name), ':');
    paths.insert(paths.end(), listed.begin(), listed.end());
    for (const std::string& folder : listed) {
      if (!folder.starts_with('/') || Glob(kNvrtcFiles, folder).empty()) continue;
      std::ranges::move(Glob(kNvrtcHeaders, folder), std::back_inserter(paths));
    }
  }
  static const std::string account_home = AccountHome();
  std::erase_if(paths, [this](const std::string& path) {
    const auto is_inside = [&](const std::string& secret) { return Contains(path, secret); };
    return !path.starts_with('/') || std::ranges::any_of(options_.secrets, is_inside) ||
           Contains(path, GetEnv("HOME")) || Contains(path, account_home);
  });
  return paths;
}

absl::Status Confinement::Apply(const std::vector<std::string>& runtime, const fs::path& folder,
                                Command& command) const {
  ENCKE_ASSIGN(const sandbox::Folders folders, MakeWritableFolders(folder));
  for (const char* name : kCacheVariables) command.environment[name] = RuntimeCache(name, folder);
  command.arguments.push_back(absl::StrCat("--build-memory=", limits_.build_memory.value()));
  if (!options_.enabled) {
    command.environment["PATH"] = ProgramPath(std::nullopt);
    return absl::OkStatus();
  }

  sandbox::Paths paths{Glob(kSystemFiles), options_.writable};
  std::ranges::move(RuntimeFolders(runtime), std::back_inserter(paths.readable));
  std::ranges::copy(options_.readable, std::back_inserter(paths.readable));
  std::ranges::copy(folders.roots, std::back_inserter(paths.writable));
  paths.writable.emplace_back(kThreadsFolder);
  AppendDevices(paths);

  command.environment["HOME"] = folder;
  command.environment["TMPDIR"] = folder / "scratch";
  command.environment["PATH"] = ProgramPath(paths.readable);
  command.inherited = options_.variables;
  command.inherited->insert(command.inherited->end(), std::begin(kVariables), std::end(kVariables));
  command.arguments.emplace_back("--sandbox");
  for (const std::string& path : paths.readable) command.arguments.push_back("--read=" + path);
  for (const std::string& path : paths.writable) command.arguments.push_back("--write=" + path);
  return absl::OkStatus();
}

}  // namespace encke::worker
