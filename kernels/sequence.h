// Checks a sequence: a submission whose steps launch several kernels on shared arrays.
#pragma once

#include <span>

#include "absl/status/statusor.h"
#include "encke/v1/job.pb.h"
#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

inline constexpr int kMaxSteps = 16384;

// `readings` has one entry per step. Fails as Bind does, naming the step. The caller must set each
// step's `kernel`.
absl::StatusOr<v1::Call> BindSequence(std::span<const v1::Reading* const> readings,
                                      const v1::Submission& submission);

}  // namespace encke::kernels
