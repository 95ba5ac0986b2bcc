// What an executor is given of its worker's host: a runtime's own files, and one folder.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/process.h"
#include "sandbox/folders.h"
#include "worker/options.h"

namespace encke::worker {

// Makes `folder`, and one of the same name in each cache that the worker's environment names.
absl::StatusOr<sandbox::Folders> MakeWritableFolders(const std::filesystem::path& folder);

class Confinement {
 public:
  // An error if the sandbox would let kernels into the worker's `state` folder, or at a secret.
  static absl::StatusOr<Confinement> Create(SandboxOptions options, const Limits& limits,
                                            const std::filesystem::path& state);

  const Limits& limits() const { return limits_; }
  bool enabled() const { return options_.enabled; }

  // Makes `folder`, which is all that the command will be able to write in. `runtime` lists the
  // files that its runtime was found by.
  absl::Status Apply(const std::vector<std::string>& runtime, const std::filesystem::path& folder,
                     Command& command) const;

 private:
  Confinement(SandboxOptions options, const Limits& limits)
      : options_(std::move(options)), limits_(limits) {}

  std::vector<std::string> RuntimeFolders(const std::vector<std::string>& runtime) const;

  SandboxOptions options_;
  Limits limits_;
};

}  // namespace encke::worker
