// Servers and folders that a benchmark or a test creates, and that go away even if it gets SIGKILL.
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

// A server process, which the destructor kills.
class Daemon {
 public:
  // The process's output replaces the file `log`.
  static absl::StatusOr<Daemon> Start(Command command, const std::filesystem::path& log);

  const Process& process() const { return process_; }
  std::string Log() const;

  // Polls `ready` for up to a minute. On a timeout, or if the daemon exits, the error has its log.
  absl::Status Await(absl::string_view what, const std::function<bool()>& ready) const;
  // Waits for the log line "listening on ADDRESS[,ADDRESS...]", and returns the first address.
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
