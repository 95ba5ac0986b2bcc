// Measures the disk usage of a confined process group against its limits. Private to this folder.
#pragma once

#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/limits.h"
#include "sandbox/folders.h"
#include "sandbox/process_group.h"

namespace encke::sandbox {

// A measurement walks the folders and /proc, which takes milliseconds. So it is made only when
// something may have changed, and never for a job that has touched no file.
//
// A method returns RESOURCE_EXHAUSTED, naming the limit, if the group has exceeded one.
class DiskMeter {
 public:
  DiskMeter(pid_t group, Folders folders, const Limits& limits, std::span<const int> exempt);

  // These files belong to the worker. They are not counted during this job or the next.
  void ExemptJobFiles(std::span<const int> files);

  // Call before a system call that may create a file or a process, or that allocates `bytes`.
  absl::Status Reserve(uint64_t bytes);
  // Call before a system call that sets a file's size, which by itself takes no disk.
  absl::Status Resize(uint64_t bytes);
  // Call periodically while the group runs.
  absl::Status Poll();
  absl::Status EndJob();

  // These are as of the last measurement.
  bool has_children() const { return group_files_.has_children; }
  bool has_unmeasured() const { return group_files_.has_unmeasured; }
  bool needs_trimming() const { return needs_trimming_; }
  absl::Time measured_at() const { return measured_at_; }

  const Folders& folders() const { return folders_; }

 private:
  absl::Status Measure();
  absl::Status Check(const Usage& usage) const;
  // The largest drop in free space on any of the disks since `free_`, whoever caused it.
  Usage LossSinceMeasured(const std::vector<Usage>& free) const;

  const pid_t group_;
  const Folders folders_;
  const Limits& limits_;
  std::vector<FileId> exempt_;
  std::vector<FileId> job_files_;
  std::vector<FileId> last_job_files_;

  GroupFiles group_files_;
  Usage used_;
  std::vector<Usage> free_;
  Usage allowance_;
  bool needs_trimming_ = false;
  absl::Time measured_at_ = absl::InfinitePast();
  absl::Duration measuring_time_;

  // What system calls may have added since the last measurement.
  Usage reserved_;
  // Only the end of a job resets this: an allowed call may take effect after the next measurement.
  bool job_touched_files_ = false;
  Usage used_at_job_start_;
};

}  // namespace encke::sandbox
