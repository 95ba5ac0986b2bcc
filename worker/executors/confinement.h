// Decides what a sandboxed executor may use: its runtime's files, and one folder to write in.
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
  // Fails if the sandbox would let kernels reach the worker's `state` folder or a secret.
  static absl::StatusOr<Confinement> Create(SandboxOptions options, const Limits& limits,
                                            const std::filesystem::path& state);

  const Limits& limits() const { return limits_; }
  bool enabled() const { return options_.enabled; }
  Confinement WithoutSandbox() const { return {{.enabled = false}, limits_}; }

  // Makes `folder`, and confines the command to writing there. `runtime` lists the files through
  // which the command's runtime was found.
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
