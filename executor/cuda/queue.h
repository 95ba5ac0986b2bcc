// Queues commands on a GPU. Kernels run on the default stream and copies on another, and each waits
// for the other only where they touch the same memory.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "executor/backend.h"
#include "executor/cuda/copier.h"
#include "executor/cuda/device_memory.h"

namespace encke::cuda {

class Queue final : public executor::Queue {
 public:
  explicit Queue(const Driver& driver) : driver_(driver) {}
  absl::Status Open();

  absl::Status Write(const executor::View& to, std::span<const char> bytes) override;
  absl::Status Read(const executor::View& from, std::span<char> bytes) override;
  absl::Status Copy(const executor::View& from, const executor::View& to) override;
  absl::Status CopyRectangle(const executor::View& from, const executor::View& to,
                             const v1::Command::CopyRectangle& copy) override;
  absl::Status Fill(const executor::View& to, std::span<const char> pattern) override;
  absl::StatusOr<executor::Launcher*> Prepare(const executor::Schedule& schedule,
                                              std::span<const executor::KernelBuffer> buffers,
                                              bool timed) override;
  void WaitForAllBut(size_t launches) override;
  absl::Status Wait() override;
  absl::StatusOr<executor::RunTimes> Finish() override;

  // Calls `launch`, which queues one kernel on these slots' buffers.
  absl::Status Enqueue(const executor::Slots& slots,
                       std::span<const executor::KernelBuffer> buffers, bool timed,
                       absl::FunctionRef<absl::Status()> launch);

 private:
  absl::StatusOr<EventHandle> MakeEvent(int flags) const;
  // Makes the next copy wait for the launches that it depends on.
  absl::Status OrderCopy(const executor::View& view, bool written);
  absl::Status FinishDownloadsOf(const Block& block);
  // Records a timed event on the default stream.
  absl::Status Mark();
  absl::StatusOr<double> SecondsBetween(size_t first_mark, size_t second_mark) const;
  absl::Status CollectTimes();

  const Driver& driver_;
  Copier copier_{driver_};
  // By which one stream waits for the other.
  EventHandle order_{nullptr, nullptr};
  // Launches and copies are numbered from 1. Each stream is ordered after this many of the other's.
  uint64_t launches_ = 0;
  uint64_t copies_ = 0;
  uint64_t launches_awaited_ = 0;
  uint64_t copies_awaited_ = 0;
  // The latest copy at the time when no download was left unfinished.
  uint64_t downloaded_ = 0;

  // Since the last Wait: the blocks in use, which must not be reused yet, and the marks. The first
  // mark precedes all the launches. `timed_` has the mark before each timed launch.
  std::vector<executor::MemoryPtr> in_use_;
  std::vector<EventHandle> marks_;
  size_t marks_used_ = 0;
  std::vector<size_t> timed_;

  // Since the last Finish.
  std::vector<std::unique_ptr<executor::Launcher>> launchers_;
  std::optional<absl::Time> began_;
  executor::RunTimes times_;
};

}  // namespace encke::cuda
