// Holds a confined process, and all that it starts, to the limits tasks, disk-bytes and disk-files.
//
// Linux's own limits do not serve. RLIMIT_NPROC counts all of a Unix user's tasks and spares root,
// and cgroups, quotas and mounts need a privilege or an operator's help.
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

// In the confined process, before Confine. It does nothing if there is no supervisor.
void AcceptSupervision();

// It kills the process's group when that passes a limit, when the process ends, when the supervisor
// is destroyed, and when the supervisor's own process dies. Safe from any thread.
class Supervisor {
 public:
  struct Subject {
    // A child that leads its process group, and that is not reaped before the supervisor has gone.
    pid_t id;
    // The other end of its kSupervisorSocket.
    Channel channel;
    Folders folders;
    // Files of a fixed size that it was given for life. They do not count.
    std::span<const int> exempt;
  };
  static absl::StatusOr<std::unique_ptr<Supervisor>> Start(Subject subject, const Limits& limits);
  Supervisor(Subject subject, const Limits& limits, Fd ended, Fd stop,
             std::array<Fd, 2> kill_switch);
  ~Supervisor();

  // These files belong to the job that is about to be sent, and do not count.
  void Lend(std::span<const int> files);

  struct Verdict {
    // Names the limit, if the group has been killed for passing one.
    absl::Status breach;
    // The job has left processes behind, or so many files that the next might lack room.
    bool needs_replacing = false;
  };
  Verdict EndJob();

 private:
  void Run();
  // These need the mutex.
  void Answer(const Fd& listener);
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
  // No fewer than there are: tasks are counted as they start, and afresh at the limit.
  uint64_t tasks_ = 1;
  absl::Duration processor_time_;
  absl::Time last_ran_ = absl::InfinitePast();
  absl::Status breach_;

  std::jthread thread_;
};

}  // namespace encke::sandbox
