// Cuts a client's batch of commands into slices, each of which is one turn on the device.
#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "encke/internal/executor.pb.h"
#include "proto/launch_times.h"

namespace encke::worker {

// It has no I/O, and trusts nothing in a batch. What it does not check, the executor does.
class Slicer {
 public:
  // Replaces the commands and kernels of `slice` with those from position `next` on, and advances
  // `next`. A slice has at least one command, and is predicted to take at most `seconds` unless it
  // has just one launch. A launch that has not been timed is the only one in its slice.
  // A slice that is longer than a turn can be interrupted.
  void Cut(v1::CommandBatch& batch, int& next, double seconds, internal::Execute& slice) const;

  // Keeps count of the context's arrays. An error means that the command must not run.
  absl::Status Account(const v1::Command& command);
  uint64_t bytes() const { return bytes_; }

  // Learns from a slice that has run, and calls `on_launch` with each launch's time.
  void NoteTimes(const internal::Execute& slice, const v1::Completion& completion,
                 absl::FunctionRef<void(const v1::Command::Launch&, double seconds)> on_launch);

 private:
  schema::LaunchTimes times_;
  // The arrays' sizes.
  absl::flat_hash_map<uint64_t, uint64_t> arrays_;
  uint64_t bytes_ = 0;
};

// How many of the batch's memory files the command takes.
size_t FilesOf(const v1::Command& command);
// The memory that a launch has for itself alone.
uint64_t TemporaryBytes(const v1::Command& command);

}  // namespace encke::worker
