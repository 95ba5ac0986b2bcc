// A context as its client knows it: a checkpoint, and the commands since. Sending both to an empty
// device reproduces the context there, so a recovery and a move are the same thing. It has no I/O
// and no clock.
#pragma once

#include <deque>
#include <limits>
#include <string>

#include "client/internal/contexts/checkpoint.h"
#include "client/internal/contexts/log_entry.h"
#include "proto/launch_times.h"

namespace encke::client {

// Entries are numbered from 0, in the order of their commands.
class ReplayLog {
 public:
  // The log never has more entries than this, nor more bytes than four times the larger of this
  // size and that of the context's arrays, plus one entry. Frees are exempt.
  static constexpr uint64_t kMaxEntries = uint64_t{1} << 18;
  static constexpr uint64_t kBytesUnit = 64 * kMiB;

  struct Options {
    bool compare_reads = true;
    double checkpoint_seconds = 5;
  };
  explicit ReplayLog(const Options& options) : options_(options) {}

  bool IsFull() const;
  void Append(LogEntry entry);
  // The number of the next entry, and of the first that has never ended.
  uint64_t end() const { return first_ + entries_.size(); }
  uint64_t delivered() const { return delivered_; }
  // The revision that the next entry to run for the first time needs.
  uint32_t NextRevision() const;

  // Starts afresh, for an empty device.
  void Rewind();
  // The device that the events which end from now on report.
  void set_device(const std::string& id) { device_ = std::make_shared<const std::string>(id); }
  // What Feed may send.
  struct Bounds {
    uint64_t end = UINT64_MAX;
    uint32_t revision = UINT32_MAX;
    // The entries that have never ended run one launch at a time, up to this number.
    uint64_t single_step_until = 0;
    // Send no more entries, but take a checkpoint after those that were sent.
    bool leaving = false;
    // Seconds on any steady clock.
    double now = 0;
  };
  // Sends as much as the device should have queued, with checkpoints where they are due. Returns
  // whether it has sent anything.
  bool Feed(CommandSink& sink, const Bounds& bounds);
  // Takes the result of the oldest command that was sent. Text that the program has not been shown
  // before is added to `printed`. DATA_LOSS if a read contradicts what the program was given.
  absl::Status Complete(const CommandResult& result, std::string& printed);
  // Has a checkpoint taken after the entries so far. IsSavedAsAsked then becomes true.
  void AskToSave() { save_before_ = end(); }
  bool IsSavedAsAsked() const { return first_ >= std::min(save_before_, end()); }
  // Whether another device could go on without repeating anything that has been sent.
  bool IsSaved() const;

  // The entry that is to blame if one of the next `count` commands that were sent has failed, and
  // whether that is certain.
  struct Blame {
    uint64_t entry;
    bool certain;
  };
  Blame BlameFor(uint32_t count) const;
  // The hash of the kernel that this entry launches. Empty if it is no launch.
  std::string KernelAt(uint64_t number) const;
  // Fails the entries from this number on, which have never ended, and removes them. Allocations
  // with their first values, and frees, stay, since the program still has their handles. Rewind
  // must follow before the next Feed.
  void FailFrom(uint64_t number, const absl::Status& status);
  // Removes, from this number on, the arrays that are allocated and freed again without being used.
  void DropUnusedArrays(uint64_t number);
  // The revision that the entries which may still run need.
  uint32_t LastRevision() const;

  uint64_t checkpoints() const { return checkpoints_; }
  uint64_t size() const { return entries_.size(); }
  uint64_t bytes() const { return bytes_; }
  // The size of the arrays after the last entry.
  uint64_t array_bytes() const { return array_bytes_; }
  uint64_t unsent() const { return end() - cursor_; }
  // Those that have been sent, and have not ended.
  uint64_t queued_launches() const { return queued_launches_; }

 private:
  // A command that was sent.
  struct Sent {
    enum class Purpose : uint8_t { kRestore, kEntry, kCheckpoint };
    Purpose purpose;
    double predicted_seconds = 0;
  };
  // What has been sent since the last checkpoint began.
  struct Progress {
    uint64_t entries = 0;
    uint64_t bytes = 0;
    double seconds = 0;
    bool may_vary = false;
  };

  LogEntry& At(uint64_t number) { return entries_[number - first_]; }
  const LogEntry& At(uint64_t number) const { return entries_[number - first_]; }
  uint64_t BytesUnit() const { return std::max(kBytesUnit, array_bytes_); }
  // Whether the device has less than this part of the work that it may have queued.
  bool HasQueuedLessThan(double part) const;
  bool CheckpointIsDue() const;
  bool NeedsCheckpointBefore(const LogEntry& entry, double now) const;
  void BeginCheckpoint();
  absl::Status CommitIfComplete();
  void Send(const LogEntry& entry, Sent::Purpose purpose, CommandSink& sink);
  void SendNextEntry(CommandSink& sink, const Bounds& bounds);
  absl::Status CompleteEntry(const CommandResult& result, std::string& printed);
  absl::Status CompleteRead(LogEntry& entry, std::span<const char> bytes) const;

  const Options options_;
  Checkpoint checkpoint_;
  std::deque<LogEntry> entries_;
  uint64_t first_ = 0;
  uint64_t delivered_ = 0;
  uint64_t bytes_ = 0;
  uint64_t array_bytes_ = 0;
  uint64_t checkpoints_ = 0;
  uint64_t save_before_ = 0;
  // That of the latest entry that has ended.
  uint32_t delivered_revision_ = 0;

  // The rest describe the present device. Entries before `cursor_` have been sent to it, and those
  // before `completed_` have ended there.
  std::shared_ptr<const std::string> device_;
  uint64_t cursor_ = 0;
  uint64_t completed_ = 0;
  // The commands of a restore or a checkpoint, which go before the next entry.
  std::deque<std::pair<LogEntry, Sent::Purpose>> inserted_;
  std::deque<Sent> sent_;
  double queued_seconds_ = 0;
  uint64_t queued_launches_ = 0;
  Progress progress_;
  // The entry before which the checkpoint that is under way was begun.
  uint64_t boundary_ = 0;
  // When the latest checkpoint began, as in Bounds. The first is always worth its cost.
  double checkpoint_began_ = -std::numeric_limits<double>::infinity();
  schema::LaunchTimes times_;
};

}  // namespace encke::client
