// Checks another implementation of a job against the job's own arguments.
#pragma once

#include "absl/status/statusor.h"
#include "encke/v1/job.pb.h"
#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

inline constexpr int kMaxVariants = 15;

struct BoundJob {
  const v1::Reading& reading;
  const v1::Submission& submission;
  // What Bind made of the two. It is told which further buffers a variant writes.
  v1::Call& call;
};

// The variant's launch, as a step of the job's call. Errors are those of Bind.
absl::StatusOr<v1::Call> BindVariant(const v1::Reading& reading, const v1::Variant& variant,
                                     const BoundJob& job);

}  // namespace encke::kernels
