// Checks a submission that has steps.
#pragma once

#include <span>

#include "absl/status/statusor.h"
#include "encke/v1/job.pb.h"
#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

inline constexpr int kMaxSteps = 16384;

// `readings` has one for each step. Errors are those of Bind, and name the step. The steps'
// `kernel` is left for the caller to set.
absl::StatusOr<v1::Call> BindSequence(std::span<const v1::Reading* const> readings,
                                      const v1::Submission& submission);

}  // namespace encke::kernels
