// A handle to a buffer that is stored in the pool, and the options for moving one.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/time/time.h"

namespace encke::client {

class BufferState;

// Cheap to copy, and thread-safe. The bytes never change: a kernel that writes a buffer makes a new
// one. Unless it is lasting, a buffer from Client::Put or Job::Kept is freed with its last handle,
// or soon after its client has gone.
class Buffer {
 public:
  // Refers to a buffer without owning it. What job JOB keeps as NAME has the id JOB:NAME.
  explicit Buffer(const std::string& id);
  explicit Buffer(std::shared_ptr<BufferState> state) : state_(std::move(state)) {}

  std::string id() const;
  // Private to the library.
  BufferState& state() const { return *state_; }

 private:
  std::shared_ptr<BufferState> state_;
};

struct MoveOptions {
  // Fail rather than use anything but RDMA.
  bool rdma_only = false;
  absl::Time deadline = absl::InfiniteFuture();
  // Called on the calling thread, also while nothing moves. Returning false ends the call with
  // CANCELLED. The total is 0 until it is known.
  std::function<bool(uint64_t done_bytes, uint64_t total_bytes)> on_progress;
};

struct PutOptions {
  // If empty, the worker that holds the fewest buffers is chosen.
  std::string worker;
  // The buffer stays until it is dropped, and is on the worker's disk before Put returns.
  bool lasting = false;
  MoveOptions move;
};

struct ByteRange {
  uint64_t offset = 0;
  uint64_t size_bytes = 0;
};

}  // namespace encke::client
