// Where a ReplayLog sends commands, and what it gets back for each.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "client/internal/contexts/host_bytes.h"
#include "encke/v1/commands.pb.h"

namespace encke::client {

// As v1::MemoryRange.
struct Range {
  void CopyTo(v1::MemoryRange& range) const {
    range.set_memory(memory);
    range.set_offset(offset);
    range.set_size_bytes(size_bytes);
  }

  uint64_t memory = 0;
  uint64_t offset = 0;
  uint64_t size_bytes = 0;
};

struct CommandResult {
  // A read's bytes, wherever they are.
  std::span<const char> read() const {
    return large ? large->bytes() : std::span<const char>(data[0]);
  }

  // An inline read, or a launch's returned buffers.
  std::vector<std::string> data;
  HostBytesPtr large;
  // For a launch.
  uint64_t start_ns = 0;
  uint64_t end_ns = 0;
  // What was printed during the command's slice. It goes with every launch of the slice as a flag,
  // and with the first as text.
  bool slice_printed = false;
  std::string printed;
  // When the worker's answer came.
  absl::Time seen;

  double seconds() const { return static_cast<double>(end_ns - start_ns) * 1e-9; }
};

class CommandSink {
 public:
  virtual ~CommandSink() = default;

  // Whether another command may be given now.
  virtual bool HasRoom() const = 0;
  // A serialized v1::Command that moves no bytes to or from the client.
  virtual void Add(std::string encoded, bool is_launch) = 0;
  // One whose result has one element of `data`.
  virtual void Ask(std::string encoded) = 0;
  virtual void Write(const Range& range, HostBytesPtr bytes) = 0;
  virtual void Read(const Range& range) = 0;
  // The commands before and after this call share no slice.
  virtual void EndBatch() = 0;
  // As in v1::CommandBatch, for the commands that follow.
  virtual void SetSingleStep(bool single_step) = 0;
};

}  // namespace encke::client
