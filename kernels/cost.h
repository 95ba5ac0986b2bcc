// Evaluates the cost that the reader found, for one launch.
#pragma once

#include "encke/v1/job.pb.h"
#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

// The result is always finite, and 0 if undefined (division by zero). Unary operators ignore
// `right`.
double Calculate(v1::Formula::Operator operation, double left, double right);

bool IsUnary(v1::Formula::Operator operation);

// Sets operations, traffic_bytes and guessed in the workload of a call that has its launch and
// bindings. A malformed formula counts as zero, and as a guess.
void BindCost(const v1::Signature& signature, v1::Call& call);

}  // namespace encke::kernels
