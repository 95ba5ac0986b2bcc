// One of a context's commands, as the client keeps it until the next checkpoint.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/container/inlined_vector.h"
#include "client/context.h"
#include "client/internal/contexts/command_sink.h"

namespace encke::client {

// Guarded by its engine's mutex.
struct EventState {
  std::optional<absl::Status> outcome;
  std::optional<Event::DeviceTimes> times;
  // The number of its entry.
  uint64_t entry = 0;
  // As in Event::Report.
  std::shared_ptr<const std::string> device;
  uint32_t attempts = 0;
  std::string printed;
  absl::Time seen = absl::InfiniteFuture();
  // A build's serialized v1::ProgramInterface.
  std::string answer;
};

struct LogEntry {
  enum class Kind : uint8_t { kAllocate, kFree, kWrite, kRead, kLaunch, kOnDevice, kBuild };

  // kOnDevice is a copy or a fill.
  Kind kind = Kind::kOnDevice;
  // For the first four kinds.
  Range range;
  // For a write.
  HostBytesPtr payload;
  // The write gives a new array its first values. The program holds the array and has no event for
  // the write, so it must take effect whatever other command fails.
  bool initializes = false;
  // For a read that the program has yet to be given, and then the digest of what it was given.
  std::shared_ptr<char> destination;
  std::string digest;

  // For the last three kinds: the v1::Command, and the memory that it may write.
  std::string encoded;
  absl::InlinedVector<Range, 1> written;
  // For a launch: its key in LaunchTimes, and whether two runs of it may differ.
  uint64_t time_key = 0;
  bool may_vary = false;
  // It runs in a slice of its own, so that what it prints can go to its event.
  bool prints_to_event = false;

  // The revision of the context's needs that a device must have been checked against.
  uint32_t revision = 0;
  // Null once the command has ended for the first time.
  std::shared_ptr<EventState> event;
};

}  // namespace encke::client
