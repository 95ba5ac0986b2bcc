// Checks the arguments of image and sampler parameters.
#pragma once

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "encke/v1/job.pb.h"

namespace encke::kernels {

// Like CompleteBuffer, and returns the image format. The array's shape follows NumPy's convention:
// ([layers or depth,] height, width[, channels]).
absl::StatusOr<v1::Image> CompleteImage(const v1::Parameter& parameter, v1::Array& array);

// Accepts words such as linear,repeat,normalized, or OpenCL's CLK_ constants joined by |.
absl::StatusOr<v1::Sampler> ParseSampler(absl::string_view text);

}  // namespace encke::kernels
