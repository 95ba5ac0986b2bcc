#include "executor/cuda/nvrtc.h"

#include <algorithm>
#include <cstdlib>

#include "base/status.h"
#include "executor/cuda/library.h"

namespace encke::cuda {
namespace {

namespace fs = std::filesystem;

constexpr int kOldestMajor = 12;

// The empty folder stands for the loader's own search.
std::vector<fs::path> LibraryFolders() {
  std::vector<fs::path> folders;
  if (const char* home = std::getenv("CUDA_HOME")) {
    // The toolkit has lib64, and NVIDIA's wheels and conda's packages have lib.
    folders = {fs::path(home) / "lib64", fs::path(home) / "lib"};
  }
  folders.insert(folders.end(), {"", "/usr/local/cuda/lib64"});
  return folders;
}

std::vector<fs::path> IncludeFolders(const fs::path& library) {
  const fs::path prefix = library.parent_path().parent_path();
  // The wheels of CUDA 12 have a folder for each part.
  for (const fs::path& include :
       {prefix / "include", prefix.parent_path() / "cuda_runtime/include"}) {
    std::error_code ignored;
    // CUDA 13 moved CUB, Thrust and libcu++ into a folder of their own.
    if (fs::exists(include / "cuda_fp16.h", ignored)) {
      return {include, include / "cccl", prefix.parent_path() / "cuda_cccl/include"};
    }
  }
  return {};
}

absl::StatusOr<Nvrtc> OpenNvrtc(const fs::path& name) {
  ENCKE_ASSIGN(const Library library, Library::Open(name));
  Nvrtc nvrtc;
#define ENCKE_FIND(name, theirs, suffix, parameters) ENCKE_TRY(library.Find(#theirs, nvrtc.name));
  ENCKE_NVRTC_FUNCTIONS(ENCKE_FIND)
#undef ENCKE_FIND
  int major = 0;
  int minor = 0;
  nvrtc.get_version(&major, &minor);
  nvrtc.version = absl::StrCat(major, ".", minor);
  nvrtc.library = library.Path();
  nvrtc.include_folders = IncludeFolders(nvrtc.library);
  // NVRTC opens this library by its plain name, which fails off the loader's path unless preloaded.
  Library::Open(nvrtc.library.parent_path() / ("libnvrtc-builtins.so." + nvrtc.version))
      .IgnoreError();
  return nvrtc;
}

absl::Status CheckArchitecture(const Nvrtc& nvrtc, int architecture) {
  int count = 0;
  nvrtc.count_architectures(&count);
  std::vector<int> known(std::max(count, 1));
  nvrtc.get_architectures(known.data());
  if (std::ranges::count(known, architecture) > 0) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("NVRTC ", nvrtc.version, " cannot compile for sm_", architecture, "; install ",
                   architecture < std::ranges::min(known) ? "an older" : "a newer",
                   " CUDA toolkit and set CUDA_HOME to it"));
}

}  // namespace

absl::StatusOr<Nvrtc> Nvrtc::Load(int driver_version, int architecture) {
  // A driver loads the code of any toolkit up to the end of its own major version.
  const int newest_major = driver_version / 1000;
  absl::Status problem;
  for (int major = newest_major; major >= kOldestMajor; --major) {
    for (const fs::path& folder : LibraryFolders()) {
      absl::StatusOr<Nvrtc> nvrtc = OpenNvrtc(folder / absl::StrCat("libnvrtc.so.", major));
      if (absl::IsNotFound(nvrtc.status())) continue;
      const absl::Status usable =
          nvrtc.ok() ? CheckArchitecture(*nvrtc, architecture) : nvrtc.status();
      if (usable.ok()) return nvrtc;
      problem.Update(usable);
    }
  }
  ENCKE_TRY(problem);
  return absl::NotFoundError(absl::StrCat(
      "there is no libnvrtc.so.", newest_major, " to match the driver; install the CUDA ",
      newest_major,
      " toolkit and set CUDA_HOME to it, or if Encke is from pip, run pip install 'encke[cuda",
      newest_major, "]'"));
}

}  // namespace encke::cuda
