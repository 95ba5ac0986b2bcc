// Checks the arguments of image and sampler parameters.
#pragma once

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "encke/v1/job.pb.h"

namespace encke::kernels {

// As CompleteBuffer, and tells how the array is seen. Its shape is ([layers or depth,] height,
// width[, channels]), as NumPy has pictures.
absl::StatusOr<v1::Image> CompleteImage(const v1::Parameter& parameter, v1::Array& array);

// Words such as linear,repeat,normalized, or OpenCL's CLK_ constants between bars.
absl::StatusOr<v1::Sampler> ParseSampler(absl::string_view text);

}  // namespace encke::kernels
