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
  // As in internal::Discovery.
  std::string device_key = "0";
  // The files and folders by which the runtime was found.
  std::vector<std::string> runtime;
  const Confinement* confinement = nullptr;

  // The process may write only in `folder`.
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
  // The executor did not have the kernel, and had to ask for its program.
  bool was_cold = false;
  // If the executor did not answer, how long the kernel had been running.
  double unfinished_seconds = 0;
};

// For one thread at a time. The process is killed when the thread that started it ends.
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
    // If unset, the operator's build-time limit applies.
    std::optional<absl::Duration> preparation_timeout;
  };
  // A recall of `task` kills the executor.
  Execution Execute(Task& task, const Job& job);

  // Sends a message that has no answer.
  void Tell(const internal::Execute& message);
  // The sandbox does not let an executor pass descriptors itself.
  Fd CopyDescriptor(int number) const { return process_.CopyDescriptor(number); }
  // Frees these buffers in the device's memory, without waiting.
  void Forget(const std::vector<std::string>& names);
  // Moves a context's arrays to the host's memory, and frees the buffers that jobs have left on the
  // device. Returns whether that succeeded.
  bool Spill();
  absl::Time last_used() const { return stage_began_; }
  bool keeps_buffers() const { return keeps_buffers_; }
  // Whether Spill may free any of the device's memory.
  bool holds_memory() const { return holds_memory_; }

  // Whether the executor has died, was killed or may be corrupted.
  bool is_broken() const { return is_broken_; }
  // Whether it is broken, or holds resources that the next job might lack. Limits are enforced
  // either way, so an executor that has a context's arrays is kept until it is broken.
  bool needs_replacing() const { return is_broken_ || holds_too_much_; }

 private:
  enum class Stage { kUnsent, kPreparing, kRunning };

  // Sends one Execute message, and waits for its Done or for a request for the program.
  absl::StatusOr<internal::Progress> Exchange(Task& task, const Job& job,
                                              std::span<const int> files, Stage& stage);
  v1::Failure ClassifyFailure(const absl::Status& status, Stage stage, const Job& job) const;
  // Reclassifies a failure if the disk is full, which compilers show as a source error or a crash.
  void BlameFullDisk(Stage stage, v1::Failure& failure) const;

  const Limits& limits_;
  Process process_;
  Channel channel_;
  // The files that capture the executor's standard output and standard error.
  Fd output_;
  Fd errors_;
  // Null without the sandbox.
  std::unique_ptr<sandbox::Supervisor> supervisor_;
  // The folders that the executor writes in.
  const std::vector<std::filesystem::path> folders_;
  absl::Time stage_began_;
  bool used_ = false;
  bool is_broken_ = false;
  bool holds_too_much_ = false;
  bool keeps_buffers_ = false;
  bool holds_memory_ = false;
};

}  // namespace encke::worker
