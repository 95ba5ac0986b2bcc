// Writes a finished job's outputs to the caller's files or memory, or into the Result.
#pragma once

#include "client/job.h"
#include "client/request.h"

namespace encke::client {

struct OutputOptions {
  std::vector<Output> outputs;
  // Large outputs that `outputs` does not name go into the Result too.
  bool all_outputs = false;
  // Fills the sink with a large output.
  std::function<absl::Status(const v1::Array&, const transport::Sink&)> fetch;
  // Polled while waiting for a pipe's reader. True ends the wait.
  std::function<bool()> interrupted;
};

// Finds errors, such as a missing folder, that would otherwise show only after the job had run.
absl::Status CheckDestinations(const std::vector<Output>& outputs);
bool HasLargeOutput(const v1::Job& job);
// Whether WriteOutputs would wait for a disk or for another node.
bool WritingOutputsBlocks(const v1::Job& job, const std::vector<Output>& outputs);
// No file is replaced unless every output has arrived.
absl::StatusOr<Result> WriteOutputs(v1::Job job, const OutputOptions& options);

}  // namespace encke::client
