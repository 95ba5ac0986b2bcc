#include "client/internal/contexts/checkpoint.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/status.h"

namespace encke::client {
namespace {

// More arrays than this are kept on the heap, so that their descriptors cannot run out.
constexpr size_t kMaxArraysInFiles = 24;

}  // namespace

void Checkpoint::Rewind() {
  next_.reset();
  live_.clear();
  changed_bytes_ = 0;
  for (const auto& [memory, saved] : saved_) live_[memory] = {saved.size_bytes};
}

void Checkpoint::NoteFreed(uint64_t memory) {
  const Live freed = live_.extract(memory).mapped();
  changed_bytes_ -= freed.end - freed.begin;
}

void Checkpoint::NoteWritten(const Range& range) {
  Live& array = live_.at(range.memory);
  changed_bytes_ -= array.end - array.begin;
  array.begin = array.end == 0 ? range.offset : std::min(array.begin, range.offset);
  array.end = std::max(array.end, range.offset + range.size_bytes);
  changed_bytes_ += array.end - array.begin;
}

std::vector<Range> Checkpoint::Begin() {
  Next& next = next_.emplace();
  std::vector<Range> reads;
  for (auto& [memory, array] : live_) {
    const auto saved = saved_.find(memory);
    next.arrays[memory] = {array.size_bytes, saved == saved_.end() ? nullptr : saved->second.bytes};
    if (array.end == 0) continue;
    reads.push_back({memory, array.begin, array.end - array.begin});
    next.parts.emplace_back(reads.back(), nullptr);
    array.begin = array.end = 0;
  }
  changed_bytes_ = 0;
  return reads;
}

absl::Status Checkpoint::AddRead(const CommandResult& result) {
  HostBytesPtr& part = next_->parts[next_->reads_done++].second;
  if (result.large && next_->arrays.size() <= kMaxArraysInFiles) {
    part = result.large;
    return absl::OkStatus();
  }
  ENCKE_ASSIGN(part, HostBytes::OnHeap(result.read().size()));
  CopyBytesTo(result.read(), part->bytes().data());
  return absl::OkStatus();
}

absl::Status Checkpoint::Commit() {
  // Allocate first, since that may fail.
  for (const auto& [range, part] : next_->parts) {
    Saved& array = next_->arrays.at(range.memory);
    if (range.size_bytes == array.size_bytes) {
      array.bytes = part;
    } else if (!array.bytes) {
      ENCKE_ASSIGN(array.bytes, HostBytes::OnHeap(array.size_bytes));
    }
  }
  for (const auto& [range, part] : next_->parts) {
    const HostBytesPtr& whole = next_->arrays.at(range.memory).bytes;
    if (whole != part) CopyBytesTo(part->bytes(), whole->bytes().data() + range.offset);
  }
  saved_ = std::move(next_->arrays);
  next_.reset();
  return absl::OkStatus();
}

}  // namespace encke::client
