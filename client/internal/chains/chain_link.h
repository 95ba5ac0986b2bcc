// One job of a chain, with what the client can work out about it before the broker has seen it.
#pragma once

#include "client/internal/job_table.h"

namespace encke::client {

struct ChainLink {
  // Checks the job as the broker would, and so finds the layouts of the buffers that it keeps.
  // Returns false for anything but one valid launch, and until its inputs' layouts are known.
  bool Bind();
  // Takes the layouts of the job's pool buffers from the broker's answer.
  void LearnLayouts(const v1::Job& answer) const;
  // Whether a step of a sequence would do exactly what this job does. Needs `call`.
  bool CanBeStep() const;

  PendingJobPtr job;
  absl::Time submitted;
  // Set by Bind. A pool buffer's id in `call` is its position in the request's `pooled_inputs`.
  std::optional<v1::Call> call;
  uint64_t kind = 0;
};

}  // namespace encke::client
