// Enforces the limits tasks, disk-bytes and disk-files on a confined process and its descendants.
//
// Linux's own limits are not enough. RLIMIT_NPROC counts all of a Unix user's tasks and exempts
// root, and cgroups, quotas and mounts need a privilege or an operator's help.
#pragma once

#include <sys/types.h>

#include <array>
#include <memory>
#include <mutex>
#include <span>
#include <thread>

#include "absl/status/statusor.h"
#include "base/channel.h"
#include "base/limits.h"
#include "sandbox/disk_meter.h"

namespace encke::sandbox {

// The descriptor on which a confined process finds its supervisor.
inline constexpr int kSupervisorSocket = 4;

// Call in the confined process, before Confine. Does nothing if there is no supervisor.
void AcceptSupervision();

// Kills the process group when the group exceeds a limit, when its leader exits, when the
// supervisor is destroyed, and when the supervisor's own process dies. Thread-safe.
class Supervisor {
 public:
  struct Subject {
    // A child that leads its process group. It must not be reaped while the supervisor exists.
    pid_t id;
    // The other end of the child's kSupervisorSocket.
    Channel channel;
    Folders folders;
    // Files of a fixed size that the child holds for its whole life. They are not counted.
    std::span<const int> exempt;
  };
  static absl::StatusOr<std::unique_ptr<Supervisor>> Start(Subject subject, const Limits& limits);
  Supervisor(Subject subject, const Limits& limits, Fd ended, Fd stop,
             std::array<Fd, 2> kill_switch);
  ~Supervisor();

  // These files belong to the job that is about to be sent, and are not counted.
  void ExemptJobFiles(std::span<const int> files);

  struct JobOutcome {
    // Names the limit, if the group has been killed for passing one.
    absl::Status breach;
    // The job has left processes behind, or so many files that the next might lack room.
    bool needs_replacing = false;
  };
  JobOutcome EndJob();

 private:
  void Run();
  // These need the mutex.
  void HandleNotification(const Fd& listener);
  // Returns whether the group may be running.
  bool Poll(bool lacks_listener);
  void EnforceTasks(uint64_t starting);
  void EnforceDisk(const absl::Status& status);

  const pid_t group_;
  const Limits& limits_;
  Channel channel_;
  const Fd ended_;
  const Fd stop_;
  const std::array<Fd, 2> kill_switch_;

  std::mutex mutex_;
  DiskMeter disk_;
  // An upper bound: it grows as tasks start, and is recounted only when it passes the limit.
  uint64_t tasks_ = 1;
  absl::Duration processor_time_;
  absl::Time last_ran_ = absl::InfinitePast();
  absl::Status breach_;

  std::jthread thread_;
};

}  // namespace encke::sandbox
