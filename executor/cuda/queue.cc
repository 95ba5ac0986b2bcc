#include "executor/cuda/queue.h"

#include <algorithm>

#include "base/clock.h"
#include "base/status.h"
#include "executor/cuda/kernel.h"

namespace encke::cuda {
namespace {

using executor::View;

constexpr char kOrdering[] = "ordering copies and kernels";
constexpr char kTiming[] = "timing the run";

}  // namespace

absl::StatusOr<EventHandle> Queue::MakeEvent(int flags) const {
  CUevent_st* event = nullptr;
  ENCKE_TRY(driver_.Check(driver_.event_create(&event, flags), "making an event"));
  return EventHandle(event, driver_.event_destroy);
}

absl::Status Queue::Open() {
  ENCKE_ASSIGN(order_, MakeEvent(kEventUntimed));
  return copier_.Open();
}

absl::Status Queue::FinishDownloadsOf(const Block& block) {
  if (block.last_download <= downloaded_) return absl::OkStatus();
  downloaded_ = copies_;
  return copier_.FinishDownloads();
}

absl::Status Queue::OrderCopy(const View& view, bool written) {
  if (!began_) began_ = Now();
  Block& block = Block::Of(view);
  if (written) ENCKE_TRY(FinishDownloadsOf(block));
  if ((written ? block.last_launch : block.last_writing_launch) > launches_awaited_) {
    ENCKE_TRY(driver_.Check(driver_.event_record(order_.get(), nullptr), kOrdering));
    ENCKE_TRY(driver_.Check(driver_.stream_wait(copier_.stream(), order_.get(), 0), kOrdering));
    launches_awaited_ = launches_;
  }
  block.last_copy = ++copies_;
  if (written) block.last_writing_copy = copies_;
  in_use_.push_back(view.memory);
  return absl::OkStatus();
}

absl::Status Queue::Write(const View& to, std::span<const char> bytes) {
  ENCKE_TRY(OrderCopy(to, /*written=*/true));
  return copier_.Upload(AddressOf(to), bytes);
}

absl::Status Queue::Read(const View& from, std::span<char> bytes) {
  ENCKE_TRY(OrderCopy(from, /*written=*/false));
  Block::Of(from).last_download = copies_;
  return copier_.BeginDownload(AddressOf(from), bytes);
}

absl::Status Queue::Copy(const View& from, const View& to) {
  ENCKE_TRY(OrderCopy(from, /*written=*/false));
  ENCKE_TRY(OrderCopy(to, /*written=*/true));
  return copier_.Copy(AddressOf(from), AddressOf(to), to.size_bytes);
}

absl::Status Queue::CopyRectangle(const View& from, const View& to,
                                  const v1::Command::CopyRectangle& copy) {
  ENCKE_TRY(OrderCopy(from, /*written=*/false));
  ENCKE_TRY(OrderCopy(to, /*written=*/true));
  for (uint64_t slice = 0; slice < copy.slices(); ++slice) {
    for (uint64_t row = 0; row < copy.rows(); ++row) {
      const auto start = [&](const v1::Command::CopyRectangle::Side& side) {
        return slice * side.slice_pitch() + row * side.row_pitch();
      };
      ENCKE_TRY(copier_.Copy(AddressOf(from) + start(copy.from()), AddressOf(to) + start(copy.to()),
                             copy.row_bytes()));
    }
  }
  return absl::OkStatus();
}

absl::Status Queue::Fill(const View& to, std::span<const char> pattern) {
  ENCKE_TRY(OrderCopy(to, /*written=*/true));
  return copier_.Fill(AddressOf(to), to.size_bytes, pattern);
}

absl::StatusOr<executor::Launcher*> Queue::Prepare(
    const executor::Schedule& schedule, std::span<const executor::KernelBuffer> /*buffers*/,
    bool timed) {
  if (!began_) began_ = Now();
  ENCKE_ASSIGN(auto launcher, MakeLauncher(*this, schedule, timed));
  return launchers_.emplace_back(std::move(launcher)).get();
}

absl::Status Queue::Enqueue(const executor::Slots& slots,
                            std::span<const executor::KernelBuffer> buffers, bool timed,
                            absl::FunctionRef<absl::Status()> launch) {
  ++launches_;
  bool needs_copies = false;
  for (const std::optional<uint32_t> slot : slots) {
    if (!slot || !buffers[*slot].view.memory) continue;
    const auto& [view, written] = buffers[*slot];
    Block& block = Block::Of(view);
    if (written) ENCKE_TRY(FinishDownloadsOf(block));
    needs_copies |= (written ? block.last_copy : block.last_writing_copy) > copies_awaited_;
    if (block.last_launch <= launches_awaited_) in_use_.push_back(view.memory);
    block.last_launch = launches_;
    if (written) block.last_writing_launch = launches_;
  }
  if (needs_copies) {
    ENCKE_TRY(driver_.Check(driver_.event_record(order_.get(), copier_.stream()), kOrdering));
    ENCKE_TRY(driver_.Check(driver_.stream_wait(nullptr, order_.get(), 0), kOrdering));
    copies_awaited_ = copies_;
  }
  if (timed || marks_used_ == 0) ENCKE_TRY(Mark());
  ENCKE_TRY(launch());
  if (!timed) return absl::OkStatus();
  timed_.push_back(marks_used_ - 1);
  return Mark();
}

absl::Status Queue::Mark() {
  if (marks_used_ == marks_.size()) {
    ENCKE_ASSIGN(EventHandle event, MakeEvent(kEventDefault));
    marks_.push_back(std::move(event));
  }
  return driver_.Check(driver_.event_record(marks_[marks_used_++].get(), nullptr), kTiming);
}

absl::StatusOr<double> Queue::SecondsBetween(size_t first_mark, size_t second_mark) const {
  float milliseconds = 0;
  ENCKE_TRY(driver_.Check(
      driver_.event_elapsed_ms(&milliseconds, marks_[first_mark].get(), marks_[second_mark].get()),
      kTiming));
  return milliseconds * 1e-3;
}

// CUDA has only differences of times, so they are counted back from the host's clock.
absl::Status Queue::CollectTimes() {
  if (marks_used_ == 0) return absl::OkStatus();
  ENCKE_ASSIGN(const double seconds, SecondsBetween(0, marks_used_ - 1));
  times_.run_seconds += seconds;
  const absl::Time first = Now() - absl::Seconds(seconds);
  for (const size_t mark : timed_) {
    ENCKE_ASSIGN(const double start, SecondsBetween(0, mark));
    ENCKE_ASSIGN(const double length, SecondsBetween(mark, mark + 1));
    const uint64_t start_ns = absl::ToUnixNanos(first + absl::Seconds(start));
    times_.launches.push_back({start_ns, start_ns + static_cast<uint64_t>(length * 1e9)});
  }
  return absl::OkStatus();
}

void Queue::WaitForAllBut(size_t launches) {
  if (timed_.size() <= launches) return;
  driver_.event_synchronize(marks_[timed_[timed_.size() - launches - 1] + 1].get());
}

absl::Status Queue::Wait() {
  absl::Status queued = marks_used_ > 0 ? Mark() : absl::OkStatus();
  // Downloads go on while the later kernels run.
  queued.Update(copier_.FinishDownloads());
  // This wait also writes out what the kernel printed, a failed assertion included.
  absl::Status status = driver_.Check(driver_.context_synchronize(), "running the kernel");
  status.Update(queued);
  if (status.ok()) status = CollectTimes();
  launches_awaited_ = launches_;
  copies_awaited_ = downloaded_ = copies_;
  in_use_.clear();
  timed_.clear();
  marks_used_ = 0;
  return status;
}

absl::StatusOr<executor::RunTimes> Queue::Finish() {
  const absl::Status status = Wait();
  launchers_.clear();
  executor::RunTimes times = std::exchange(times_, {});
  // A copy to the GPU may return before it has ended, so it cannot be timed alone.
  const absl::Time began = std::exchange(began_, std::nullopt).value_or(Now());
  times.transfer_seconds = std::max(0.0, SecondsSince(began) - times.run_seconds);
  ENCKE_TRY(status);
  return times;
}

}  // namespace encke::cuda
