// The client's copy of a context's arrays at one command boundary, and what has changed since.
#pragma once

#include <optional>
#include <vector>

#include "absl/container/btree_map.h"
#include "client/internal/contexts/command_sink.h"

namespace encke::client {

// It follows the commands that are sent on one connection. A checkpoint reads, for each array, only
// the part from its first changed byte to its last.
class Checkpoint {
 public:
  struct Saved {
    uint64_t size_bytes = 0;
    // Null while the array holds only zeros.
    HostBytesPtr bytes;
  };
  using Arrays = absl::btree_map<uint64_t, Saved>;

  // The arrays of the latest complete checkpoint.
  const Arrays& arrays() const { return saved_; }
  // A new connection starts from those. A checkpoint that was under way is dropped.
  void Rewind();

  void NoteAllocated(const Range& array) { live_[array.memory] = {array.size_bytes}; }
  void NoteFreed(uint64_t memory);
  void NoteWritten(const Range& range);
  // What a checkpoint would have to read now.
  uint64_t changed_bytes() const { return changed_bytes_; }

  // Starts a checkpoint after the commands noted so far, and returns the reads that it needs.
  std::vector<Range> Begin();
  bool under_way() const { return next_.has_value(); }
  // Takes the results of those reads, in order.
  absl::Status AddRead(const CommandResult& result);
  bool has_all_reads() const { return next_->reads_done == next_->parts.size(); }
  // All or nothing, so that the loss of a worker never leaves a mix of two checkpoints.
  absl::Status Commit();

 private:
  struct Live {
    uint64_t size_bytes = 0;
    // The changed bytes are in [begin, end).
    uint64_t begin = 0;
    uint64_t end = 0;
  };
  struct Next {
    Arrays arrays;
    std::vector<std::pair<Range, HostBytesPtr>> parts;
    size_t reads_done = 0;
  };

  Arrays saved_;
  absl::btree_map<uint64_t, Live> live_;
  uint64_t changed_bytes_ = 0;
  std::optional<Next> next_;
};

}  // namespace encke::client
