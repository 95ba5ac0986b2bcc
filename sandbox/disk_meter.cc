#include "sandbox/disk_meter.h"

#include <algorithm>

#include "base/clock.h"
#include "base/status.h"

namespace encke::sandbox {
namespace {

// Measuring takes at most a tenth of the time while files change, and otherwise a hundredth.
constexpr int kBusyMeasuringRatio = 10;
constexpr int kQuietMeasuringRatio = 100;
constexpr absl::Duration kQuietMeasuringInterval = absl::Seconds(1);
// A job may add this much even if others have filled the disk since its user's cache was trimmed.
constexpr Usage kMinGrowth = {16 * kMiB, 256};

Usage Sum(const Usage& a, const Usage& b) { return {a.bytes + b.bytes, a.files + b.files}; }

void AppendIds(std::span<const int> files, std::vector<FileId>& ids) {
  for (const int file : files) {
    if (struct stat info{}; fstat(file, &info) == 0) ids.emplace_back(info.st_dev, info.st_ino);
  }
}

}  // namespace

DiskMeter::DiskMeter(pid_t group, Folders folders, const Limits& limits,
                     std::span<const int> exempt)
    : group_(group), folders_(std::move(folders)), limits_(limits), free_(FreeSpace(folders_)) {
  AppendIds(exempt, exempt_);
  Measure().IgnoreError();
  used_at_job_start_ = used_;
}

void DiskMeter::ExemptJobFiles(std::span<const int> files) { AppendIds(files, job_files_); }

absl::Status DiskMeter::Reserve(uint64_t bytes) {
  // Do not charge the group for space that the disk lost while the group could not write.
  if (reserved_.files == 0 && !group_files_.can_write) free_ = FreeSpace(folders_);
  job_touched_files_ = true;
  const Usage wanted = {std::min<uint64_t>(bytes, INT64_MAX), 1};
  reserved_ = Sum(reserved_, wanted);
  if (!Sum(used_, reserved_).Exceeds(allowance_)) return absl::OkStatus();
  ENCKE_TRY(Measure());
  reserved_ = wanted;
  // The call may well make no new file. If it does, the next measurement shows that.
  return Check(Sum(used_, {wanted.bytes, 0}));
}

absl::Status DiskMeter::Resize(uint64_t bytes) {
  ENCKE_TRY(Reserve(0));
  return Check({bytes, 0});
}

absl::Status DiskMeter::Poll() {
  const absl::Duration age = Now() - measured_at_;
  const bool due =
      age > std::max(kQuietMeasuringInterval, kQuietMeasuringRatio * measuring_time_) ||
      (age > kBusyMeasuringRatio * measuring_time_ &&
       (reserved_.files > 0 || group_files_.HasChanged())) ||
      Sum(used_, LossSinceMeasured(FreeSpace(folders_))).Exceeds(allowance_);
  return due ? Measure() : absl::OkStatus();
}

absl::Status DiskMeter::EndJob() {
  const bool due = std::exchange(job_touched_files_, false) || group_files_.HasChanged();
  absl::Status status = due ? Measure() : absl::OkStatus();
  used_at_job_start_ = used_;
  // An executor closes a job's files only after it has answered.
  last_job_files_.swap(job_files_);
  job_files_.clear();
  return status;
}

absl::Status DiskMeter::Measure() {
  const absl::Time start = Now();
  const Usage limit = {limits_.disk_bytes.value(), limits_.disk_files.value()};
  std::set<FileId> exempt;
  for (const auto* ids : {&exempt_, &job_files_, &last_job_files_})
    exempt.insert(ids->begin(), ids->end());

  const bool could_write = std::exchange(reserved_, {}).files > 0 || group_files_.can_write;
  group_files_ = InspectGroup(group_, folders_, exempt);
  Usage used = Sum(MeasureFolders(folders_, limit.files), group_files_.unnamed);
  std::vector<Usage> free = FreeSpace(folders_);
  // A group that holds files of unknown size is charged with all the space that the disk has lost.
  if (group_files_.has_unmeasured) {
    const Usage lost = could_write || group_files_.can_write ? LossSinceMeasured(free) : Usage{};
    used = {std::max(used.bytes, used_.bytes + lost.bytes),
            std::max(used.files, used_.files + lost.files)};
  }
  used_ = used;
  free_ = std::move(free);

  allowance_ = Allowance(limit, used_, free_);
  needs_trimming_ = NeedsTrimming(used_, allowance_);
  const Usage least = Sum(used_at_job_start_, kMinGrowth);
  allowance_ = {std::min(limit.bytes, std::max(allowance_.bytes, least.bytes)),
                std::min(limit.files, std::max(allowance_.files, least.files))};
  measured_at_ = Now();
  measuring_time_ = measured_at_ - start;
  return Check(used_);
}

absl::Status DiskMeter::Check(const Usage& usage) const {
  if (!usage.Exceeds(allowance_)) return absl::OkStatus();
  const bool too_large = usage.bytes > allowance_.bytes;
  const Limit& limit = too_large ? limits_.disk_bytes : limits_.disk_files;
  const std::string what = too_large ? "the job's files take more room than "
                                     : absl::StrCat("the job nests folders ", kMaxFolderDepth,
                                                    " deep, or has more files than ");
  if ((too_large ? usage.bytes : usage.files) > limit.value()) {
    return absl::ResourceExhaustedError(
        absl::StrCat(what, limit.Describe(), ", so it was stopped and its user's cache emptied; ",
                     "write less, or raise that with the worker's --limit"));
  }
  return absl::ResourceExhaustedError(
      absl::StrCat("the job's files take more than half of the room on the worker's disk, which "
                   "comes before ",
                   limit.Describe(), ", so it was stopped and its user's cache emptied; ",
                   "write less, or free some of that disk"));
}

Usage DiskMeter::LossSinceMeasured(const std::vector<Usage>& free) const {
  Usage loss;
  for (size_t disk = 0; disk < free.size(); ++disk) {
    for (const auto amount : {&Usage::bytes, &Usage::files}) {
      const uint64_t before = free_[disk].*amount;
      loss.*amount = std::max(loss.*amount, before - std::min(before, free[disk].*amount));
    }
  }
  return loss;
}

}  // namespace encke::sandbox
