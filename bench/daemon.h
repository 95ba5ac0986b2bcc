// Servers that a benchmark or a test runs for itself, and that go when it goes, even by SIGKILL.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/fd.h"
#include "base/files.h"
#include "base/process.h"

namespace encke::bench {

// Destruction kills it.
class Daemon {
 public:
  // Whatever it prints replaces the file `log`.
  static absl::StatusOr<Daemon> Start(Command command, const std::filesystem::path& log);

  const Process& process() const { return process_; }
  std::string Log() const;

  // Asks `ready` now and then for a minute. If the daemon ends first, the error has its log.
  absl::Status Await(absl::string_view what, const std::function<bool()>& ready) const;
  // The first on the line of its log that ends: listening on ADDRESS[,ADDRESS...]
  absl::StatusOr<std::string> AwaitAddress() const;

 private:
  Daemon(Fd lifeline, Process process, std::filesystem::path log)
      : lifeline_(std::move(lifeline)), process_(std::move(process)), log_(std::move(log)) {}

  Fd lifeline_;
  Process process_;
  std::filesystem::path log_;
};

// A temporary folder that is removed even if this process is killed.
class ScratchFolder {
 public:
  static absl::StatusOr<ScratchFolder> Create();

  const std::filesystem::path& path() const { return folder_.path(); }

 private:
  ScratchFolder(Fd lifeline, Process remover, TemporaryFolder folder)
      : lifeline_(std::move(lifeline)), remover_(std::move(remover)), folder_(std::move(folder)) {}

  Fd lifeline_;
  Process remover_;
  TemporaryFolder folder_;
};

}  // namespace encke::bench
