// Starts and supervises child processes, and reads this process's environment and installation.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/fd.h"

namespace encke {

struct Command {
  std::filesystem::path program;
  std::vector<std::string> arguments;
  // Added to this process's environment.
  std::map<std::string, std::string> environment;
  // Maps the child's descriptor numbers to ours. Standard input is /dev/null unless given.
  std::map<int, int> descriptors;
  // If set, the child inherits only the variables whose names match one of these shell patterns.
  std::optional<std::vector<std::string>> inherited;
  // Blocks SIGTERM, SIGINT and SIGHUP in the child. Slurm and `pkill` send those to every process
  // of a daemon, which needs its helpers until it has finished its work.
  bool is_helper = false;
};

struct Exit {
  std::optional<int> code;
  std::optional<int> signal;

  // "exited with status 1", or "was killed by SIGSEGV (Segmentation fault)".
  std::string Describe() const;
};

// A descriptor that is readable once this child has ended. Invalid, with errno set, on failure.
Fd WatchExit(pid_t child);

// A child in a process group of its own, so that a terminal's Ctrl-C does not reach it.
// Destruction kills the group and reaps the child.
class Process {
 public:
  static absl::StatusOr<Process> Start(const Command& command);
  Process(Process&&) = default;
  ~Process();

  pid_t id() const { return pid_; }

  // Safe from any thread.
  void Signal(int number) const;
  // A duplicate of one of the child's descriptors. Invalid if the system does not allow that.
  Fd CopyDescriptor(int number) const;
  absl::StatusOr<Exit> Wait(absl::Time deadline) const;

 private:
  Process(pid_t pid, Fd handle) : pid_(pid), handle_(std::move(handle)) {}

  pid_t pid_;
  Fd handle_;
};

// The value of an environment variable, which is empty if the variable is not set.
std::string GetEnv(const std::string& name);

std::string HostName();

// The folder above the running program's own, which holds bin/ and libexec/.
std::filesystem::path InstallPrefix();

// One of the programs in libexec/encke.
std::filesystem::path HelperProgram(const std::string& name);

// Lifts the soft limits on open files and on locked memory to the hard ones.
void RaiseSoftLimits();

// Makes Linux kill this process when the thread that started it ends.
void DieWithParent();

}  // namespace encke
