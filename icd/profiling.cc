#include "icd/profiling.h"

#include <algorithm>

#include "base/clock.h"

namespace encke::icd {
namespace {

struct Measured {
  ProfilingTimes& times;
  // When its answer came. 0 for a marker.
  cl_ulong seen = 0;
  std::optional<cl_ulong> duration = 0;
  // Of the commands after it in the same answer: the kernels' time, and how many are transfers.
  cl_ulong later_kernel_time = 0;
  cl_ulong later_transfers = 0;
};

Measured Measure(Event& event) {
  Measured measured{event.times};
  if (!event.has_own_command) return measured;
  measured.seen = absl::ToUnixNanos(event.last->report().seen);
  const auto times = event.last->device_times();
  measured.duration = times ? std::optional(times->end_ns - times->start_ns) : std::nullopt;
  return measured;
}

}  // namespace

cl_ulong HostNanoseconds() { return absl::ToUnixNanos(Now()); }

void Timeline::Place(std::span<const EventPtr> ended) {
  std::vector<Measured> commands;
  for (const EventPtr& event : ended) {
    if (event->profiled) commands.push_back(Measure(*event));
  }
  const Measured* next = nullptr;
  for (auto command = commands.rbegin(); command != commands.rend(); ++command) {
    if (command->seen == 0) continue;
    if (next != nullptr && next->seen == command->seen) {
      command->later_kernel_time = next->later_kernel_time + next->duration.value_or(0);
      command->later_transfers = next->later_transfers + (next->duration ? 0 : 1);
    }
    next = &*command;
  }
  for (const Measured& command : commands) {
    cl_ulong start = std::max(latest_end_, command.times.submitted);
    const cl_ulong slack = command.seen - std::min(command.seen, start + command.later_kernel_time);
    if (command.duration && command.times.submitted >= latest_end_) {
      start += (slack - std::min(slack, *command.duration)) / (command.later_transfers + 2);
    }
    // Programs divide by the duration, so none is 0.
    latest_end_ = start + std::max<cl_ulong>(
                              command.duration.value_or(slack / (command.later_transfers + 1)), 1);
    command.times.started = start;
    command.times.ended = latest_end_;
  }
}

}  // namespace encke::icd
