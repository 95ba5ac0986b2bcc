// Checks a kernel variant against the arguments of its job.
#pragma once

#include "absl/status/statusor.h"
#include "encke/v1/job.pb.h"
#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

inline constexpr int kMaxVariants = 15;

struct BoundJob {
  const v1::Reading& reading;
  const v1::Submission& submission;
  // The result of Bind. BindVariant marks in it any further buffers that the variant writes.
  v1::Call& call;
};

// Returns the variant's call, whose buffers refer to the job's as a step's do. Fails as Bind does.
absl::StatusOr<v1::Call> BindVariant(const v1::Reading& reading, const v1::Variant& variant,
                                     const BoundJob& job);

}  // namespace encke::kernels
