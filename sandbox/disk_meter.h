// Keeps account of the disk that a confined process group takes. Private to this folder.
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
// Each status is RESOURCE_EXHAUSTED, and names the limit, if the group has passed one.
class DiskMeter {
 public:
  DiskMeter(pid_t group, Folders folders, const Limits& limits, std::span<const int> exempt);

  // These files are the worker's, and do not count until the next job has ended.
  void Lend(std::span<const int> files);

  // Before a call that may make a file or a process, or that allocates `bytes`.
  absl::Status Reserve(uint64_t bytes);
  // Before a call that sets a file's size, which by itself takes no disk.
  absl::Status Resize(uint64_t bytes);
  // Now and then, while the group runs.
  absl::Status Poll();
  absl::Status EndJob();

  // These are as of the last measurement.
  bool has_children() const { return held_.has_children; }
  bool has_unmeasured() const { return held_.has_unmeasured; }
  bool needs_trimming() const { return needs_trimming_; }
  absl::Time measured_at() const { return measured_at_; }

  const Folders& folders() const { return folders_; }

 private:
  absl::Status Measure();
  absl::Status Check(const Usage& usage) const;
  // The most that any of the disks has lost, to anyone, since `free_`.
  Usage LossSinceMeasured(const std::vector<Usage>& free) const;

  const pid_t group_;
  const Folders folders_;
  const Limits& limits_;
  std::vector<FileId> exempt_;
  std::vector<FileId> lent_;
  std::vector<FileId> lent_before_;

  GroupFiles held_;
  Usage used_;
  std::vector<Usage> free_;
  Usage allowance_;
  bool needs_trimming_ = false;
  absl::Time measured_at_ = absl::InfinitePast();
  absl::Duration measuring_time_;

  // What calls may have added since the last measurement.
  Usage reserved_;
  // A call that was let through may take effect after the next measurement, so only the end of the
  // job resets this.
  bool job_touched_files_ = false;
  // What the folders held when the job began.
  Usage inherited_;
};

}  // namespace encke::sandbox
