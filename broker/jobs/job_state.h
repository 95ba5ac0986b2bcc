// The states of a job in the broker, and the transitions between them. docs/architecture.md draws
// the same table. The state is not stored: a new leader derives it from the job's tuples.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>

namespace encke::broker {

enum class JobState : uint8_t {
  // The request is in the space, and the tracker has yet to look at it.
  kNew,
  // An attached job that a new leader found stored, whose client has not submitted it again.
  kAwaitingClient,
  // A buffer that the job takes from the pool has yet to be made, fetched or recomputed.
  kAwaitingInputs,
  // In the backlog, waiting for a device. A job that may be chained enters before its inputs exist.
  kQueued,
  // An attempt is in a device's queue, or running. A straggler may have a speculative one too.
  kAssigned,
  // A worker has the attempt, but the client is late with its large inputs.
  kAwaitingUpload,
  // A chained attempt has reported, but it is not yet known whether its producer's attempt counts.
  kAwaitingProducer,
  // The job has its result.
  kEnded,
};

struct JobTransitions {
  JobState from;
  const char* name;
  std::initializer_list<JobState> to;
};

// In the order of the enum.
inline const auto& JobTransitionTable() {
  using enum JobState;
  static const std::array<JobTransitions, 8> table = {{
      {kNew,
       "New",
       {kAwaitingClient, kAwaitingInputs, kQueued, kAssigned, kAwaitingUpload, kAwaitingProducer,
        kEnded}},
      {kAwaitingClient, "AwaitingClient", {kAwaitingInputs, kQueued, kEnded}},
      {kAwaitingInputs, "AwaitingInputs", {kQueued, kEnded}},
      {kQueued, "Queued", {kAwaitingInputs, kAssigned, kEnded}},
      {kAssigned,
       "Assigned",
       {kAwaitingClient, kAwaitingInputs, kQueued, kAwaitingUpload, kAwaitingProducer, kEnded}},
      {kAwaitingUpload,
       "AwaitingUpload",
       {kAwaitingClient, kAwaitingInputs, kQueued, kAssigned, kAwaitingProducer, kEnded}},
      {kAwaitingProducer,
       "AwaitingProducer",
       {kAwaitingClient, kAwaitingInputs, kQueued, kAssigned, kAwaitingUpload, kEnded}},
      {kEnded, "Ended", {}},
  }};
  return table;
}

inline const JobTransitions& TransitionsOf(JobState state) {
  return JobTransitionTable()[static_cast<size_t>(state)];
}

inline bool IsAllowed(JobState from, JobState to) {
  return from == to || std::ranges::count(TransitionsOf(from).to, to) > 0;
}

}  // namespace encke::broker
