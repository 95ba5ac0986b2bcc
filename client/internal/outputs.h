// Puts a finished job's outputs where the caller wants them. Private to this folder.
#pragma once

#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "client/job.h"
#include "client/request.h"
#include "transport/extent.h"

namespace encke::client {

// Finds what would fail only after the job had run: a missing folder, say.
absl::Status CheckDestinations(const std::vector<Output>& outputs);

struct OutputOptions {
  std::vector<Output> outputs;
  // Large outputs that are not named go into the Result too.
  bool all_outputs = false;
  // Fills the sink with a large output.
  std::function<absl::Status(const v1::Array&, const transport::Sink&)> fetch;
  // Ends a wait for a pipe's reader.
  std::function<bool()> interrupted;
};

// Delivering would wait for a disk or for another node.
bool WritingOutputsBlocks(const v1::Job& job, const std::vector<Output>& outputs);

// No file is replaced unless every output has arrived.
absl::StatusOr<Result> WriteOutputs(v1::Job job, const OutputOptions& delivery);

}  // namespace encke::client
