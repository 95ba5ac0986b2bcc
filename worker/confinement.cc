#include "worker/confinement.h"

#include <glob.h>

#include <algorithm>
#include <cstdlib>
#include <span>

#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/status.h"

namespace encke::worker {
namespace {

// /proc/self stays as it is here, and so means the executor when that opens it.
constexpr const char* kSystemFiles[] = {
    "/usr",           "/bin",           "/lib",         "/lib64",
    "/etc/ld.so.*",   "/etc/OpenCL",    "/etc/nvidia*", "/opt/amdgpu*",
    "/opt/cuda*",     "/opt/intel*",    "/opt/rocm*",   "/opt/xilinx",
    "/sys/bus",       "/sys/class",     "/sys/dev",     "/sys/devices",
    "/sys/fs/cgroup", "/sys/kernel/mm", "/sys/module",  "/proc/self",
    "/proc/cpuinfo",  "/proc/devices",  "/proc/driver", "/proc/filesystems",
    "/proc/meminfo",  "/proc/modules",  "/proc/stat",   "/proc/sys/vm",
    "/proc/version",  "/dev/random",    "/dev/urandom"};
// CUDA's driver fails to start unless it can name its threads in /proc/self/task.
constexpr const char* kDeviceFiles[] = {
    "/dev/null", "/dev/zero",  "/proc/self/task", "/dev/nvidia*", "/dev/dri",         "/dev/kfd",
    "/dev/dxg",  "/dev/accel", "/dev/acl*",       "/dev/dfl-*",   "/dev/intel-fpga*", "/dev/xfpga"};
constexpr const char* kVariables[] = {
    "PATH",      "LD_*",     "*SAN_OPTIONS", "OCL_*",  "OPENCL_*", "CL_*",  "POCL_*", "OCLGRIND_*",
    "CUDA_*",    "NVIDIA_*", "__NV*",        "AMD_*",  "GPU_*",    "HSA_*", "ROCM_*", "ROCR_*",
    "RUSTICL_*", "ZE_*",     "INTELFPGA*",   "AOCL_*", "XILINX_*", "XCL_*"};
// Each lists files or folders that a runtime loads from.
constexpr const char* kPathVariables[] = {"LD_LIBRARY_PATH", "LD_PRELOAD", "CUDA_HOME",
                                          "INTELFPGAOCLSDKROOT", "XILINX_XRT"};
// Each names a cache that the runtime would otherwise keep under HOME.
constexpr const char* kCacheVariables[] = {"POCL_CACHE_DIR", "CUDA_CACHE_PATH"};

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::vector<std::string> Existing(std::span<const char* const> patterns) {
  std::vector<std::string> paths;
  for (const char* pattern : patterns) {
    glob_t found{};
    if (glob(pattern, 0, nullptr, &found) == 0) {
      paths.insert(paths.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
    }
    globfree(&found);
  }
  return paths;
}

bool Holds(const std::filesystem::path& outer, const std::filesystem::path& inner) {
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(outer, error);
  if (error) return false;
  const std::filesystem::path within =
      std::filesystem::weakly_canonical(std::filesystem::absolute(inner, error), error);
  return std::mismatch(real.begin(), real.end(), within.begin(), within.end()).first == real.end();
}

}  // namespace

absl::StatusOr<Confinement> Confinement::Create(SandboxOptions options, const Limits& limits,
                                                const std::filesystem::path& state) {
  std::vector<std::string> open = Existing(kSystemFiles);
  for (std::vector<std::string>* paths : {&options.readable, &options.writable}) {
    for (std::string& path : *paths) {
      std::error_code error;
      const std::filesystem::path real = std::filesystem::canonical(path, error);
      if (error) return Invalid("cannot let the sandbox use '", path, "': ", error.message());
      open.push_back(path = real);
    }
  }
  options.secrets.push_back(state);
  for (const std::string& path : open) {
    for (const std::string& secret : options.secrets) {
      if (!options.enabled || !Holds(path, secret)) continue;
      return Invalid("kernels may read ", path, ", and so could read ", secret,
                     "; keep state folders, tokens and the authority outside it");
    }
  }
  return Confinement(std::move(options), limits);
}

// One that holds a secret, or the worker's home, is not a runtime's own.
std::vector<std::string> Confinement::RuntimeFolders(
    const std::vector<std::string>& runtime) const {
  std::vector<std::string> paths = runtime;
  for (const std::string& file : runtime) {
    std::error_code error;
    if (std::filesystem::is_directory(file, error)) continue;
    std::filesystem::path folder = std::filesystem::path(file).parent_path();
    paths.push_back(folder);
    // A library in PREFIX/lib/VENDOR loads others from PREFIX/lib.
    for (; folder.has_filename(); folder = folder.parent_path()) {
      if (folder.filename() == "lib" || folder.filename() == "lib64") paths.push_back(folder);
    }
  }
  for (const char* name : kPathVariables) {
    const std::vector<std::string> listed = absl::StrSplit(Variable(name), ':');
    paths.insert(paths.end(), listed.begin(), listed.end());
  }
  std::erase_if(paths, [this](const std::string& path) {
    const auto is_inside = [&](const std::string& secret) { return Holds(path, secret); };
    return !path.starts_with('/') || std::ranges::any_of(options_.secrets, is_inside) ||
           Holds(path, Variable("HOME"));
  });
  return paths;
}

absl::Status Confinement::Apply(const std::vector<std::string>& runtime,
                                const std::filesystem::path& folder, Command& command) const {
  const std::filesystem::path scratch = folder / "scratch";
  ENCKE_TRY(MakePrivateFolder(scratch));
  std::vector<std::string> writable = Existing(kDeviceFiles);
  writable.push_back(folder);
  // A cache that users shared would let one of them choose the code that another runs.
  for (const char* name : kCacheVariables) {
    const std::filesystem::path shared = Variable(name);
    command.environment[name] = folder / "runtime";
    if (shared.empty()) continue;
    const std::filesystem::path own = std::filesystem::absolute(shared) / folder.filename();
    ENCKE_TRY(MakePrivateFolder(own));
    writable.push_back(command.environment[name] = own);
  }
  command.arguments.push_back(absl::StrCat("--build-memory=", limits_.build_memory.value()));
  if (!options_.enabled) return absl::OkStatus();

  command.environment["HOME"] = folder;
  command.environment["TMPDIR"] = scratch;
  command.inherited = options_.variables;
  command.inherited->insert(command.inherited->end(), std::begin(kVariables), std::end(kVariables));
  command.arguments.emplace_back("--sandbox");
  for (const auto& paths : {Existing(kSystemFiles), RuntimeFolders(runtime), options_.readable}) {
    for (const std::string& path : paths) command.arguments.push_back("--read=" + path);
  }
  for (const auto& paths : {writable, options_.writable}) {
    for (const std::string& path : paths) command.arguments.push_back("--write=" + path);
  }
  return absl::OkStatus();
}

}  // namespace encke::worker
