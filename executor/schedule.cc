#include "executor/schedule.h"

#include <algorithm>

#include "base/status.h"
#include "executor/failure.h"
#include "proto/buffers.h"

namespace encke::executor {
namespace {

bool IsBuffer(const v1::Call& call, uint32_t position) {
  return std::cmp_less(position, call.bindings_size()) &&
         call.bindings(static_cast<int>(position)).has_buffer();
}

}  // namespace

absl::StatusOr<Schedule> Schedule::Of(const v1::Call& call, std::span<Kernel* const> kernels) {
  if (call.swaps_size() % 2 != 0 ||
      !std::ranges::all_of(call.swaps(), std::bind_front(IsBuffer, std::cref(call)))) {
    return LaunchRefused("only pairs of buffers can be swapped");
  }
  Schedule schedule(call);
  if (kernels.empty()) return schedule;
  if (call.steps().empty()) ENCKE_TRY(schedule.Add(call, kernels));
  for (const v1::Call& step : call.steps()) ENCKE_TRY(schedule.Add(step, kernels));
  return schedule;
}

absl::Status Schedule::Add(const v1::Call& step, std::span<Kernel* const> kernels) {
  if (step.kernel() >= kernels.size() || kernels[step.kernel()]->description() != nullptr) {
    return LaunchRefused("a step has no kernel");
  }
  Slots slots(step.bindings_size());
  for (int position = 0; position < step.bindings_size(); ++position) {
    const v1::Binding& binding = step.bindings(position);
    if (binding.has_buffer() && &step == call_) {
      slots[position] = position;
    } else if (binding.has_same_as() && IsBuffer(*call_, binding.same_as())) {
      slots[position] = binding.same_as();
    } else if (binding.has_same_as() || binding.has_buffer()) {
      return LaunchRefused(ArgumentLabel(position, binding.name()),
                           " is none of the job's buffers");
    }
  }
  steps_.push_back({kernels[step.kernel()], &step, std::move(slots)});
  return absl::OkStatus();
}

absl::Status Schedule::ForEachLaunch(
    absl::FunctionRef<absl::Status(size_t, const Slots&)> launch) const {
  const uint64_t rounds = schema::Rounds(*call_);
  std::vector<Slots> swapped;
  for (size_t i = 0; rounds > 1 && i < steps_.size(); ++i) {
    for (std::optional<uint32_t>& slot : swapped.emplace_back(steps_[i].slots)) {
      if (slot) slot = schema::PartnerOf(*call_, *slot);
    }
  }
  for (uint64_t round = 0; round < rounds; ++round) {
    for (size_t i = 0; i < steps_.size(); ++i) {
      ENCKE_TRY(launch(i, round % 2 == 0 ? steps_[i].slots : swapped[i]));
    }
  }
  return absl::OkStatus();
}

}  // namespace encke::executor
