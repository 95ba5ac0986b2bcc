#include "broker/access/output_budget.h"

#include <algorithm>

#include "base/clock.h"
#include "base/disk.h"
#include "base/status.h"

namespace encke::broker {
namespace {

// This equals the space that DiskStore leaves free.
constexpr uint64_t kDiskMarginBytes = 64 * kMiB;
// Fetched results are deleted while less than this is free, so that they seldom cause a refusal.
constexpr uint64_t kTargetFreeDiskBytes = 1 * kGiB;
constexpr absl::Duration kPollDiskEvery = absl::Seconds(1);
// A check is cached, so that a stream of short jobs does not cost a system call each.
constexpr absl::Duration kDiskCheckValidFor = absl::Milliseconds(10);

constexpr char kFetchOrForget[] =
    "fetch finished jobs with `encke wait --out`, or free them with `encke forget`";

}  // namespace

// A small output counts twice: it is in the tuple store, and again in the spill file.
uint64_t OutputBudget::DiskBytesFor(const OutputBytes& more) {
  const UserQuotas::Amounts& all = quotas_.Total();
  return all.due_large_bytes + more.large + 2 * (all.due_small_bytes + more.small);
}

absl::Status OutputBudget::CheckDisk() {
  const absl::Time now = Now();
  if (folder_.empty() || now < disk_ok_until_) return absl::OkStatus();
  if (const absl::Status room = CheckDiskRoom(folder_); !room.ok()) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the broker takes no new jobs: ", room.message(), ", or ", kFetchOrForget));
  }
  disk_ok_until_ = now + kDiskCheckValidFor;
  return absl::OkStatus();
}

absl::Status OutputBudget::CheckRoom(const v1::Request& request) {
  // With SQLite every job writes to the disk, and would use up the store's reserve.
  const bool store_is_on_disk = !space_.spilled_counts_toward_capacity();
  if (request.staged() || store_is_on_disk) ENCKE_TRY(CheckDisk());
  if (!request.staged()) return absl::OkStatus();
  const OutputBytes outputs = OutputBytesOf(request.call());
  const uint64_t space_bytes = space_.bytes() + quotas_.Total().due_small_bytes + outputs.small;
  if (space_.spilled_counts_toward_capacity() && space_bytes > space_.capacity_bytes()) {
    return absl::ResourceExhaustedError(
        absl::StrCat("with the outputs that are due, the pool would pass its limit of ",
                     FormatBytes(space_.capacity_bytes()), " of tuples; ", kFetchOrForget));
  }
  std::error_code error;
  const std::filesystem::space_info disk = std::filesystem::space(folder_, error);
  if (error) return absl::OkStatus();
  const uint64_t due_bytes = DiskBytesFor(outputs);
  const uint64_t margin_bytes =
      outputs.large > 0 ? kDiskMarginBytes : std::min(kDiskMarginBytes, disk.capacity / 4);
  if (due_bytes + margin_bytes <= disk.available) return absl::OkStatus();
  // A job that could never fit is no reason to forget anything.
  if (due_bytes < disk.capacity) retention_.FreeDisk(due_bytes + margin_bytes - disk.available);
  return absl::ResourceExhaustedError(absl::StrCat(
      "the broker's disk has no room for this job's outputs: ", FormatBytes(disk.available),
      " is free in ", folder_.string(), ", of which ", FormatBytes(margin_bytes),
      " must stay so, and the outputs that are due would take ", FormatBytes(due_bytes), "; ",
      kFetchOrForget, ", or make room on that disk"));
}

void OutputBudget::Turn(absl::Time now) {
  if (now < next_poll_) return;
  next_poll_ = now + kPollDiskEvery;
  std::error_code error;
  const std::filesystem::space_info disk = std::filesystem::space(folder_, error);
  if (error) return;
  const uint64_t wanted_bytes =
      DiskBytesFor({}) + std::min(kTargetFreeDiskBytes, disk.capacity / 2);
  retention_.FreeDisk(wanted_bytes - std::min(wanted_bytes, disk.available));
}

}  // namespace encke::broker
