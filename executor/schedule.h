// The launches of one job, in order.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "encke/v1/job.pb.h"

namespace encke::executor {

class Kernel;

// For each of a step's bindings, the position of the job's buffer that it is given, if any.
using Slots = std::vector<std::optional<uint32_t>>;

class Schedule {
 public:
  struct Step {
    Kernel* kernel;
    const v1::Call* call;
    // The slots in even rounds. Odd rounds have the call's swaps applied.
    Slots slots;
  };

  // `call` must outlive the schedule, and its aliases must have been checked. With no kernels, the
  // schedule is empty.
  static absl::StatusOr<Schedule> Of(const v1::Call& call, std::span<Kernel* const> kernels);

  const std::vector<Step>& steps() const { return steps_; }
  // Stops at the first error. `launch` gets the step's position, and its slots in that round.
  absl::Status ForEachLaunch(absl::FunctionRef<absl::Status(size_t, const Slots&)> launch) const;

 private:
  explicit Schedule(const v1::Call& call) : call_(&call) {}
  absl::Status Add(const v1::Call& step, std::span<Kernel* const> kernels);

  const v1::Call* call_;
  std::vector<Step> steps_;
};

}  // namespace encke::executor
