// The timings that one execution contributes to the kernel's performance model.
#pragma once

#include <optional>

#include "predictors/builds.h"
#include "worker/executors/executor_process.h"
#include "worker/run/fpga_state.h"

namespace encke::worker {

struct RunSample {
  // `wall_seconds` is how long the worker waited for the executor.
  static RunSample OfSuccess(const Execution& execution, Reconfiguration reconfiguration,
                             double wall_seconds);
  // Unset unless the run was stopped, by a recall or a timeout, well past its `estimate`.
  static std::optional<RunSample> OfFailure(const Execution& execution, bool recalled,
                                            const v1::Estimate& estimate);

  double seconds = 0;
  // Unset if the run was stopped before its end.
  std::optional<predictors::Preparation> preparation;
};

}  // namespace encke::worker
