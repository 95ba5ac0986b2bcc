#include "worker/run/run_sample.h"

#include <algorithm>

#include "predictors/record.h"

namespace encke::worker {

RunSample RunSample::OfSuccess(const Execution& execution, Reconfiguration reconfiguration,
                               double wall_seconds) {
  const internal::Done& done = execution.done;
  const bool reconfigured = reconfiguration != Reconfiguration::kNone;
  double build_seconds = done.build_seconds();
  // The executor cannot time its own start, nor the programming of an FPGA.
  if (execution.was_cold || reconfigured) {
    build_seconds =
        std::max(build_seconds, wall_seconds - done.run_seconds() - done.transfer_seconds());
  }
  // Loading a binary after the board has held another is a reconfiguration, not a first build.
  const bool cold = execution.was_cold && reconfiguration != Reconfiguration::kFromBinary;
  return {done.run_seconds(), predictors::Preparation{cold, reconfigured, build_seconds}};
}

std::optional<RunSample> RunSample::OfFailure(const Execution& execution, bool recalled,
                                              const v1::Estimate& estimate) {
  const bool stopped = recalled || execution.done.failure().kind() == v1::Failure::TIMEOUT;
  if (!stopped || !predictors::ShouldRecordOverrun(execution.unfinished_seconds, estimate)) {
    return std::nullopt;
  }
  return RunSample{execution.unfinished_seconds};
}

}  // namespace encke::worker
