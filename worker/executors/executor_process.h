// A running executor, as its worker sees it. executor.proto has the protocol.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/channel.h"
#include "base/process.h"
#include "encke/internal/executor.pb.h"
#include "sandbox/supervisor.h"
#include "worker/control/task.h"
#include "worker/executors/confinement.h"

namespace encke::worker {

// How to start an executor for a device.
struct ExecutorLauncher {
  std::string program;
  std::map<std::string, std::string> environment;
  int device_index = 0;
  // The files and folders by which the runtime was found.
  std::vector<std::string> runtime;
  const Confinement* confinement = nullptr;

  // With `folder` as the only one that it may write in.
  absl::StatusOr<Process> Start(std::vector<std::string> arguments,
                                const std::filesystem::path& folder,
                                std::map<int, int> descriptors) const;
  bool operator==(const ExecutorLauncher&) const = default;
};

struct Execution {
  internal::Done done;
  std::string printed;
  // The executor had died before it was given this job.
  bool was_dead = false;
  // It did not have the kernel.
  bool was_cold = false;
  // If it did not answer: for how long the kernel had been running.
  double unfinished_seconds = 0;
};

// For one thread, which it does not outlive.
class ExecutorProcess {
 public:
  static absl::StatusOr<std::unique_ptr<ExecutorProcess>> Start(const ExecutorLauncher& launcher,
                                                                const std::filesystem::path& cache);
  ExecutorProcess(Process process, Channel channel, Fd output, Fd errors, const Limits& limits,
                  std::unique_ptr<sandbox::Supervisor> supervisor,
                  std::vector<std::filesystem::path> folders)
      : limits_(limits),
        process_(std::move(process)),
        channel_(std::move(channel)),
        output_(std::move(output)),
        errors_(std::move(errors)),
        supervisor_(std::move(supervisor)),
        folders_(std::move(folders)) {}

  struct Job {
    internal::Execute& message;
    std::span<const int> memory_files;
    absl::Duration timeout;
    // Called for each of the message's kernels, if the executor lacks any. It sets `file` if the
    // program's binary is to be attached.
    std::function<absl::StatusOr<v1::Program>(const std::string& kernel, std::optional<int>& file)>
        program;
    // If unset, the limit build-time.
    std::optional<absl::Duration> preparation_timeout;
  };
  // A recall of `task` kills the executor.
  Execution Execute(Task& task, const Job& job);

  // Frees what the device keeps under these names, or else all that it keeps.
  void Forget(const std::optional<std::vector<std::string>>& names);
  absl::Time last_used() const { return stage_began_; }
  bool keeps_buffers() const { return keeps_buffers_; }

  // It has died, been killed, may have been damaged, or holds too much. It must be replaced.
  bool needs_replacing() const { return needs_replacing_; }

 private:
  enum class Stage { kUnsent, kPreparing, kRunning };

  // Follows one Execute message to its Done, or to the request for the program.
  absl::StatusOr<internal::Progress> Exchange(Task& task, const Job& job,
                                              std::span<const int> files, Stage& stage);
  v1::Failure ClassifyFailure(const absl::Status& status, Stage stage, const Job& job) const;
  // Compilers report a full disk as an error in the source, or crash.
  void BlameFullDisk(Stage stage, v1::Failure& failure) const;

  const Limits& limits_;
  Process process_;
  Channel channel_;
  // Its standard output and standard error.
  Fd output_;
  Fd errors_;
  // Null without the sandbox.
  std::unique_ptr<sandbox::Supervisor> supervisor_;
  // Where it writes.
  const std::vector<std::filesystem::path> folders_;
  absl::Time stage_began_;
  bool used_ = false;
  bool needs_replacing_ = false;
  bool keeps_buffers_ = false;
};

}  // namespace encke::worker
