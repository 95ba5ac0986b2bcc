#include "client/internal/contexts/replay_log.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "base/ids.h"
#include "base/status.h"

namespace encke::client {
namespace {

using Kind = LogEntry::Kind;

// A device gets this much work ahead, or else two launches. A move must wait for all of it.
constexpr double kMaxQueuedSeconds = 0.25;
constexpr double kMaxQueuedCommands = 1024;
constexpr double kUntimedLaunchSeconds = kMaxQueuedSeconds / 2;
constexpr uint64_t kMaxUnsentEntries = 16384;

// A checkpoint is cheap if, at this speed, it takes at most a tenth of the time since the last.
constexpr double kCheckpointBytesPerSecond = 2e9;
constexpr double kSecondsPerCommand = 10e-6;
constexpr uint64_t kEntriesForCheapCheckpoint = 8192;
// Kernels that may vary cannot be replayed. So a read is preceded by a checkpoint of up to this
// size, or by a larger one that is cheap.
constexpr uint64_t kSmallStateBytes = 1 * kMiB;

uint64_t BytesOf(const LogEntry& entry) {
  return entry.encoded.size() + (entry.payload ? entry.range.size_bytes : 0);
}

bool IsCheap(uint64_t changed_bytes, double seconds) {
  return static_cast<double>(changed_bytes) / kCheckpointBytesPerSecond <= seconds / 10;
}

}  // namespace

bool ReplayLog::IsFull() const {
  return unsent() >= kMaxUnsentEntries || entries_.size() >= kMaxEntries ||
         bytes_ >= 4 * BytesUnit();
}

void ReplayLog::Append(LogEntry entry) {
  if (entry.kind == Kind::kAllocate) array_bytes_ += entry.range.size_bytes;
  if (entry.kind == Kind::kFree) array_bytes_ -= entry.range.size_bytes;
  bytes_ += BytesOf(entry);
  entries_.push_back(std::move(entry));
}

uint32_t ReplayLog::NextRevision() const {
  const uint64_t next = std::max(cursor_, delivered_);
  return next < end() ? At(next).revision : LastRevision();
}

uint32_t ReplayLog::LastRevision() const {
  return delivered_ < end() ? entries_.back().revision : delivered_revision_;
}

void ReplayLog::Rewind() {
  checkpoint_.Rewind();
  cursor_ = completed_ = first_;
  inserted_.clear();
  sent_.clear();
  queued_seconds_ = 0;
  queued_launches_ = 0;
  progress_ = {};
  times_ = {};
  for (const auto& [memory, saved] : checkpoint_.arrays()) {
    const Range whole{memory, 0, saved.size_bytes};
    inserted_.emplace_back(LogEntry{Kind::kAllocate, whole}, Sent::Purpose::kRestore);
    if (!saved.bytes) continue;
    inserted_.emplace_back(LogEntry{Kind::kWrite, whole, saved.bytes}, Sent::Purpose::kRestore);
  }
}

bool ReplayLog::HasQueuedLessThan(double part) const {
  return static_cast<double>(sent_.size()) < part * kMaxQueuedCommands &&
         (queued_launches_ < 2 || queued_seconds_ < part * kMaxQueuedSeconds);
}

bool ReplayLog::CheckpointIsDue() const {
  if (first_ < save_before_ && cursor_ >= std::min(save_before_, end()))
    return progress_.entries > 0;
  if (progress_.entries >= kMaxEntries / 2 || progress_.bytes >= 2 * BytesUnit()) return true;
  return (progress_.seconds >= options_.checkpoint_seconds ||
          progress_.entries >= kEntriesForCheapCheckpoint) &&
         progress_.entries > 0 && IsCheap(checkpoint_.changed_bytes(), progress_.seconds);
}

bool ReplayLog::NeedsCheckpointBefore(const LogEntry& entry, double now) const {
  const uint64_t changed_bytes = checkpoint_.changed_bytes();
  return entry.kind == Kind::kRead && progress_.may_vary && options_.compare_reads &&
         (changed_bytes <= kSmallStateBytes ||
          IsCheap(changed_bytes, std::max(progress_.seconds, now - checkpoint_began_)));
}

void ReplayLog::BeginCheckpoint() {
  for (const Range& range : checkpoint_.Begin()) {
    inserted_.emplace_back(LogEntry{Kind::kRead, range}, Sent::Purpose::kCheckpoint);
  }
  boundary_ = cursor_;
  progress_ = {};
}

bool ReplayLog::Feed(CommandSink& sink, const Bounds& bounds) {
  // Topping up after every result would send small batches, each of which costs a turn.
  if (!HasQueuedLessThan(0.5)) return false;
  const size_t sent_before = sent_.size();
  while (sink.HasRoom() && HasQueuedLessThan(1)) {
    if (!inserted_.empty()) {
      Send(inserted_.front().first, inserted_.front().second, sink);
      inserted_.pop_front();
      continue;
    }
    const bool has_entry = !bounds.leaving && cursor_ < std::min(end(), bounds.end) &&
                           At(cursor_).revision <= bounds.revision;
    const bool must_save = bounds.leaving
                               ? progress_.entries > 0
                               : has_entry && NeedsCheckpointBefore(At(cursor_), bounds.now);
    if (!checkpoint_.under_way() && (must_save || CheckpointIsDue())) {
      BeginCheckpoint();
      checkpoint_began_ = bounds.now;
      // With nothing to read, it cannot fail.
      CommitIfComplete().IgnoreError();
    } else if (has_entry && !must_save) {
      SendNextEntry(sink, bounds);
    } else {
      break;
    }
  }
  return sent_.size() > sent_before;
}

void ReplayLog::SendNextEntry(CommandSink& sink, const Bounds& bounds) {
  // What a slice prints is shown either whole or not at all.
  if (cursor_ == delivered_ && completed_ < cursor_) sink.EndBatch();
  sink.SetSingleStep(cursor_ >= delivered_ && cursor_ < bounds.single_step_until);
  const LogEntry& entry = At(cursor_++);
  if (entry.prints_to_event) sink.EndBatch();
  Send(entry, Sent::Purpose::kEntry, sink);
  if (entry.prints_to_event) sink.EndBatch();
  if (entry.event) ++entry.event->attempts;
  if (entry.kind == Kind::kAllocate) checkpoint_.NoteAllocated(entry.range);
  if (entry.kind == Kind::kFree) checkpoint_.NoteFreed(entry.range.memory);
  if (entry.kind == Kind::kWrite) checkpoint_.NoteWritten(entry.range);
  for (const Range& range : entry.written) checkpoint_.NoteWritten(range);
  ++progress_.entries;
  progress_.bytes += BytesOf(entry);
  progress_.seconds += kSecondsPerCommand;
  progress_.may_vary |= entry.may_vary;
}

void ReplayLog::Send(const LogEntry& entry, Sent::Purpose purpose, CommandSink& sink) {
  Sent& sent = sent_.emplace_back(Sent{purpose});
  if (entry.kind == Kind::kWrite) return sink.Write(entry.range, entry.payload);
  if (entry.kind == Kind::kRead) return sink.Read(entry.range);
  if (entry.kind == Kind::kBuild) return sink.Ask(entry.encoded);
  if (entry.kind == Kind::kLaunch) {
    sent.predicted_seconds = times_.Find(entry.time_key).value_or(kUntimedLaunchSeconds);
    queued_seconds_ += sent.predicted_seconds;
    ++queued_launches_;
  }
  if (!entry.encoded.empty()) return sink.Add(entry.encoded, entry.kind == Kind::kLaunch);
  v1::Command command;
  if (entry.kind == Kind::kAllocate) entry.range.CopyTo(*command.mutable_allocate());
  if (entry.kind == Kind::kFree) command.set_free(entry.range.memory);
  sink.Add(command.SerializeAsString(), /*is_launch=*/false);
}

absl::Status ReplayLog::Complete(const CommandResult& result, std::string& printed) {
  const Sent sent = sent_.front();
  sent_.pop_front();
  queued_seconds_ -= sent.predicted_seconds;
  if (sent.purpose == Sent::Purpose::kEntry) ENCKE_TRY(CompleteEntry(result, printed));
  if (sent.purpose == Sent::Purpose::kCheckpoint) ENCKE_TRY(checkpoint_.AddRead(result));
  return CommitIfComplete();
}

absl::Status ReplayLog::CompleteEntry(const CommandResult& result, std::string& printed) {
  LogEntry& entry = At(completed_);
  if (entry.kind == Kind::kRead) ENCKE_TRY(CompleteRead(entry, result.read()));
  if (entry.kind == Kind::kLaunch) {
    --queued_launches_;
    times_.Note(entry.time_key, result.seconds());
    progress_.seconds += result.seconds();
  }
  if (completed_++ < delivered_) return absl::OkStatus();
  ++delivered_;
  delivered_revision_ = entry.revision;
  (entry.prints_to_event ? entry.event->printed : printed) += result.printed;
  if (const std::shared_ptr<EventState> event = std::exchange(entry.event, nullptr)) {
    event->outcome = absl::OkStatus();
    event->device = device_;
    event->seen = result.seen;
    if (entry.kind == Kind::kBuild) event->answer = result.data[0];
    if (entry.kind == Kind::kLaunch) event->times = {result.start_ns, result.end_ns};
  }
  return absl::OkStatus();
}

absl::Status ReplayLog::CompleteRead(LogEntry& entry, std::span<const char> bytes) const {
  std::string digest = options_.compare_reads ? Digest({bytes.data(), bytes.size()}) : "";
  if (completed_ == delivered_) {
    CopyBytes(bytes, {std::exchange(entry.destination, nullptr).get(), bytes.size()});
    entry.digest = std::move(digest);
  } else if (digest != entry.digest) {
    return absl::DataLossError(absl::StrCat(
        "the context lost its device, and its replay gave other values than a read of ",
        bytes.size(), " bytes had already given the program. A kernel has a race or uses atomics, ",
        "or the new device rounds differently; run the program again, or allow that with ",
        "`--replay approximate` or Replay::kApproximate"));
  }
  return absl::OkStatus();
}

absl::Status ReplayLog::CommitIfComplete() {
  if (!checkpoint_.under_way() || !checkpoint_.has_all_reads() || completed_ < boundary_) {
    return absl::OkStatus();
  }
  ENCKE_TRY(checkpoint_.Commit());
  ++checkpoints_;
  for (; first_ < boundary_; ++first_) {
    bytes_ -= BytesOf(entries_.front());
    entries_.pop_front();
  }
  return absl::OkStatus();
}

bool ReplayLog::IsSaved() const { return cursor_ == first_; }

ReplayLog::Blame ReplayLog::BlameFor(uint32_t count) const {
  std::optional<uint64_t> launch;
  uint64_t number = completed_;
  for (size_t i = 0; i < std::min<size_t>(count, sent_.size()); ++i) {
    if (sent_[i].purpose != Sent::Purpose::kEntry) continue;
    if (At(number).kind == Kind::kLaunch) {
      if (launch) return {std::max(*launch, delivered_), false};
      launch = number;
    }
    ++number;
  }
  return {std::max(launch.value_or(completed_), delivered_), true};
}

std::string ReplayLog::KernelAt(uint64_t number) const {
  v1::Command command;
  return number < end() && command.ParseFromString(At(number).encoded) ? command.launch().kernel()
                                                                       : "";
}

void ReplayLog::FailFrom(uint64_t number, const absl::Status& status) {
  const uint32_t revision = number > delivered_ ? At(number - 1).revision : delivered_revision_;
  const auto from = entries_.begin() + static_cast<ptrdiff_t>(number - first_);
  const auto fails = [&](LogEntry& entry) {
    entry.revision = revision;
    if (entry.kind == Kind::kAllocate || entry.kind == Kind::kFree || entry.initializes)
      return false;
    entry.event->outcome = status;
    bytes_ -= BytesOf(entry);
    return true;
  };
  entries_.erase(std::remove_if(from, entries_.end(), fails), entries_.end());
  cursor_ = std::min(cursor_, number);
}

void ReplayLog::DropUnusedArrays(uint64_t number) {
  const auto from = entries_.begin() + static_cast<ptrdiff_t>(number - first_);
  absl::flat_hash_set<uint64_t> allocated;
  absl::flat_hash_set<uint64_t> unused;
  for (auto entry = from; entry != entries_.end(); ++entry) {
    const uint64_t memory = entry->range.memory;
    if (entry->kind == Kind::kAllocate) allocated.insert(memory);
    if (entry->kind == Kind::kFree && allocated.contains(memory)) unused.insert(memory);
  }
  const auto is_unused = [&](const LogEntry& entry) {
    if (!unused.contains(entry.range.memory)) return false;
    bytes_ -= BytesOf(entry);
    return true;
  };
  entries_.erase(std::remove_if(from, entries_.end(), is_unused), entries_.end());
}

}  // namespace encke::client
